"""Settings and fixtures for every test."""

import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.support.commands import CollectorProcess

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# The developer's environment variables must not send test traffic to a real endpoint.
for _name in list(os.environ):
    if _name.startswith(("TOOLGAUGE_", "OTEL_")):
        del os.environ[_name]


@pytest.fixture(scope="session", autouse=True)
def isolated_spool_directory(tmp_path_factory):
    os.environ["TOOLGAUGE_SPOOL_DIR"] = str(tmp_path_factory.mktemp("spool"))


@pytest.fixture
def db(tmp_path):
    """The path of a database that does not exist yet."""
    return tmp_path / "toolgauge.duckdb"


@pytest.fixture
def collector(db):
    """A running collector: `.url`, `.grpc_url`, `.sql(query)`, `.stop()`, `.start()`."""
    with CollectorProcess(db) as collector_process:
        yield collector_process


@pytest.fixture(autouse=True)
def restore_main_module(monkeypatch):
    """Streamlit replaces `__main__` with the page's script, which later spawned processes would import."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
