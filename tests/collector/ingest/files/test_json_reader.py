"""Streaming of JSON and JSON Lines files."""

import json

from tests.support.file_imports import SUCCESSFUL_CALL, encode_json_lines, import_content, query_rows
from toolgauge_collector.client.connection import Connection


def test_invalid_line_after_a_long_first_line_can_be_skipped(db):
    import_content(
        db,
        encode_json_lines(SUCCESSFUL_CALL | {"note": "x" * 70_000})
        + "{broken}\n"
        + encode_json_lines(SUCCESSFUL_CALL),
        skip_bad_rows=True,
    )
    assert Connection(db).sql("SELECT count(*) FROM tool_calls").item() == 2


def test_array_larger_than_one_batch_is_read_completely(db):
    objects = [
        {"runId": index // 7, "toolName": "é" * (index % 9 + 1), "resultStatus": "success"}
        for index in range(120_000)
    ]
    assert import_content(db, json.dumps(objects, ensure_ascii=False)).calls == 120_000
    assert query_rows(db, "SELECT count(*), count(DISTINCT run_id), max(call_index) FROM tool_calls") == [
        (120_000, 17_143, 6)
    ]
