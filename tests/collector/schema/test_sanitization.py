"""Redaction at ingest is the same for every source, and redacted keys can still be found."""

import json

import pytest

import toolgauge
from tests.analytics import stores
from tests.support.chat_transcripts import build_openai_transcript
from tests.support.file_imports import FAILED_CALL, import_rows
from tests.support.otlp_spans import build_request, build_tool_span, read_observations, store_requests
from tests.support.redaction_cases import EMAIL, IBAN, format_digest
from toolgauge import testing
from toolgauge_analytics import Data
from toolgauge_analytics.explore import Explorer, RunQuery
from toolgauge_collector.client.connection import Connection


def test_argument_values_are_masked_for_every_source(db):
    arguments, message = {"holder": "Jane Doe"}, f"Error: Jane Doe does not own {IBAN}"
    store_requests(
        db,
        [
            build_request(
                build_tool_span(
                    1, "pay", {"gen_ai.tool.call.arguments": json.dumps(arguments)}, error=message
                )
            )
        ],
    )
    import_rows(
        db,
        build_openai_transcript(arguments, message),
        FAILED_CALL | {"run_id": "r", "arguments": arguments, "error_message": message},
    )
    stored_messages = Connection(db).sql("SELECT error_message FROM tool_calls")["error_message"].to_list()
    assert stored_messages == ["Error: [redacted] does not own [redacted]"] * 3
    assert "Jane" not in read_observations(Connection(db)).write_json()


@pytest.mark.parametrize(
    "key", [EMAIL, f"ORD-1/{IBAN}", "k" * 600, f"{'k' * 490} {EMAIL} {'k' * 900}"], ids=len
)
def test_key_has_one_stored_form_and_is_found_by_its_raw_value(db, key):
    with testing.capture() as captured:
        toolgauge.observe(business_key="key")(lambda key: None)(key)
    sent_key = captured.calls[0]["business_key"]
    spans = [
        build_tool_span(span_id, "pay", {"toolgauge.business_key": text}, trace=span_id)
        for span_id, text in ((1, key), (2, sent_key))
    ]
    store_requests(db, [build_request(*spans)])
    import_rows(
        db, FAILED_CALL | {"run_id": "r", "business_key": key, "idempotency_key": key, "label.owner": key}
    )

    rows = Connection(db).sql("SELECT business_key, idempotency_key, labels['owner'] FROM tool_calls")
    assert {value for row in rows.iter_rows() for value in row} == {sent_key, None}
    assert EMAIL not in sent_key and IBAN not in sent_key and len(sent_key) <= 512
    assert Explorer(Data(Connection(db))).find_runs(RunQuery(text=key)).total == 3
    assert Data(Connection(db)).metrics(labels={"owner": key}, service="*").height == 1


def test_search_finds_raw_and_digested_keys():
    keys = {"format-1": EMAIL, "format-2": format_digest(EMAIL), "user-function": format_digest("P-1")}
    runs = [
        stores.make_run(stores.make_call(business_key=key), run_id=run_id) for run_id, key in keys.items()
    ]
    explorer = Explorer(stores.create_data(runs))
    assert sorted(explorer.find_runs(RunQuery(text=EMAIL)).rows["run_id"]) == ["format-1", "format-2"]
    assert explorer.find_runs(RunQuery(text="P-1")).rows["run_id"].to_list() == ["user-function"]


def test_documented_sql_finds_a_key(db):
    import_rows(db, *(FAILED_CALL | {"business_key": key} for key in (EMAIL, f'["A1","{EMAIL}"]', "A1")))
    query = f"SELECT count(*) FROM tool_calls WHERE contains(business_key, left(sha256('{EMAIL}'), 16))"
    assert Connection(db).sql(query).item() == 2
