"""Exports to a shared directory are incremental and atomic."""

import errno
from datetime import UTC, datetime

import pytest

from tests.collector.helpers import COUNT_CALLS_SQL, assert_matches_database, export_spans
from tests.support.otlp_spans import read_tables
from tests.support.random_spans import generate_spans, store_spans
from toolgauge_analytics import connect
from toolgauge_collector import Connection, ToolgaugeError, export_to_shared_directory
from toolgauge_collector.cluster import manifest

pytestmark = pytest.mark.usefixtures("small_parts")


def test_export_writes_only_changed_parts_and_reflects_prune_and_declare(
    tmp_path, shared_directory, monkeypatch
):
    spans = generate_spans(0)
    connection = store_spans(tmp_path / "a.duckdb", spans[:-10])

    def export_database():
        return export_to_shared_directory(connection, shared_directory, "a")

    report = export_database()
    assert report.written_part_count == report.part_count > 3
    assert export_database().written_part_count == 0
    read_tables(Connection(shared_directory))
    store_spans(connection.path, spans[-10:])
    assert export_database().written_part_count in (1, 2)

    connection.declare_side_effects({"mail": "write_low"})
    assert connection.prune_runs(datetime(2026, 9, 22, 12, tzinfo=UTC))["calls"]
    report = export_database()
    assert_matches_database(shared_directory, connection)
    monkeypatch.setattr(manifest, "OBSOLETE_FILE_RETENTION_SECONDS", -1)
    export_database()
    assert len(list(report.directory.glob("*.parquet"))) == report.part_count

    connection.prune_runs("2100-01-01")
    export_database()
    assert connect(shared_directory).metrics().is_empty()


def test_snapshot_sees_neither_a_failed_export_nor_a_later_one(tmp_path, shared_directory, monkeypatch):
    spans = generate_spans(0)
    connection = export_spans(spans[:70], "a", tmp_path, shared_directory)
    initial_count = connection.sql(COUNT_CALLS_SQL).item()
    store_spans(connection.path, spans[70:])

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(ToolgaugeError, match="No space left"):
        patch.setattr(manifest, "publish_manifest", raise_disk_full)
        export_to_shared_directory(connection, shared_directory, "a")

    def export_and_count_calls(snapshot):
        export_to_shared_directory(connection, shared_directory, "a")
        return Connection(shared_directory).sql(COUNT_CALLS_SQL).item(), snapshot.sql(COUNT_CALLS_SQL).item()

    expected_counts = (connection.sql(COUNT_CALLS_SQL).item(), initial_count)
    assert Connection(shared_directory).run_on_snapshot(export_and_count_calls) == expected_counts
