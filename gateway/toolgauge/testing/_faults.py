"""Faults to inject. Each raises what a client library would, so that the gateway's own rules classify it."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NoReturn


@dataclass(frozen=True)
class Fault:
    """A failure for `Sandbox.inject` to put into one attempt of a tool.

    Attributes:
        act: A function with no arguments that raises, or returns the attempt's result.
        landed: Whether the real tool runs first, so that it takes effect and only its result is lost.
    """

    act: Callable[[], Any]
    landed: bool = False


class InjectedHTTPError(Exception):
    """An error with the attributes from which the gateway reads an HTTP status and Retry-After."""

    def __init__(self, status_code: int, retry_after: float | None = None) -> None:
        super().__init__(f"HTTP {status_code} (injected)")
        self.status_code = status_code
        self.headers = {} if retry_after is None else {"Retry-After": str(retry_after)}


def _create_raising_fault(create_error: Callable[[], Exception], landed: bool = False) -> Fault:
    def raise_error() -> NoReturn:
        raise create_error()

    return Fault(raise_error, landed)


def timeout(*, landed: bool = False) -> Fault:
    """Simulate a timeout, without waiting.

    Args:
        landed: Whether the real tool runs first.

    Returns:
        A fault that raises `TimeoutError`.
    """
    return _create_raising_fault(lambda: TimeoutError("No answer in time (injected)"), landed)


def rate_limited(retry_after: float | None = 1.0) -> Fault:
    """Simulate an HTTP 429 response.

    Args:
        retry_after: The seconds in its Retry-After header, or None for no header.

    Returns:
        A fault that raises an HTTP error.
    """
    return _create_raising_fault(lambda: InjectedHTTPError(429, retry_after))


def server_error(status: int = 503, *, landed: bool = False) -> Fault:
    """Simulate an HTTP 5xx response.

    Args:
        status: The HTTP status.
        landed: Whether the real tool runs first.

    Returns:
        A fault that raises an HTTP error.

    Raises:
        ValueError: `status` is not from 500 to 599.
    """
    if not 500 <= status <= 599:
        raise ValueError(f"status must be from 500 to 599, not {status}")
    return _create_raising_fault(lambda: InjectedHTTPError(status), landed)


def empty_result(value: Any = None) -> Fault:
    """Simulate a tool that returns nothing.

    Args:
        value: The empty result, such as None, `[]`, `{}` or `""`.

    Returns:
        A fault that returns a copy of `value`.
    """
    return Fault(lambda: deepcopy(value))


def connection_lost(*, landed: bool = True) -> Fault:
    """Simulate a connection that is reset before the response arrives.

    Args:
        landed: Whether the real tool runs first.

    Returns:
        A fault that raises `ConnectionResetError`.
    """
    return _create_raising_fault(lambda: ConnectionResetError("The connection was lost (injected)"), landed)
