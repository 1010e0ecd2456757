"""Exports as Parquet, CSV and a DuckDB backup."""

import csv

import duckdb
import pytest

from tests.collector.helpers import COUNT_CALLS_SQL
from tests.support.commands import run_toolgauge
from tests.support.otlp_spans import build_request, build_sdk_tool_span, load_captures, read_tables
from toolgauge_collector import Connection, ToolgaugeError, export_data, import_files

FORMULA = '=HYPERLINK("x")'


@pytest.fixture
def source(collector, tmp_path):
    """A running collector's database, with framework spans, SDK spans and imported rows."""
    attributes_that_need_escaping = {
        "toolgauge.label.tenant": "北京",
        "toolgauge.reason": "'+1\nline, two",
        "toolgauge.business_key": "-5",
    }
    collector.post(b"".join(load_captures()["main/langchain-double"].requests))
    collector.post(
        build_request(
            build_sdk_tool_span(1, FORMULA, "r", attributes=attributes_that_need_escaping, release=None),
            build_sdk_tool_span(2, "without_run", trace=2),
        )
    )
    csv_path = tmp_path / "flat.csv"
    csv_path.write_text("run_id,tool_name,result_status\nf,z,error\nf,y,success\nf,y,success\n")
    import_files(collector.connection, [csv_path])
    return collector.connection


@pytest.mark.parametrize(
    ("name", "file_format"), [("out", "parquet"), ("out", "csv"), ("out.duckdb", "duckdb")]
)
def test_export_of_a_running_collector_round_trips_through_import(source, tmp_path, name, file_format):
    expected_tables = read_tables(source)
    run_toolgauge("export", tmp_path / name, "--format", file_format, "--db", source.path)
    for connection in (Connection(tmp_path / "empty.duckdb"), source):
        import_files(connection, [tmp_path / name])
        assert read_tables(connection) == expected_tables


def test_backup_opens_in_toolgauge_and_duckdb_and_is_not_overwritten(source, tmp_path):
    export_data(source, backup_path := tmp_path / "backup.duckdb")
    assert read_tables(Connection(backup_path)) == read_tables(source)
    with duckdb.connect(backup_path, read_only=True) as database:
        assert database.execute(COUNT_CALLS_SQL).fetchall() == [(18,)]
    with pytest.raises(ToolgaugeError, match="exists already"):
        export_data(source, backup_path)


def test_csv_export_escapes_formulas(source, tmp_path):
    export_data(source, tmp_path / "calls.csv")
    with (tmp_path / "calls.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert f"'{FORMULA}" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
