"""Resetting state, such as locks and threads, that is invalid in the child process after a fork."""

import os
from collections.abc import Callable
from weakref import WeakSet


def call_after_fork(callback: Callable[[], object]) -> None:
    """Call `callback` in the child process after each fork. Does nothing on a platform without fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)


class ProcessLocal:
    """Base class whose `reset_process_state` is called on construction, and in each forked child."""

    def __init__(self) -> None:
        self.reset_process_state()
        _instances.add(self)

    def reset_process_state(self) -> None:
        """Initialize the state that belongs to the current process."""
        raise NotImplementedError


_instances: WeakSet[ProcessLocal] = WeakSet()


def _reset_instances() -> None:
    for instance in list(_instances):
        instance.reset_process_state()


call_after_fork(_reset_instances)
