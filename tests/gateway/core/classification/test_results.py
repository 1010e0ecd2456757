"""`classify_value`, which detects a failure that a tool returns and does not raise."""

import email.utils
import time
from types import SimpleNamespace

import pydantic
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from toolgauge._core.classification.results import classify_value


def test_returned_response_is_classified_and_its_retry_after_date_is_parsed(receiver):
    assert classify_value(requests.post(receiver.url)) is None
    receiver.choose_error = lambda spans: (429, {"Retry-After": email.utils.formatdate(time.time() + 600)})
    failure = classify_value(requests.post(receiver.url))
    assert failure.status == "rate_limited"
    assert 500 < failure.retry_after <= 600


class Reply(pydantic.BaseModel):
    error: str | None = None


class ToolMessage(SimpleNamespace):
    """Recognized by name as LangChain's tool message."""


class CallToolResult(SimpleNamespace):
    """Recognized by name as MCP's tool result."""


class Command(SimpleNamespace):
    """Recognized by name as LangGraph's state update."""


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"error": "no such order"}, ("error", "tool_error", "no such order")),
        ('{"error": "not_found"}', ("error", "not_found", "not_found")),
        ({"error": {"code": 429, "message": "slow"}}, ("rate_limited", "http_429", "slow")),
        ({"ok": False, "errorCode": "RATE_LIMITED"}, ("rate_limited", "RATE_LIMITED", "")),
        ({"status": "error", "error_message": "no"}, ("error", "tool_error", "no")),
        ({"error": "sk-abcdefgh12345678"}, ("error", "tool_error", "[redacted]")),
        ({"isError": True, "content": [{"type": "text", "text": "no"}]}, ("error", "tool_error", "no")),
        (CallToolResult(is_error=True, content=[SimpleNamespace(text="no")]), ("error", "tool_error", "no")),
        (ToolMessage(status="error", content="no"), ("error", "tool_error", "no")),
        (
            Command(update={"messages": [ToolMessage(status="error", content="")]}),
            ("error", "tool_error", ""),
        ),
        (Reply(error="it broke"), ("error", "tool_error", "it broke")),
        ({"resultType": "input_required"}, ("interrupted", None, "")),
    ],
)
def test_returned_error_is_a_failure(value, expected):
    assert classify_value(value)[:3] == expected


@pytest.mark.parametrize(
    "value",
    [
        *(
            {"error": empty_value}
            for empty_value in ("", None, False, 0, {}, [], 0.03, {"code": 0, "message": ""})
        ),
        {"success": True, "error": "retried once"},
        {"order": "A1", "status": "failed"},
        {"isError": False},
        [{"error": "a line of a log"}],
        "{not json",
        "Error handling in Python",
        Reply(),
        ToolMessage(status="success", content="fine"),
        CallToolResult(isError=False, content=[]),
    ],
)
def test_ordinary_result_is_not_a_failure(value):
    assert classify_value(value) is None


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.dictionaries(
        st.sampled_from(["code", "message", "status", "retry_after", "detail", "type"]),
        st.none() | st.integers() | st.floats() | st.text() | st.lists(st.integers(), max_size=1),
    )
)
def test_error_field_is_a_failure_regardless_of_other_fields(other_fields):
    assert classify_value({"error": "it broke", **other_fields}) is not None


def test_error_code_for_a_single_step_is_not_a_refused_request():
    request_failure, step_failure = (
        classify_value({"error": code}) for code in ("rate_limited", "receipt_throttled")
    )
    assert (request_failure.status, request_failure.request_refused) == ("rate_limited", True)
    assert (step_failure.status, step_failure.request_refused) == ("rate_limited", False)
    assert classify_value({"error": "cancelled"}).status == "error"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Error: connection refused", ("error", "tool_error")),
        ("\nERROR: relation does not exist", ("error", "tool_error")),
        ("\x1b[31mError: disk full\x1b[0m", ("error", "tool_error")),
        ("error: 404", ("error", "tool_error")),
        ("Error executing tool search: no index", ("error", "tool_error")),
        ("Error calling the weather API: no key", ("error", "tool_error")),
        ("An error occurred while running the tool. Please try again.", ("error", "tool_error")),
        ("requests.exceptions.ConnectionError: no route", ("error", "ConnectionError")),
        ("RateLimitError: slow down", ("rate_limited", "RateLimitError")),
        ("Error handling is covered in chapter 9", None),
        ("Error running tests is a common complaint, for two reasons: speed and noise", None),
        ("Errors: 0", None),
        ("Error: none", None),
        ("MeanSquaredError: 0.25\nAccuracy: 0.9", None),
        ("onError: a callback for failed requests", None),
        ("ValueError: Raised when an argument has the wrong value", None),
        ("The build printed\nError: missing file", None),
    ],
)
def test_returned_text_is_classified_by_its_prefix(text, expected):
    failure = classify_value(text)
    assert (failure and (failure.status, failure.code)) == expected
