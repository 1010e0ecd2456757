"""Retrying an operation while another process holds the lock on the database file."""

import time
from collections.abc import Callable
from typing import TypeVar

from toolgauge_collector.errors import LockedError
from toolgauge_collector.limits import LOCK_TIMEOUT_SECONDS

T = TypeVar("T")


def retry_while_locked(operation: Callable[[], T], interval_seconds: float) -> T:
    """Call `operation` every `interval_seconds` until it raises no `LockedError`, and return its result.

    Raises:
        LockedError: The file is still locked after `LOCK_TIMEOUT_SECONDS`.
    """
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            return operation()
        except LockedError:
            if time.monotonic() > deadline:
                raise
        time.sleep(interval_seconds)
