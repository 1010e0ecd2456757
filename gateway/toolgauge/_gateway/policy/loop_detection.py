"""Stopping a run that repeats the same call or exceeds its step limit."""

import itertools
from collections import deque
from typing import Final

from toolgauge._core.digests.hashing import compute_digest
from toolgauge._gateway.result import CallRejectedError, Result

_STOP_ADVICE: Final = "Stop repeating it; answer with what you have, or tell the user."
# The history covers a cycle of this many calls. A longer one would also flag an occasional lookup.
_MAX_CYCLE_LENGTH: Final = 4


class LoopDetector:
    """Tracks the calls of one run through one gateway. A limit of None disables its check."""

    __slots__ = ("_max_repeats", "_max_steps", "_recent_calls", "step_numbers")

    def __init__(self, max_steps: int | None, max_repeats: int | None) -> None:
        self.step_numbers = itertools.count(1)  # `next` on it is atomic, so threads need no lock.
        self._max_steps, self._max_repeats = max_steps, max_repeats
        self._recent_calls: deque[str] = deque(maxlen=_MAX_CYCLE_LENGTH * (max_repeats or 0))

    def check_step_limit(self, step_number: int) -> None:
        """Raise `CallRejectedError` if `step_number` exceeds the limit."""
        if self._max_steps is not None and step_number > self._max_steps:
            message = f"This task has used its {self._max_steps} tool calls."
            advice = "Call no more tools; tell the user what is done and what is not."
            raise CallRejectedError("step_limit", message, advice, should_stop=True)

    def check_repeat_limit(self, tool_name: str, call_identity: str) -> None:
        """Record a call that is about to run, or raise `CallRejectedError` if it exceeds the limit."""
        if not self._try_record_call(tool_name, call_identity):
            message = f"{tool_name} has already been called {self._max_repeats} times with these arguments."
            raise CallRejectedError("loop_detected", message, _STOP_ADVICE, should_stop=True)

    def record_skipped_call(self, result: Result, arguments: object) -> None:
        """Record a call that ran no tool, such as a replay. In a loop, set `should_stop` on `result`."""
        if result.should_stop:
            return
        if not self._try_record_call(result.tool, f"{compute_digest(arguments)} {result.idempotency_key}"):
            result.should_stop, result.hint = True, f"{result.hint} {_STOP_ADVICE}"

    def _try_record_call(self, tool_name: str, call_identity: str) -> bool:
        """Add the call to the history, or return False if it has reached the repeat limit."""
        if self._max_repeats is None:
            return True
        entry = f"{call_identity} {tool_name}"
        if self._recent_calls.count(entry) >= self._max_repeats:
            return False
        self._recent_calls.append(entry)
        return True

    def reset_history(self) -> None:
        """Forget the recorded calls. After a write, a repeated read may return something new."""
        self._recent_calls.clear()
