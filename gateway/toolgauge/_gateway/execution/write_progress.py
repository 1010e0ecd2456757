"""Tracking whether a running write has already had an effect, so that a later failure keeps its key held."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(slots=True)
class WriteProgress:
    has_effect: bool = False


current_write_progress: ContextVar[WriteProgress | None] = ContextVar("toolgauge-write", default=None)


def mark_effect() -> None:
    """Declare that the running write has had an effect.

    Call it inside a write of several steps, as soon as the first step has taken effect. No later failure
    of that call then releases its idempotency key. Outside a governed write, it does nothing.
    """
    if (progress := current_write_progress.get()) is not None:
        progress.has_effect = True
