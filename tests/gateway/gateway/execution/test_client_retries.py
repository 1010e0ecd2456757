"""A write's key stays held if its client may have retried before the request was refused."""

import traceback

import pytest
import tenacity
import urllib3

from tests.support.gateway_tools import create_raising_function, register_write_tool
from tests.support.ports import find_free_port


@pytest.mark.parametrize("reraise", [False, True])
def test_tenacity_retry_holds_the_key_despite_single_request(gateway, reraise):
    errors = iter([TimeoutError(), ConnectionRefusedError()])
    retry = tenacity.retry(stop=tenacity.stop_after_attempt(2), reraise=reraise)
    register_write_tool(gateway, retry(lambda: create_raising_function(next(errors))()), single_request=True)
    assert gateway.call("write", idempotency_key="k").outcome_unknown


class ApiError(Exception):
    status_code = 429


def test_http_refusal_after_a_timeout_in_the_same_package_holds_the_key(gateway):
    def send_twice():
        try:
            raise TimeoutError
        except TimeoutError:
            raise ApiError  # noqa: B904

    register_write_tool(gateway, send_twice, single_request=True)
    assert gateway.call("write", idempotency_key="k").outcome_unknown


def test_cleared_traceback_frames_hold_the_key(gateway):
    def send_request():
        try:
            urllib3.request("POST", f"http://127.0.0.1:{find_free_port()}", retries=1)
        except urllib3.exceptions.MaxRetryError as error:
            traceback.clear_frames(error.__traceback__)
            traceback.clear_frames(error.reason.__traceback__)
            raise

    register_write_tool(gateway, send_request, single_request=True)
    assert gateway.call("write", idempotency_key="k").outcome_unknown


def test_exception_chain_too_long_to_inspect_holds_the_key(gateway):
    error = TimeoutError()
    for _ in range(100):
        previous_error, error = error, ConnectionRefusedError()
        error.__context__ = previous_error
    register_write_tool(gateway, create_raising_function(error), single_request=True)
    assert gateway.call("write", idempotency_key="k").outcome_unknown
