"""Fixtures for the analytics tests: the simulated sample data, imported once."""

import pytest

from tests.support.commands import REPOSITORY_ROOT
from toolgauge_analytics import connect
from toolgauge_collector import import_files


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    data = connect(tmp_path_factory.mktemp("sample") / "toolgauge.duckdb")
    import_files(data.connection, REPOSITORY_ROOT.glob("sample-data/*.jsonl.gz"))
    return data
