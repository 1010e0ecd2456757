"""Ending a run in the child processes that inherited it through a fork.

A process pool that is forked during one run later executes tasks for other runs. Its workers learn that the
inherited run has ended from one byte of shared memory, which the parent process writes.
"""

import mmap
import os
from collections.abc import Callable
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

from toolgauge._tracing.context import ContextState, get_context_state, state_filters
from toolgauge._tracing.propagation import detach_from_run


class InheritableRun(Protocol):
    """The members of `Run` that this module uses."""

    has_ended: bool
    context_state: ContextState | None

    @property
    def root(self) -> "InheritableRun": ...


class _SharedEndFlag(NamedTuple):
    owner_pid: int
    memory: mmap.mmap


_end_flags: WeakKeyDictionary[InheritableRun, _SharedEndFlag] = WeakKeyDictionary()


def publish_end_flag(run: InheritableRun) -> None:
    """Copy `run.has_ended` to the processes that this process forked during `run`."""
    flag = _end_flags.get(run)
    if flag is not None and flag.owner_pid == os.getpid():
        flag.memory[0] = run.has_ended


def register_fork_hooks(find_run: Callable[[ContextState], InheritableRun | None]) -> None:
    """Track the run that is current at each fork. `find_run` returns the run in a state."""

    def create_end_flag() -> None:
        run = find_run(get_context_state())
        if run is not None and run.root not in _end_flags:
            _end_flags[run.root] = _SharedEndFlag(os.getpid(), mmap.mmap(-1, 1))
            publish_end_flag(run.root)

    def remove_ended_run(state: ContextState) -> ContextState:
        run = find_run(state)
        if run is None or (flag := _end_flags.get(run.root)) is None:
            return state
        has_ended_in_parent = flag.memory[0] and flag.owner_pid != os.getpid()
        return detach_from_run(state, run.root.context_state) if has_ended_in_parent else state

    def install_state_filter() -> None:
        if remove_ended_run not in state_filters and find_run(get_context_state()) is not None:
            state_filters.append(remove_ended_run)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=create_end_flag, after_in_child=install_state_filter)
