"""`classify_exception`, on the errors of real HTTP clients and of agent frameworks."""

import asyncio
import subprocess
import urllib.request

import pytest

from toolgauge._core.classification.exceptions import classify_exception


def classify_raised_exception(function):
    with pytest.raises(Exception) as exception_info:
        function()
    return classify_exception(exception_info.value)


@pytest.fixture(params=["requests", "httpx", "urllib"])
def post(request):
    if request.param == "urllib":
        return lambda url, timeout=30: urllib.request.urlopen(url, b"", timeout)
    client = pytest.importorskip(request.param)
    return lambda url, timeout=30: client.post(url, timeout=timeout).raise_for_status()


@pytest.mark.parametrize(
    ("http_status", "status", "transient", "request_refused"),
    [
        (429, "rate_limited", True, True),
        (504, "timeout", True, False),
        (500, "error", True, False),
        (404, "error", False, True),
    ],
)
def test_http_error_is_classified_by_status_code(
    receiver, post, http_status, status, transient, request_refused
):
    receiver.choose_error = lambda spans: (http_status, {"Retry-After": "7"})
    failure = classify_raised_exception(lambda: post(receiver.url))
    assert (failure.status, failure.code, failure.retry_after) == (status, f"http_{http_status}", 7)
    assert (failure.transient, failure.request_refused) == (transient, request_refused)


def test_connection_refused_is_a_refused_request(stopped_receiver, post):
    failure = classify_raised_exception(lambda: post(stopped_receiver.url))
    assert (failure.status, failure.transient, failure.request_refused) == ("error", True, True)


def test_read_timeout_and_disconnect_are_not_refused_requests(receiver, post):
    receiver.choose_error = lambda spans: 1 / 0  # The handler's exception closes the connection.
    disconnect_failure = classify_raised_exception(lambda: post(receiver.url))
    receiver.choose_error = lambda spans: receiver.stop_event.wait() and None
    timeout_failure = classify_raised_exception(lambda: post(receiver.url, 0.2))
    assert disconnect_failure.status == "error"
    assert disconnect_failure.transient is True
    assert disconnect_failure.request_refused is False
    assert (timeout_failure.status, timeout_failure.request_refused) == ("timeout", False)


def create_class(name, base=Exception):
    """The classifier recognizes a library's types by name, so a test needs only a class of that name."""
    return type(name, (base,), {})


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (TimeoutError(), "timeout"),
        (subprocess.TimeoutExpired("ls", 1), "timeout"),
        (ValueError("timeout must be positive"), "error"),
        (asyncio.CancelledError(), "cancelled"),
        (create_class("RateLimitError")(), "rate_limited"),
        (create_class("CustomInterrupt", create_class("GraphInterrupt"))(), "interrupted"),
        (create_class("ParentCommand")(), None),
        (ExceptionGroup("", [create_class("GraphInterrupt")(), TimeoutError()]), "timeout"),
        (type("Unprintable", (Exception,), {"__str__": lambda self: 1 / 0})(), "error"),
    ],
)
def test_exception_is_classified_by_type_name(error, status):
    assert getattr(classify_exception(error), "status", None) == status


def test_pydantic_ai_deferrals_are_classified_as_interrupted():
    pydantic_ai = pytest.importorskip("pydantic_ai")
    errors = [pydantic_ai.ApprovalRequired(), pydantic_ai.CallDeferred(), pydantic_ai.ModelRetry("again")]
    assert [classify_exception(error).status for error in errors] == ["interrupted", "interrupted", "error"]


def test_explicit_cause_is_classified_and_implicit_context_is_ignored():
    error_with_cause, error_with_context = RuntimeError(), RuntimeError()
    error_with_cause.__cause__ = error_with_context.__context__ = TimeoutError()
    statuses = [classify_exception(error).status for error in (error_with_cause, error_with_context)]
    assert statuses == ["timeout", "error"]
