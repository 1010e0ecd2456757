"""Opening a database file."""

import duckdb
import pytest

from tests.collector.helpers import CALLS_PER_BATCH, build_batch_request, count_calls_by_batch
from tests.support.commands import CollectorProcess
from tests.support.otlp_spans import build_request, build_tool_span, store_requests
from toolgauge_collector import Connection, ToolgaugeError, import_files


def test_newer_format_and_unrelated_files_are_rejected_unchanged(db, tmp_path):
    store_requests(db, [])
    with duckdb.connect(db) as database:
        database.execute("UPDATE internal.format SET version = 99")
    with duckdb.connect(unrelated_path := tmp_path / "unrelated.duckdb") as database:
        database.execute("CREATE TABLE unrelated AS SELECT 1")
    (csv_path := tmp_path / "calls.csv").write_text("tool_name,result_status\nsearch,success\n")
    for path, expected_message in (
        (db, "Upgrade toolgauge"),
        (unrelated_path, "not a toolgauge database"),
        (csv_path, "Can't open"),
    ):
        original_content = path.read_bytes()
        with pytest.raises(ToolgaugeError, match=expected_message):
            import_files(Connection(path), [csv_path])
        assert path.read_bytes() == original_content


@pytest.mark.parametrize("name", ["internal.duckdb", "runs.db", 'it\'s [a] "b"; 数据.duckdb'])
def test_file_name_may_be_a_schema_name_or_contain_special_characters(tmp_path, name):
    connection = store_requests(tmp_path / name, [build_batch_request(1)])
    assert count_calls_by_batch(connection) == {1: CALLS_PER_BATCH}


def test_timestamps_are_in_utc_whatever_the_system_time_zone(db):
    with CollectorProcess(db, env={"TZ": "Asia/Shanghai"}) as collector:
        collector.post(build_request(build_tool_span(1, "search")))
        assert collector.sql("SELECT started_at::VARCHAR FROM tool_calls").item() == "2026-09-21 14:13:20+00"
