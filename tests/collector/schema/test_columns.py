"""A new `Column` entry reaches OTLP, every file format, call deduplication and the tables."""

import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from tests.support.otlp_spans import (
    build_json_request,
    build_json_span,
    build_request,
    build_sdk_run_span,
    build_sdk_tool_span,
    build_tool_span,
    store_requests,
)

QUEUED_AT = datetime(2027, 1, 13, 9, 30, tzinfo=UTC)
# `byte_count` exceeds 16 bits, and `TOKEN_COUNT` exceeds 32 bits.
CALL_VALUES = {"byte_count": 70_000, "cost": 0.25, "queued_at": QUEUED_AT.isoformat(), "tier": "paid"}
EXPECTED_CALL = (70_000, 0.25, QUEUED_AT, "paid")
TOKEN_COUNT = 5_000_000_000


def run_command(*arguments):
    script = Path(__file__).with_name("command_with_added_columns.py")
    return subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)


def write_otlp_files(directory):
    attributes = {f"test.{name}": value for name, value in CALL_VALUES.items()}
    invalid_attributes = {
        "test.byte_count": 2**31,
        "test.cost": "NaN",
        "test.queued_at": "x",
        "test.tier": "x",
    }
    request = build_request(
        build_sdk_run_span(1, "protobuf", attributes={"test.token_count": TOKEN_COUNT}),
        build_sdk_tool_span(2, "protobuf", "protobuf", attributes=attributes, parent=1),
        build_sdk_tool_span(3, "invalid", "protobuf", attributes=invalid_attributes, parent=1),
        # The SDK's span is the primary one, but only the framework's span has the values.
        build_tool_span(4, "merged", attributes, parent=1, duration_ms=10),
        build_sdk_tool_span(5, "merged", "protobuf", parent=4, start_ms=1),
    )
    (directory / "spans.pb").write_bytes(request)
    json_attributes = {key: {"stringValue": str(value)} for key, value in attributes.items()}
    json_attributes["test.byte_count"] = {"intValue": "70000"}
    (directory / "spans.json").write_text(
        build_json_request(build_json_span("otlp_json", attributes=json_attributes))
    )


def write_tabular_files(directory):
    def build_frame(name):
        call = {"run_id": name, "tool_name": name, "result_status": "success", "token_count": TOKEN_COUNT}
        return pl.DataFrame([call | CALL_VALUES])

    build_frame("csv").write_csv(directory / "calls.csv")
    build_frame("jsonl").write_ndjson(directory / "calls.jsonl")
    build_frame("parquet").with_columns(queued_at=QUEUED_AT).write_parquet(directory / "calls.parquet")


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """The calls and runs of a migrated database, after the import of a file in each format."""
    db = tmp_path_factory.mktemp("database") / "toolgauge.duckdb"
    store_requests(db, [build_request(build_sdk_tool_span(1, "before_migration", trace=9))])
    input_directory, output_directory = tmp_path_factory.mktemp("input"), db.with_name("output")
    write_otlp_files(input_directory)
    write_tabular_files(input_directory)
    for arguments in (["import", input_directory], ["export", output_directory, "--format", "parquet"]):
        result = run_command(*arguments, "--db", db)
        assert result.returncode == 0, result.stderr
    return {name: pl.read_parquet(output_directory / f"{name}.parquet") for name in ("tool_calls", "runs")}


@pytest.mark.parametrize("tool_name", ["protobuf", "otlp_json", "merged", "csv", "jsonl", "parquet"])
def test_added_call_columns_are_read_from_every_source(tables, tool_name):
    assert tables["tool_calls"].filter(tool_name=tool_name).select(*CALL_VALUES).rows() == [EXPECTED_CALL]


@pytest.mark.parametrize("tool_name", ["before_migration", "invalid"])
def test_added_call_columns_are_null_in_old_rows_and_for_invalid_attributes(tables, tool_name):
    assert tables["tool_calls"].filter(tool_name=tool_name).select(*CALL_VALUES).rows() == [(None,) * 4]


@pytest.mark.parametrize("run_id", ["protobuf", "csv", "jsonl", "parquet"])
def test_added_run_column_is_read_from_every_source(tables, run_id):
    assert tables["runs"].filter(run_id=run_id)["token_count"].to_list() == [TOKEN_COUNT]


def test_invalid_cell_in_an_added_column_is_reported(db, tmp_path):
    (path := tmp_path / "calls.csv").write_text("tool_name,result_status,byte_count\na,success,1.5\n")
    result = run_command("import", path, "--db", db)
    assert result.returncode == 2
    assert 'line 2: byte_count "1.5" is not a whole number' in result.stderr
