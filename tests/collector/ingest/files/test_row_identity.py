"""A repeated import, or the import of an export, adds only the rows that are new."""

from datetime import UTC, datetime

import pytest

from tests.support.chat_transcripts import build_openai_transcript
from tests.support.file_imports import FAILED_CALL, SAMPLE_JSON_LINES, import_content, import_rows, query_rows
from tests.support.otlp_spans import read_tables
from tests.support.redaction_cases import EMAIL
from toolgauge_collector import import_files
from toolgauge_collector.client.connection import Connection
from toolgauge_collector.operations.export import export_data

TIMESTAMP = "2027-01-08T12:00:00Z"


@pytest.mark.parametrize(
    "line", ['{"toolName": "a", "resultStatus": "success"}\n', SAMPLE_JSON_LINES.splitlines(True)[0]]
)
def test_growing_file_adds_only_new_rows_and_keeps_equal_rows(db, line):
    assert [import_content(db, line * line_count).calls for line_count in (2, 2, 5, 2, 6)] == [2, 0, 3, 0, 1]
    assert query_rows(db, "SELECT count(*) FROM tool_calls") == [(6,)]


def test_files_of_anonymous_rows_with_a_common_prefix_are_both_imported(db):
    header = "tool_name,result_status\n"
    assert import_content(db, header + "a,success\nb,success\n").calls == 2
    assert import_content(db, header + "a,success\nc,success\nb,success\n").calls == 3


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
@pytest.mark.parametrize(
    "identifying_fields", [{"run_id": "r"}, {"started_at": TIMESTAMP}, {}], ids=["run", "time", "neither"]
)
def test_rows_that_differ_in_a_redacted_value_count_once_each(db, tmp_path, identifying_fields, file_format):
    messages = [f"no user {name}" for name in (EMAIL, "bob@example.com", EMAIL, "[redacted]")]
    rows = [FAILED_CALL | identifying_fields | {"error_message": message} for message in messages]
    assert import_rows(db, *rows).calls == 4
    report = import_rows(db, *rows)
    assert (report.calls, report.already_stored) == (0, 4)

    expected = read_tables(Connection(db))
    export_data(Connection(db), path := tmp_path / f"export.{file_format}")
    assert import_files(Connection(db), [path]).calls == 0
    assert read_tables(Connection(db)) == expected


@pytest.mark.parametrize(
    "identifying_fields", [{"run_id": "r"}, {"started_at": TIMESTAMP}], ids=["run", "time"]
)
def test_export_of_several_files_adds_nothing_and_restores_pruned_rows(db, tmp_path, identifying_fields):
    for name in ("ann", "bob"):
        row = FAILED_CALL | identifying_fields | {"error_message": f"no {name}@example.com"}
        assert import_rows(db, row).calls == 1
    export_data(Connection(db), path := tmp_path / "export.csv")
    assert import_files(Connection(db), [path]).calls == 0
    Connection(db).prune_runs(datetime(2200, 1, 1, tzinfo=UTC))
    assert import_files(Connection(db), [path]).calls == 2


def test_export_of_a_transcript_adds_nothing(db, tmp_path):
    transcript = build_openai_transcript({"pin": "4821", "to": EMAIL}, f"Error: 4821 is wrong for {EMAIL}")
    assert [import_rows(db, transcript).calls, import_rows(db, transcript).calls] == [1, 0]
    export_data(Connection(db), path := tmp_path / "export.parquet")
    assert import_files(Connection(db), [path]).calls == 0


@pytest.mark.parametrize(
    "identifying_fields", [{"run_id": "r"}, {"started_at": TIMESTAMP}], ids=["run", "time"]
)
def test_growing_file_keeps_a_row_that_equals_the_stored_form_of_a_later_one(db, identifying_fields):
    rows = [
        FAILED_CALL | identifying_fields | {"error_message": message} for message in ("[redacted]", EMAIL)
    ]
    for row_count in (1, 2, 2):
        import_rows(db, *rows[:row_count])
        assert Connection(db).sql("SELECT count(*) FROM tool_calls").item() == row_count
