"""The patterns that map an error's name to a status, in Python's and Polars' regex engines."""

import pytest

from toolgauge._core.classification.error_tables import STATUS_PATTERNS
from toolgauge._core.classification.exceptions import classify_exception

ERROR_NAMES_BY_STATUS = {
    "timeout": "TimeoutError ReadTimeout APITimeoutError TimeoutExpired TimedOut ETIMEDOUT request_timeout"
    " DeadlineExceeded DEADLINE_EXCEEDED DeadlineExceededError httpx.ReadTimeout 408 http_504 -32001",
    "rate_limited": "RateLimitError APIRateLimitError rate_limit_exceeded user_rate_limited TooManyRequests"
    " too_many_requests ThrottlingException RequestThrottled ResourceExhausted RESOURCE_EXHAUSTED 429",
    "cancelled": "CancelledError asyncio.exceptions.CancelledError Cancelled CANCELED AbortError"
    " KeyboardInterrupt",
    "error": "ValueError InvalidTimeout invalid_rate_limit missing_deadline TimeoutConfigError"
    " corporate_limit OrderCancelledError http_500 4290",
}


@pytest.mark.parametrize(
    ("name", "status"),
    [(name, status) for status, names in ERROR_NAMES_BY_STATUS.items() for name in names.split()],
)
def test_error_name_has_the_same_status_in_python_and_polars(name, status):
    polars = pytest.importorskip("polars")
    matching_statuses = [
        candidate
        for candidate, pattern in STATUS_PATTERNS.items()
        if polars.Series([name]).str.contains(pattern)[0]
    ]
    assert [*matching_statuses, "error"][0] == status
    assert classify_exception(type(name, (Exception,), {})()).status == status
