"""Every file format is detected from its content, and is read in bounded batches."""

import gzip
import io
import json

import polars as pl
import pytest

from tests.support.file_imports import (
    SAMPLE_COLUMNS,
    SAMPLE_FILES,
    SAMPLE_JSON_LINES,
    SAMPLE_ROWS,
    SUCCESSFUL_CALL,
    encode_json_lines,
    import_content,
    query_rows,
)
from toolgauge_collector import import_files
from toolgauge_collector.client.connection import Connection
from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.ingest.files import (
    csv_reader,
    format_detection,
    import_state,
    json_records,
    table_reader,
)

WIDE_ROWS = [SUCCESSFUL_CALL | {"arguments": f"{index:10000}"} for index in range(300)]


def encode_wide_rows(file_format):
    if file_format == "parquet":
        pl.DataFrame(WIDE_ROWS).write_parquet(file := io.BytesIO(), use_pyarrow=True)
        return file.getvalue()
    if file_format == "csv":
        return "\n".join([",".join(WIDE_ROWS[0]), *(",".join(row.values()) for row in WIDE_ROWS)]).encode()
    return (json.dumps(WIDE_ROWS) if file_format == "json" else encode_json_lines(*WIDE_ROWS)).encode()


@pytest.mark.parametrize("file_format", SAMPLE_FILES)
def test_every_format_imports_the_same_calls(db, file_format):
    import_content(db, SAMPLE_FILES[file_format])
    assert (
        query_rows(db, f"SELECT {', '.join(SAMPLE_COLUMNS)} FROM tool_calls ORDER BY call_index")
        == SAMPLE_ROWS
    )
    assert import_content(db, gzip.compress(SAMPLE_JSON_LINES.encode())).already_stored == 2


@pytest.mark.parametrize(
    ("content", "error_pattern"),
    [
        (
            'tool_name,result_status,reason\na,success,"two\nlines"\n\nb,maybe,x\n',
            r'line 5: result_status "maybe" is not one',
        ),
        ("tool_name,result_status,latency_ms\na,success,-1\n", "line 2: latency_ms"),
        ("tool_name,result_status,retry_count\na,success,1.5\n", "line 2: retry_count"),
        ("tool_name,result_status,started_at\na,success,2027-02-30\n", "line 2: started_at"),
        ("tool_name,result_status,started_at\na,success,09:30\n", "line 2: started_at"),
        ("tool_name,result_status,started_at\na,success,2027-01-13 09:30 CST\n", "line 2: started_at"),
        (
            "tool_name,result_status,started_at\na,success,13/01/2027\nb,success,01/13/2027\n",
            "line 3: started_at",
        ),
        (
            "tool_name,result_status,started_at\na,success,01/02/2027\n",
            "line 2: cannot determine .* --date-order",
        ),
        (
            "tool_name;result_status;latency_ms\na;success;1.234\n",
            "line 2: cannot determine .* --decimal-mark",
        ),
        ("tool_name,result_status\na,success\n,success\n", "line 3: tool_name is missing"),
        ("tool_name,result_status\na,success,extra\n", "line 2: the row has 3 values"),
        ('tool_name,result_status\n"a,success\nb,success\n', "line 2: a quoted value"),
        ("tool_name,toolName,result_status\na,b,success\n", "two columns"),
        ("tool_name,latency_ms\na,1\n", "no result_status"),
        ("name,age\na,1\n", "no header row"),
        (
            '{"toolName": "a", "resultStatus": "success"}\n{"toolName": "b", "resu',
            "line 2: the value is not valid JSON",
        ),
        (
            '[\n{"toolName": "a", "resultStatus": "success"},\n{"toolName": "b"}\n]',
            "line 3: result_status is missing",
        ),
        (
            '[\n{"toolName": "a", "resultStatus": "success"},\n{"toolName": ',
            "line 3: the value is not valid JSON",
        ),
        ('{"toolName": "a", "resultStatus": "success", "labels": [1]}', "line 1: labels"),
        ("[" * 100_000, "nested too deeply"),
        ("tool_name,result_status\né,success\n".encode("utf-16"), "not UTF-8"),
        (gzip.compress(SAMPLE_JSON_LINES.encode())[:-9], "can't be read"),
        (b"PK\x03\x04", "Save it as CSV"),
    ],
    ids=range(23),
)
def test_invalid_file_error_names_file_line_and_reason_and_nothing_is_stored(
    db, tmp_path, content, error_pattern
):
    (tmp_path / "good.jsonl").write_text(SAMPLE_JSON_LINES)
    (tmp_path / "bad").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ToolgaugeError, match=f"bad.*{error_pattern}"):
        import_files(Connection(db), [tmp_path / "good.jsonl", tmp_path / "bad"])
    assert not db.exists()


@pytest.mark.parametrize("file_format", ["json lines", "json", "csv", "parquet"])
def test_wide_rows_are_read_in_batches_of_bounded_size(monkeypatch, file_format):
    for module in (csv_reader, json_records, table_reader):
        monkeypatch.setattr(module, "MAX_BATCH_BYTES", 500_000)
    batches = format_detection.read_file(
        io.BytesIO(encode_wide_rows(file_format)),
        import_state.FileImportState("file", import_state.ImportOptions()),
    )
    row_counts = [batch.observations.height for batch in batches]
    assert sum(row_counts) == len(WIDE_ROWS)
    assert max(row_counts) < len(WIDE_ROWS) / 2
