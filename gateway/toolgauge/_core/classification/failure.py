"""`Failure`, and how an error code or an HTTP status maps to one."""

import math
import re
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from toolgauge._core.classification.error_tables import (
    REFUSAL_HTTP_STATUSES,
    STATUS_BY_HTTP_STATUS,
    STATUS_PATTERNS,
    TRANSIENT_HTTP_STATUSES,
)
from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._core.truncation import MAX_TEXT_LENGTH
from toolgauge.event import Status


class Failure(NamedTuple):
    """The classification of a tool call that did not succeed. A tool's `classify` function may return one.

    Attributes:
        status: The call's status, such as "error", "timeout" or "rate_limited". "interrupted" is a pause.
        code: The error code, such as "not_found", or None.
        message: The error message. It is redacted and truncated before it is sent.
        http_status: The status of the HTTP response that failed, if any.
        retry_after: The seconds to wait before a retry, if the server specified them.
        transient: Whether the same call may succeed later.
        no_effect: Whether the whole tool call is known to have written nothing. Only a tool, its classifier
            or a protocol states this; it is never inferred from a client's exception.
        request_refused: Whether the last request was refused or never sent. Earlier requests may have been
            applied, so this implies `no_effect` only for a tool with `single_request=True`.
    """

    status: Status
    code: str | None
    message: str = ""
    http_status: int | None = None
    retry_after: float | None = None
    transient: bool = False
    no_effect: bool = False
    request_refused: bool = False


# Takes a result. Returns an error code or a `Failure`, False for a success, or None for the default rules.
Classifier = Callable[[Any], str | bool | Failure | None]


def get_class_names(value: Any) -> frozenset[str]:
    """Return the names of the class of `value` and of its base classes."""
    return _get_mro_names(value.__class__)


def get_package_name(value: object) -> str:
    """Return the top-level package that defines the class of `value`."""
    return type(value).__module__.partition(".")[0]


@lru_cache(maxsize=1024)
def _get_mro_names(value_class: type) -> frozenset[str]:
    return frozenset(base.__name__ for base in value_class.__mro__)


@lru_cache(maxsize=1024)
def get_status_for_name(name: str) -> Status:
    """Return the status that an exception's class name or an error code implies."""
    return next((status for status, pattern in STATUS_PATTERNS.items() if re.search(pattern, name)), "error")


def is_http_error(status: object) -> bool:
    return isinstance(status, int) and 400 <= status <= 599


def create_http_failure(http_status: int, message: str, source: object) -> Failure:
    """Return the failure for an HTTP error. `source` is the response, exception or dict that reported it."""
    return Failure(
        STATUS_BY_HTTP_STATUS.get(http_status, "error"),
        f"http_{http_status:d}",
        message,
        http_status,
        retry_after=read_retry_after(source),
        transient=http_status in TRANSIENT_HTTP_STATUSES,
        request_refused=http_status in REFUSAL_HTTP_STATUSES,
    )


def read_retry_after(source: object) -> float | None:
    """Return the retry delay in seconds that a response, exception or error dict specifies, or None."""
    if isinstance(source, dict):
        return parse_retry_after(source.get("retry_after", source.get("retryAfter")))
    for owner in (source, getattr(source, "response", None)):
        if headers := getattr(owner, "headers", None):
            return parse_retry_after(headers.get("Retry-After", headers.get("retry-after")))
    return parse_retry_after(getattr(source, "retry_after", None))


def parse_retry_after(value: object) -> float | None:
    """Return the seconds to wait for a Retry-After `value`, which is a number or an HTTP date, or None."""
    if not isinstance(value, str | int | float):
        return None
    try:
        seconds = float(value)
    except ValueError:
        from email.utils import mktime_tz, parsedate_tz

        date = parsedate_tz(str(value))
        seconds = math.nan if date is None else mktime_tz(date) - time.time()
    return max(seconds, 0.0) if math.isfinite(seconds) else None


def create_failure_from_code(code: str, message: str) -> Failure:
    """Return the failure for an error `code` that a tool returned."""
    message = shorten_message(message)
    # A tool's own "cancelled" describes a business object, such as an order, so it stays an error.
    status = get_status_for_name(code[:MAX_TEXT_LENGTH])
    if status == "timeout":
        return Failure("timeout", code, message, transient=True)
    if status == "rate_limited":
        # A code such as `receipt_throttled` may describe a later step of a write that was applied.
        is_request_refused = code.lower().replace("_", "").startswith(("ratelimit", "toomanyrequests"))
        return Failure("rate_limited", code, message, transient=True, request_refused=is_request_refused)
    return Failure("error", code, message)
