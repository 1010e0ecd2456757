"""Keeping a run that a generator opens current during that generator's steps, and only then.

A generator has no context of its own. Starlette runs each step in a fresh copy of the request's context,
so a variable set in one step is lost in the next, and a plain thread pool would pass it on to the next
request on that thread. An async generator likewise leaks it to its consumer, and loses it when each step
is a task. A run's state is therefore stored per generator frame, and swapped in and out.

`sys.monitoring` reports each resume and yield of these generators. Where it cannot (all events before
Python 3.12, `throw` and `close` before 3.15), the call stack is searched when the state is next read.
"""

import sys
from contextlib import suppress
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from functools import cache
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from types import CodeType, FrameType
from typing import Any, Final

from toolgauge._tracing.context import (
    ContextScope,
    ContextState,
    current_sdk_context,
    get_context_state,
    get_raw_state,
    state_filters,
    swap_context_state,
)

_ENTER_FUNCTION_NAMES: Final = frozenset({"__enter__", "enter_context", "__aenter__", "enter_async_context"})
_FIXTURE_MODULE_PREFIXES: Final = ("_pytest.", "pytest_asyncio.", "anyio.")
# The ids that CPython does not reserve for debuggers, coverage tools, profilers and optimizers.
_UNRESERVED_TOOL_IDS: Final = (4, 3)
_monitoring: Any = getattr(sys, "monitoring", None)


@dataclass(eq=False)
class GeneratorScope:
    """The runs that one generator has open."""

    frame: FrameType
    state: ContextState
    # For each open block, innermost last: the run or `join` that owns it, and the state inside it.
    blocks: dict[object, ContextState] = field(default_factory=dict)
    # An async generator is suspended at an `await`. Its step continues, so its state stays current.
    is_awaiting: bool = False


@dataclass(eq=False)
class _Activation:
    """A scope that is active in one context, and the consumer's state that it replaced there."""

    scope: GeneratorScope
    consumer_state: ContextState
    token: "Token[_Activation | None]" = field(init=False)


_scopes: dict[FrameType, GeneratorScope] = {}
_current_activation: ContextVar[_Activation | None] = ContextVar("toolgauge-generator", default=None)


class BlockScope(ContextScope):
    """A scope for a user's `with` block, which may contain a `yield`. Each entry starts from `state`."""

    def __init__(self, state: ContextState) -> None:
        super().__init__(state)
        self._entry_state = state
        self._generator_scope: GeneratorScope | None = None

    def __enter__(self) -> object:
        get_context_state()  # Activates the state of an enclosing generator, so that `__exit__` restores it.
        self._state = self._entry_state
        super().__enter__()
        self._generator_scope = open_block(self, sys._getframe(1), self._state)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._generator_scope is not None:
            get_context_state()  # Activates the generator's state, if this step has not read it yet.
        super().__exit__(error_type)
        if self._generator_scope is not None:
            close_block(self, self._generator_scope)

    def _should_restore_on_close(self) -> bool:
        return current_sdk_context.get() is self._entry_state[0]


def open_block(owner: object, caller_frame: FrameType, outer_state: ContextState) -> GeneratorScope | None:
    """If `caller_frame` is a generator, bind the current state to it until `close_block`."""
    frame = _find_generator_frame(caller_frame)
    if frame is None:
        return None
    state = get_raw_state()
    if (scope := _scopes.get(frame)) is None:
        scope = _scopes[frame] = GeneratorScope(frame, state)
        _record_activation(scope, outer_state)
        if not _monitor_code(frame.f_code) and _synchronize_with_stack not in state_filters:
            state_filters.insert(0, _synchronize_with_stack)
    scope.state = scope.blocks[owner] = state
    return scope


def close_block(owner: object, scope: GeneratorScope) -> None:
    """Unbind the block of `owner`. After the last block, restore the state of the current consumer."""
    scope.blocks.pop(owner, None)
    if scope.blocks:
        scope.state = next(reversed(scope.blocks.values()))
        return
    _scopes.pop(scope.frame, None)
    if (activation := _current_activation.get()) is not None and activation.scope is scope:
        _deactivate_scope(activation)


