"""Detecting that a client retried or followed a redirect before the refusal that it reports.

`single_request=True` declares that this never happens. These checks detect an incorrect declaration.
"""

from collections.abc import Callable, Iterator, Mapping
from traceback import walk_tb
from types import FrameType
from typing import Any, Final

from toolgauge._core.classification.exceptions import classify_exception, iter_causes
from toolgauge._core.classification.failure import get_package_name

_MAX_LINKED_EXCEPTIONS: Final = 64

# A connection error has no response, so only the state of the client's own loop, in the traceback, shows
# earlier requests. Package -> (local variable, predicate on its value).
_LOOP_VARIABLES: Final[Mapping[str, tuple[str, Callable[[Any], object]]]] = {
    "aiohttp": ("history", bool),
    "botocore": ("attempts", lambda attempt_count: attempt_count > 1),
    "httpx": ("history", bool),
    "httpx2": ("history", bool),
    "redis": ("failures", lambda failure_count: failure_count > 1),
    "requests": ("hist", bool),
    "stripe": ("num_retries", bool),
    "tenacity": ("retry_state", lambda state: state.attempt_number > 1),
    "urllib": ("newurl", bool),
    "urllib3": ("retries", lambda retries: getattr(retries, "history", None)),
}
# Stripe's retries carry an idempotency key, so a retry of an applied request gets the first response.
# These statuses are returned before that key is looked up.
_STRIPE_PRE_IDEMPOTENCY_STATUSES: Final = (401, 429)


def has_prior_request(source: object) -> bool:
    """Return whether `source`, an exception or a returned value, shows a request before the failed one."""
    try:
        if isinstance(source, dict):
            source = source.get("error")
        if not isinstance(source, BaseException):
            return _is_response_after_resend(source)
        linked = _iter_linked_exceptions(source)
        return has_ambiguous_prior_failure(source) or any(map(_is_error_after_resend, linked))
    except Exception:  # An object that cannot be inspected proves nothing.
        return True


def has_ambiguous_prior_failure(error: BaseException) -> bool:
    """Return whether `error` is chained to the failure of a request that may have been applied."""
    return any(
        type(current).__name__ == "RetryError"  # It carries only the last of several attempts.
        or index == _MAX_LINKED_EXCEPTIONS - 1  # The rest of the chain is not inspected.
        or any(_is_ambiguous_prior_failure(linked, current) for linked in _get_direct_links(current))
        for index, current in enumerate(_iter_linked_exceptions(error))
    )


def _iter_linked_exceptions(error: BaseException) -> Iterator[BaseException]:
    linked = [error]
    for current in linked:  # The list grows during iteration.
        yield current
        for link in _get_direct_links(current):
            if len(linked) < _MAX_LINKED_EXCEPTIONS and not any(link is visited for visited in linked):
                linked.append(link)


def _get_direct_links(error: BaseException) -> list[BaseException]:
    wrapped = [*iter_causes(error)][1:2]
    return wrapped if error.__context__ is None else [*wrapped, error.__context__]


def _is_error_after_resend(error: BaseException) -> bool:
    if _is_response_after_resend(error) or _is_response_after_resend(getattr(error, "response", None)):
        return True
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    if any(map(_is_retrying_frame, frames)):
        return True
    may_hide_retry = getattr(error, "http_status", None) in _STRIPE_PRE_IDEMPOTENCY_STATUSES
    return may_hide_retry and any(map(_allows_stripe_retries, frames))


def _is_response_after_resend(response: Any) -> bool:
    if isinstance(response, dict):  # botocore
        return bool(response.get("ResponseMetadata", {}).get("RetryAttempts"))
    # urllib3's response has `retries`, and requests keeps that response as `raw`.
    retries = getattr(getattr(response, "raw", response), "retries", None)
    if getattr(response, "history", None) or getattr(retries, "history", None):
        return True
    try:
        request = getattr(response, "request_info", None) or response.request
    except (AttributeError, RuntimeError):  # httpx raises the latter when no request is set.
        return False
    # A GET is how a 303 is followed, also manually. The header is set by the openai and anthropic clients.
    retry_count = (getattr(request, "headers", None) or {}).get("x-stainless-retry-count", "0")
    return getattr(request, "method", None) in ("GET", "HEAD") or retry_count != "0"


def _is_ambiguous_prior_failure(linked: BaseException, error: BaseException) -> bool:
    """Return whether `linked` is another request's failure, and that request may have been applied."""
    # A client wraps the socket error of the same request, with or without `from`.
    if get_package_name(linked) == "builtins" and linked.__traceback__ is not None:
        handler_package = _get_frame_package(linked.__traceback__.tb_frame)
        # An HTTP response cannot belong to a request whose socket failed.
        error_failure = classify_exception(error)
        has_response = error_failure is not None and error_failure.http_status is not None
        if handler_package == get_package_name(error) and not has_response:
            return False
    failure = classify_exception(linked)
    return failure is not None and failure.transient and not failure.request_refused


def _is_retrying_frame(frame: FrameType) -> bool:
    variable = _LOOP_VARIABLES.get(_get_frame_package(frame))
    if variable is None:
        return False
    name, indicates_retry = variable
    if name in frame.f_locals:
        return bool(indicates_retry(frame.f_locals[name]))
    # After `traceback.clear_frames`, the loop's state is lost, so an earlier request cannot be ruled out.
    return not frame.f_locals and name in frame.f_code.co_varnames


def _allows_stripe_retries(frame: FrameType) -> bool:
    """Stripe's HTTP errors have no retry count, so a client that may retry is assumed to have done so."""
    if _get_frame_package(frame) != "stripe" or (requestor := frame.f_locals.get("requestor")) is None:
        return False
    request_options = frame.f_locals.get("options") or {}
    max_retries = request_options.get("max_network_retries")
    return bool(requestor._options.max_network_retries if max_retries is None else max_retries)


def _get_frame_package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
