"""Import of chat transcripts."""

import json

import pytest

from tests.support.chat_transcripts import ANTHROPIC_MESSAGES, OPENAI_MESSAGES, RESPONSES_API_ITEMS
from tests.support.file_imports import import_content
from toolgauge_collector import import_files
from toolgauge_collector.client.connection import Connection


@pytest.mark.parametrize(
    "messages",
    [OPENAI_MESSAGES, ANTHROPIC_MESSAGES, RESPONSES_API_ITEMS],
    ids=["openai", "anthropic", "responses"],
)
@pytest.mark.parametrize("layout", ["objects", "arrays"])
def test_transcript_imports_its_calls_and_run_once(tmp_path, db, messages, layout):
    line = json.dumps(
        {"messages": messages, "outcome": "failure", "model": "m"} if layout == "objects" else messages
    )
    (path := tmp_path / "chats.jsonl").write_text(f"{line}\n{line}\n")
    connection = Connection(db)
    assert [import_files(connection, [path], "2").calls for _ in range(2)] == [6, 0]
    calls = connection.sql(
        "SELECT tool_name, result_status, input_digest FROM tool_calls ORDER BY run_id, call_index"
    )
    expected_calls = [("lookup", "success"), ("refund", "error"), ("refund", "success")]
    assert calls.rows() == [(*call, "44136fa355b3678a") for call in expected_calls] * 2
    expected_run = ("2", "failure", "m") if layout == "objects" else ("2", None, None)
    assert connection.sql("SELECT release, outcome, model FROM runs").rows() == [expected_run] * 2


def test_error_envelope_in_a_result_sets_the_status(db):
    assistant_message = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "a"}}]}
    import_content(
        db,
        json.dumps(
            [assistant_message, {"role": "tool", "tool_call_id": "1", "content": '{"error": "timeout"}'}]
        ),
    )
    assert Connection(db).sql("SELECT result_status FROM tool_calls").item() == "timeout"
