"""A call is stored with the same values on every ingestion path: SDK, OTLP, transcript and flat file."""

import json
import os
from dataclasses import dataclass, field
from decimal import Decimal
from unittest import mock

import numpy as np
import pytest
from langchain_core.tools import StructuredTool

import toolgauge
from tests.support import otlp_spans
from tests.support.commands import CollectorProcess
from tests.support.digests import hash_text
from toolgauge import _setup, testing
from toolgauge.integrations.langchain import instrument
from toolgauge_collector import import_files

LONG_KEY = "order/" * 100
KEYED_DIGEST = object()  # A digest under a random key: present, and not the digest of the arguments.


@dataclass
class Case:
    """`input_json` and `output_json` are the canonical texts, written by hand, that the digests hash."""

    result: object = "done"
    status: str = "success"
    error_code: str | None = None
    cause: str | None = None
    error_message: str | None = None
    output_json: str | None = '"done"'
    arguments: dict = field(default_factory=lambda: {"order_id": "A1", "options": None})
    input_json: object = '{"options":null,"order_id":"A1"}'
    business_key: str = "A1"


def create_success_case(result, output_json):
    return Case(result, output_json=output_json)


def create_failure_case(result, error_code, error_message=None, status="error", cause="tool", **fields):
    return Case(result, status, error_code, cause, error_message or result, None, **fields)


CASES = {
    "text": Case(),
    "object": create_success_case({"b": 5.0, "a": ["é", None]}, '{"a":["é",null],"b":5}'),
    "json_text": create_success_case('{"b": 5.0, "a": 1}', '{"a":1,"b":5}'),
    "number": create_success_case(42, "42"),
    "number_text": create_success_case("42", "42"),
    "text_block": create_success_case([{"type": "text", "text": "hello"}], '"hello"'),
    "json_in_text_block": create_success_case([{"type": "text", "text": '{"a": 1}'}], '{"a":1}'),
    "numpy_result": create_success_case({"total": np.int64(7)}, '{"total":7}'),
    "empty_error_field": create_success_case({"error": ""}, '{"error":""}'),
    "mentions_error": create_success_case("The log has no Error: lines", '"The log has no Error: lines"'),
    "error_heading": create_success_case("Error handling in Rust", '"Error handling in Rust"'),
    "measurement": create_success_case("Error: 0.03", '"Error: 0.03"'),
    "error_text": create_failure_case("Error: connection refused", "tool_error"),
    "exception_text": create_failure_case("KeyError: no such row", "KeyError"),
    "timeout_text": create_failure_case("TimeoutError: no reply", "TimeoutError", status="timeout"),
    "error_in_text_block": create_failure_case(
        [{"type": "text", "text": "Error: closed"}], "tool_error", "Error: closed"
    ),
    "envelope": create_failure_case({"error": "order gone"}, "tool_error", "order gone"),
    "large_envelope_text": create_failure_case(
        json.dumps({"error": "order gone", "log": "x" * 20_000}), "tool_error", "order gone"
    ),
    "own_cancelled_code": create_failure_case(
        {"error": "order gone", "code": "cancelled"}, "cancelled", "order gone"
    ),
    "http_429": create_failure_case(
        {"error": "slow down", "code": 429}, "http_429", "slow down", "rate_limited"
    ),
    "http_504": create_failure_case({"error": "no reply", "status": 504}, "http_504", "no reply", "timeout"),
    "mcp_error": create_failure_case(
        {"isError": True, "content": [{"type": "text", "text": "no stock"}]}, "tool_error", "no stock"
    ),
    "model_code": create_failure_case(
        {"error": "bad date", "code": "invalid_arguments"}, "invalid_arguments", "bad date", cause="model"
    ),
    "model_message": create_failure_case(
        {"error": "Unknown tool x"}, "tool_error", "Unknown tool x", cause="model"
    ),
    "policy_code": create_failure_case(
        {"error": "not yours", "code": "permission_denied"}, "permission_denied", "not yours", cause="policy"
    ),
    "long_message": create_failure_case("Error: " + "no " * 200, "tool_error", "Error: " + "no " * 97 + "…"),
    "email_in_message": create_failure_case(
        "Error: no user jane@example.com", "tool_error", "Error: no user [redacted]"
    ),
    "argument_in_message": create_failure_case(
        "Error: no patient Jane Doe",
        "tool_error",
        "Error: no patient [redacted]",
        arguments={"order_id": "A1", "options": {"name": "Jane Doe"}},
        input_json='{"options":{"name":"Jane Doe"},"order_id":"A1"}',
    ),
    "whole_float": Case(
        arguments={"options": {"z": 1.0, "a": 2.5}, "order_id": 7.0},
        input_json='{"options":{"a":2.5,"z":1},"order_id":7}',
        business_key="7",
    ),
    "numpy_arguments": Case(
        arguments={"order_id": np.int64(7), "options": np.array([1, 2])},
        input_json='{"options":[1,2],"order_id":7}',
        business_key="7",
    ),
    "long_key": Case(
        arguments={"order_id": LONG_KEY, "options": None},
        input_json=f'{{"options":null,"order_id":"{LONG_KEY}"}}',
        business_key=LONG_KEY[:495] + "…" + hash_text(f'"{LONG_KEY}"'),
    ),
    "email_key": Case(
        arguments={"order_id": "jane@example.com", "options": None},
        input_json='{"options":null,"order_id":"jane@example.com"}',
        business_key=f"[redacted:{hash_text('jane@example.com')}]",
    ),
    "secret_argument": Case(
        arguments={"order_id": "A1", "options": {"pin": "4821"}}, input_json=KEYED_DIGEST, output_json=None
    ),
    "secret_in_result": create_success_case({"password": "hunter2"}, None),
}


