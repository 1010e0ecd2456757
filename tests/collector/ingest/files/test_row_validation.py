"""Validation of rows, and their conversion to observations."""

import json

from tests.support.file_imports import import_content, query_rows


def test_skip_bad_rows_imports_valid_rows_and_counts_the_others(db):
    report = import_content(db, "tool_name,result_status\n" + "a,success\nb,maybe\n" * 30, skip_bad_rows=True)
    assert (report.calls, report.bad_rows) == (30, 30)
    assert "line 3" in report.problems[0]
    assert query_rows(db, "SELECT DISTINCT tool_name FROM tool_calls") == [("a",)]


def test_row_gets_merged_labels_an_input_digest_and_a_redacted_message(db):
    row = {
        "tool": "a",
        "status": "error",
        "labels": {"n": 1},
        "label.tenant": "t",
        "arguments": {},
        "note": "x",
    }
    report = import_content(
        db, json.dumps(row | {"errorMessage": "Bearer abc.def \ud800", "latencyMs": float("nan")})
    )
    ((labels, digest, message, latency_ms),) = query_rows(
        db, "SELECT labels, input_digest, error_message, latency_ms FROM tool_calls"
    )
    assert (labels, digest, latency_ms) == ({"n": "1", "tenant": "t"}, "44136fa355b3678a", None)
    assert "abc.def" not in message
    assert report.notes == ["Columns that were ignored: note"]
