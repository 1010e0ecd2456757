"""The context state: the current run and span, together with OpenTelemetry's context.

The SDK keeps its own context variable, because entering an OpenTelemetry context for every tool call is
expensive. The two are always read and replaced as a pair, a `ContextState`.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from opentelemetry import trace
from opentelemetry.context import Context, attach, get_current


class SpanIds(Protocol):
    trace_id: int
    span_id: int


@dataclass(slots=True, eq=False)
class SdkContext:
    """The SDK's half of the context state. It is never modified after construction."""

    run: Any  # A `Run` or None. That class depends on this module.
    span: SpanIds | None
    # OpenTelemetry's context at construction. While it is still current, `span` is the innermost span.
    otel_context: Context
    # The name of the adapter that is about to record a call in this context.
    layer: str | None = None


ContextState = tuple[SdkContext | None, Context]

current_sdk_context: ContextVar[SdkContext | None] = ContextVar("toolgauge", default=None)
# Functions that correct a stale state, in a generator or a forked process. Usually the list is empty.
state_filters: list[Callable[[ContextState], ContextState]] = []


def get_context_state() -> ContextState:
    """Return the current state, after `state_filters`."""
    state = current_sdk_context.get(), get_current()
    if state_filters:
        for state_filter in state_filters:
            state = state_filter(state)
    return state


def get_raw_state() -> ContextState:
    """Return the context variables' values, without applying `state_filters`."""
    return current_sdk_context.get(), get_current()


def swap_context_state(state: ContextState) -> ContextState:
    """Make `state` current, and return the previous state.

    Callers restore the previous state with a second swap. `ContextVar.reset` would raise when a hook or
    a generator ends in a different `contextvars.Context` from the one in which it started.
    """
    previous_state = current_sdk_context.get(), get_current()
    current_sdk_context.set(state[0])
    if state[1] is not previous_state[1]:
        attach(state[1])
    return previous_state


class ContextScope:
    """A context manager that makes a state current. Each re-entry resumes from the state at the last exit.

    It is reusable, but by one thread at a time.
    """

    __slots__ = ("_state",)

    def __init__(self, state: ContextState) -> None:
        # The state that is not current: the scope's own outside the block, and the caller's inside it.
        self._state = state

    def __enter__(self) -> object:
        self._state = swap_context_state(self._state)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not GeneratorExit or self._should_restore_on_close():
            self._state = swap_context_state(self._state)

    def _should_restore_on_close(self) -> bool:
        """Return whether to restore the caller's state when GeneratorExit leaves the block.

        The garbage collector closes an abandoned coroutine in an arbitrary context, whose state must not be
        overwritten. A subclass that can recognize its own state returns True when that state is current.
        """
        return False


def get_parent_ids(state: ContextState) -> tuple[int, int] | None:
    """Return the trace id and span id of the innermost span in `state`, the SDK's or the application's."""
    sdk_context, otel_context = state
    if sdk_context is not None and (sdk_span := sdk_context.span) is not None:
        if sdk_context.otel_context is otel_context or (
            trace.get_current_span(otel_context) is trace.get_current_span(sdk_context.otel_context)
        ):
            return sdk_span.trace_id, sdk_span.span_id
    elif not otel_context:
        return None
    span_context = trace.get_current_span(otel_context).get_span_context()
    return (span_context.trace_id, span_context.span_id) if span_context.is_valid else None
