"""Detecting a `multiprocessing` worker, and setting up the SDK in one that was spawned.

A spawned worker inherits environment variables but no memory, so `setup()` publishes its settings in a
variable, and the worker applies them when it emits its first event.
"""

import os
import sys
from collections.abc import Callable
from typing import Final

WORKER_SETTINGS_VARIABLE: Final = "_TOOLGAUGE_WORKER_SETTINGS"

_setup_callback: Callable[[], None] | None = None


def is_worker_process() -> bool:
    """Return whether `multiprocessing` started this process."""
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


def register_worker_setup(callback: Callable[[], None]) -> None:
    """Register the function that applies the settings in `WORKER_SETTINGS_VARIABLE`."""
    global _setup_callback
    _setup_callback = callback


def set_up_spawned_worker() -> None:
    """Call the registered function, if this is a worker whose parent has called `setup()`."""
    if is_worker_process() and WORKER_SETTINGS_VARIABLE in os.environ and _setup_callback is not None:
        _setup_callback()