def serialize_value(value):
    """Serialize `value` as a framework does for a span or a model."""
    return value if isinstance(value, str) else json.dumps(value, default=lambda array: array.tolist())


def get_raw_key(case):
    """Return the business key as an application would put it in a span attribute or a row."""
    order_id = case.arguments["order_id"]
    return order_id if isinstance(order_id, str) else int(order_id)


def create_tool_function(case):
    def return_case_result(order_id, options):
        """Return the result of the case."""
        return case.result

    return return_case_result


def call_through_observe(name, case):
    toolgauge.observe(create_tool_function(case), name=name, business_key="order_id")(**case.arguments)


def call_through_gateway(name, case):
    gateway = toolgauge.Gateway(":memory:")
    gateway.tool(create_tool_function(case), name=name, business_key="order_id", retries=0)
    gateway.call(name, case.arguments, idempotency_key="key")


def call_through_adapter(name, case):
    tool = StructuredTool.from_function(create_tool_function(case), name=name)
    (instrumented,) = instrument([tool], tools={name: {"business_key": "order_id"}})
    instrumented.invoke(case.arguments)


def create_span(index, name, case):
    attributes = {
        "gen_ai.tool.call.arguments": serialize_value(case.arguments),
        "gen_ai.tool.call.result": serialize_value(case.result),
        "toolgauge.business_key": get_raw_key(case),
        "toolgauge.run.id": f"otlp/{name}",
    }
    return otlp_spans.build_tool_span(1, name, attributes, trace=index + 1)


def create_transcript(name, case):
    call = {"id": "1", "function": {"name": name, "arguments": serialize_value(case.arguments)}}
    messages = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": serialize_value(case.result)},
    ]
    return {"run_id": f"transcript/{name}", "messages": messages}


def create_flat_row(name, case):
    """Return a row with an explicit status and code. The importer derives the cause and the digest."""
    is_error_text = case.status == "error" and str(case.result).startswith("Error:")
    return {
        "run_id": f"flat/{name}",
        "tool_name": name,
        "result_status": case.status,
        "error_code": case.error_code,
        "error_message": case.result if is_error_text else case.error_message,
        "arguments": case.arguments,
        "business_key": get_raw_key(case),
    }


SDK_PATHS = {
    "observe": call_through_observe,
    "gateway": call_through_gateway,
    "adapter": call_through_adapter,
}
FILE_PATHS = {"transcript": create_transcript, "flat": create_flat_row}
ABSENT_COLUMNS = {"transcript": "business_key", "flat": "output_digest"}


@pytest.fixture(scope="module")
def rows_by_run_id(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parity")
    with (
        CollectorProcess(directory / "toolgauge.duckdb") as collector,
        mock.patch.dict(os.environ, TOOLGAUGE_SPOOL_DIR=str(directory / "spool")),
    ):
        toolgauge.setup("shop", "1", collector.url)
        try:
            for path, call_tool in SDK_PATHS.items():
                for name, case in CASES.items():
                    with toolgauge.run(id=f"{path}/{name}"):
                        call_tool(name, case)
            assert toolgauge.flush(120)
        finally:
            _setup.reset_setup()
        tool_spans = [create_span(index, *item) for index, item in enumerate(CASES.items())]
        collector.post(otlp_spans.build_request(*tool_spans)).raise_for_status()
        for path, create_line in FILE_PATHS.items():
            (directory / path).write_text(
                "\n".join(serialize_value(create_line(*item)) for item in CASES.items())
            )
        import_files(collector.connection, [directory / path for path in FILE_PATHS])
        rows = collector.sql("FROM tool_calls").to_dicts()
    assert len(rows) == len(CASES) * (len(SDK_PATHS) + 1 + len(FILE_PATHS))
    return {row["run_id"]: row for row in rows}


@pytest.mark.parametrize("path", [*SDK_PATHS, "otlp", *FILE_PATHS])
@pytest.mark.parametrize("name", CASES)
def test_every_path_stores_the_expected_row(rows_by_run_id, name, path):
    case, row = CASES[name], rows_by_run_id[f"{path}/{name}"]
    expected = {
        "result_status": case.status,
        "error_code": case.error_code,
        "error_message": case.error_message,
        "cause": case.cause,
        "business_key": case.business_key,
        "output_digest": case.output_json and hash_text(case.output_json),
    }
    if path in ABSENT_COLUMNS:
        expected[ABSENT_COLUMNS[path]] = None
    if case.input_json is KEYED_DIGEST:
        canonical_json = json.dumps(case.arguments, sort_keys=True, separators=(",", ":"))
        assert row["input_digest"] not in (None, hash_text(canonical_json))
    else:
        expected["input_digest"] = hash_text(case.input_json)
    assert {column: row[column] for column in expected} == expected


@pytest.mark.parametrize("path", SDK_PATHS)
def test_equal_decimals_have_one_digest_and_key_on_every_sdk_path(path):
    with testing.capture() as events:
        for amount in ("5.00", "5"):
            SDK_PATHS[path]("refund", Case(arguments={"order_id": Decimal(amount), "options": None}))
    expected = ("5", hash_text('{"options":null,"order_id":Decimal("5")}'))
    assert [(call["business_key"], call["input_digest"]) for call in events.calls] == [expected] * 2
