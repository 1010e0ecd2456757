"""The dashboard's process caches the default views before any user opens them."""

from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

from streamlit import runtime

from tests.dashboard.dashboard_process import serve_dashboard
from tests.dashboard.page_driver import PageDriver
from tests.support.random_spans import generate_spans, store_spans
from tests.support.waiting import wait_until
from toolgauge_analytics import connect
from toolgauge_collector import Snapshot
from toolgauge_collector.storage import materialization
from toolgauge_dashboard.server import cache_warmer


def has_cached_table(db, table_name):
    """Return whether the zip directory, at the end of a merged summary's file, lists `table_name`."""
    for path in Path(f"{db}.cache").glob("merged/*"):
        with suppress(FileNotFoundError):  # A temporary file can be renamed at any moment.
            if table_name in path.read_bytes()[-400:]:
                return True
    return False


def test_default_views_read_no_slice_after_warming(tmp_path, monkeypatch):
    monkeypatch.setattr(materialization, "SLICE_ROWS", 100)
    db = store_spans(tmp_path / "agent.duckdb", generate_spans(0)).path
    with serve_dashboard(db):
        # The Side effects page is warmed last, and only its summary has a table named `unknown`.
        wait_until(lambda: has_cached_table(db, b"unknown"), timeout_seconds=120)

    slices_read, original_sql = [], Snapshot.sql

    def record_query(self, query, params=None, **options):
        slices_read.extend(value for name, value in (params or {}).items() if name == "slice")
        return original_sql(self, query, params, **options)

    monkeypatch.setattr(Snapshot, "sql", record_query)
    monkeypatch.setenv("TOOLGAUGE_DB", str(db))
    for path in ("/", "/releases", "/tool", "/failures", "/run", "/side-effects"):
        assert "Can't show" not in PageDriver(path).text
    assert slices_read == []
    PageDriver("/?since=2026-09-22T20:00:00Z")
    assert slices_read


def test_warming_registers_no_download_callbacks(tmp_path, monkeypatch, caplog):
    """Streamlit releases the callbacks only after a session's script run, so they would leak."""
    streamlit_runtime = Mock()
    streamlit_runtime.media_file_mgr.add_deferred.return_value = "id"
    monkeypatch.setattr(runtime, "exists", lambda: True)
    monkeypatch.setattr(runtime, "get_instance", lambda: streamlit_runtime)
    cache_warmer.warm_default_views(connect(store_spans(tmp_path / "agent.duckdb", generate_spans(0)).path))
    assert "Could not warm" not in caplog.text
    assert streamlit_runtime.media_file_mgr.mock_calls == []