def _find_generator_frame(caller_frame: FrameType) -> FrameType | None:
    """Return the generator whose `with` statement `caller_frame` executes, through any context managers."""
    frame: FrameType | None = caller_frame
    while frame is not None:
        if frame.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR):
            # A context manager or a pytest fixture yields so that its consumer executes inside the run.
            consumer = frame.f_back
            if consumer is not None and consumer.f_globals.get("__name__", "").startswith(
                _FIXTURE_MODULE_PREFIXES
            ):
                return None
            if consumer is None or consumer.f_code.co_name not in _ENTER_FUNCTION_NAMES:
                return frame
        elif frame.f_code.co_name not in _ENTER_FUNCTION_NAMES:
            return None
        frame = frame.f_back
    return None


def _record_activation(scope: GeneratorScope, consumer_state: ContextState) -> None:
    activation = _Activation(scope, consumer_state)
    activation.token = _current_activation.set(activation)


def _activate_scope(scope: GeneratorScope) -> None:
    activation = _current_activation.get()
    if activation is None or activation.scope is not scope:
        _record_activation(scope, swap_context_state(scope.state))


def _deactivate_scope(activation: _Activation) -> bool:
    """Restore the consumer's state. Return False in a copied context, as in a task that a step started."""
    try:
        _current_activation.reset(activation.token)
    except (ValueError, RuntimeError):
        return False
    swap_context_state(activation.consumer_state)
    return True


def _handle_resume(*_: object) -> None:
    if (scope := _scopes.get(sys._getframe(1))) is not None:
        if not scope.is_awaiting:
            _activate_scope(scope)
        scope.is_awaiting = False


def _handle_yield(code: CodeType, _offset: int, value: object) -> None:
    if (scope := _scopes.get(sys._getframe(1))) is None:
        return
    # The event also reports each `await` that suspends. CPython wraps only the value of a `yield`.
    is_async = bool(code.co_flags & CO_ASYNC_GENERATOR)
    scope.is_awaiting = is_async and type(value).__name__ != "async_generator_wrapped_value"
    activation = _current_activation.get()
    if not scope.is_awaiting and activation is not None and activation.scope is scope:
        activation.scope.state = get_raw_state()
        _deactivate_scope(activation)


@cache
def _acquire_tool_id() -> int | None:
    for tool_id in _UNRESERVED_TOOL_IDS if _monitoring else ():
        with suppress(ValueError):  # Another tool has the id.
            _monitoring.use_tool_id(tool_id, "toolgauge")
            events = _monitoring.events
            _monitoring.register_callback(tool_id, events.PY_RESUME, _handle_resume)
            _monitoring.register_callback(tool_id, events.PY_THROW, _handle_resume)
            _monitoring.register_callback(tool_id, events.PY_YIELD, _handle_yield)
            return tool_id
    return None


def _monitor_code(code: CodeType) -> bool:
    """Enable the events for `code` alone. Return whether they cover every way to resume it."""
    if (tool_id := _acquire_tool_id()) is None:
        return False
    events = _monitoring.events
    for throw_event in (events.PY_THROW, 0):
        with suppress(ValueError):
            _monitoring.set_local_events(tool_id, code, events.PY_RESUME | events.PY_YIELD | throw_event)
            return bool(throw_event)
    return False


def _synchronize_with_stack(state: ContextState) -> ContextState:
    """Apply the yields and resumes that `sys.monitoring` did not report, and return the resulting state."""
    activation = _current_activation.get()
    if activation is None and not _scopes:
        return state
    running_scopes = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if (scope := _scopes.get(frame)) is not None:
            running_scopes.append(scope)
        frame = frame.f_back
    while activation is not None and activation.scope not in running_scopes:
        # If OpenTelemetry's context has changed, the consumer has a span open, which must stay current.
        if get_raw_state()[1] is not activation.scope.state[1] or not _deactivate_scope(activation):
            break
        activation = _current_activation.get()
    if running_scopes:
        _activate_scope(running_scopes[0])
    return get_raw_state()
