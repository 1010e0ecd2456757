"""Fixtures for the stores that toolgauge 0.1.0 wrote."""

import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def format_1(tmp_path):
    """The extracted archive that write_format_1.py wrote with toolgauge 0.1.0."""
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path / "format_1", filter="data")
    return tmp_path / "format_1"


@pytest.fixture
def expected(format_1):
    """The rows and counters that toolgauge 0.1.0 read from those stores."""
    return json.loads((format_1 / "expected.json").read_text())


@pytest.fixture
def old_database(format_1):
    return format_1 / "database" / "toolgauge.duckdb"
