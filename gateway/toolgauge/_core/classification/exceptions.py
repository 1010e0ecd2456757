"""Classifying an exception. Library types are matched by name and attributes, so none is imported."""

from collections.abc import Iterator
from typing import Final

from toolgauge._core.classification.database_errors import classify_database_error
from toolgauge._core.classification.error_tables import (
    CONNECT_FAILURE_EXCEPTION_NAMES,
    CONNECTION_LOSS_EXCEPTION_NAMES,
    CONTROL_FLOW_EXCEPTION_NAMES,
    GRPC_TRANSPORT_LIMIT_PATTERN,
    HTTP_STATUS_BY_GRPC_CODE,
    PAUSE_EXCEPTION_NAMES,
)
from toolgauge._core.classification.failure import (
    Failure,
    create_http_failure,
    get_class_names,
    get_status_for_name,
    is_http_error,
    read_retry_after,
)
from toolgauge._core.redaction.shortening import shorten_message

# An adapter can store a `Failure` in this attribute of an exception, to override the rules in this module.
FAILURE_ATTRIBUTE: Final = "_toolgauge_failure"
_MAX_CAUSE_DEPTH: Final = 8


def classify_exception(error: BaseException) -> Failure | None:
    """Return the failure that `error` represents, or None if it is only control flow. Never raises."""
    try:
        return _apply_exception_rules(error)
    except Exception:  # Its `__str__` or one of its properties raises.
        return Failure("error", type(error).__name__)


def _apply_exception_rules(error: BaseException) -> Failure | None:
    if isinstance(adapter_failure := vars(error).get(FAILURE_ATTRIBUTE), Failure):
        return adapter_failure
    if isinstance(error, BaseExceptionGroup):
        failures = [failure for member in error.exceptions if (failure := classify_exception(member))]
        primary_failure = min(
            failures, key=lambda failure: failure.status in ("interrupted", "cancelled"), default=None
        )
        # A group omits the tasks that succeeded or were cancelled, which may have had an effect.
        return primary_failure and primary_failure._replace(no_effect=False, request_refused=False)
    class_names = get_class_names(error)
    code = type(error).__name__
    if class_names & CONTROL_FLOW_EXCEPTION_NAMES or (isinstance(error, SystemExit) and not error.code):
        return None
    if class_names & PAUSE_EXCEPTION_NAMES:
        return Failure("interrupted", None)
    if "cancelled" in map(get_status_for_name, class_names):
        return Failure("cancelled", code)

    message = shorten_message(str(error))
    causes = list(iter_causes(error))
    for cause in causes:
        if http_status := _find_http_status(cause):
            return create_http_failure(http_status, message, cause)
    class_names = class_names.union(*map(get_class_names, causes))
    is_refused = bool(class_names & CONNECT_FAILURE_EXCEPTION_NAMES)
    is_transient = is_refused or bool(class_names & CONNECTION_LOSS_EXCEPTION_NAMES)
    # The innermost exception is the driver's; an ORM's wrapper has less detail.
    if database_error := next(filter(None, map(classify_database_error, reversed(causes))), None):
        is_transient, is_refused = database_error
    # urllib3 derives its error for a refused connection from its timeouts.
    if "NewConnectionError" not in class_names and "timeout" in map(get_status_for_name, class_names):
        return Failure("timeout", code, message, transient=True, request_refused=is_refused)
    if "rate_limited" in map(get_status_for_name, class_names):
        return Failure(
            "rate_limited",
            code,
            message,
            retry_after=read_retry_after(error),
            transient=True,
            request_refused=True,
        )
    return Failure("error", code, message, transient=is_transient, request_refused=is_refused)


def iter_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield `error` and the exceptions that it wraps. `__context__` is ignored, since it may be unrelated."""
    for _ in range(_MAX_CAUSE_DEPTH):
        yield error
        try:
            candidates = (error.__cause__, getattr(error, "reason", None), *error.args[:2])
        except Exception:  # A `__getattr__` over a response body raises KeyError for `reason`.
            candidates = (error.__cause__,)
        cause = next((candidate for candidate in candidates if isinstance(candidate, BaseException)), None)
        if cause is None:
            return
        error = cause


def _find_http_status(error: BaseException) -> int | None:
    class_names = get_class_names(error)
    if "RpcError" in class_names and callable(get_code := getattr(error, "code", None)):
        status = HTTP_STATUS_BY_GRPC_CODE.get(getattr(get_code(), "name", ""))
        get_details = getattr(error, "details", str)
        return None if status == 429 and GRPC_TRANSPORT_LIMIT_PATTERN.search(get_details() or "") else status
    response = getattr(error, "response", None)
    attribute_names = ("status_code", "status", "http_status")
    candidates = [getattr(owner, name, None) for owner in (error, response) for name in attribute_names]
    if isinstance(response, dict):  # botocore
        is_throttled = get_status_for_name(str(response.get("Error", {}).get("Code"))) == "rate_limited"
        candidates.append(429 if is_throttled else response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    if "McpError" in class_names or "MCPError" in class_names:  # Its client reports a timeout as a code.
        candidates.append({408: 408, -32001: 408}.get(getattr(getattr(error, "error", error), "code", 0)))
    return next(filter(is_http_error, candidates), None)
