"""`Run`, which records one task of an agent, and the lookup of the current run."""

import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from inspect import iscoroutinefunction
from types import FrameType, TracebackType
from typing import Any, Final, ParamSpec, Self, TypeVar, cast

from opentelemetry import trace
from opentelemetry.context import Context, set_value

from toolgauge import event
from toolgauge._core.classification.exceptions import classify_exception
from toolgauge._core.ids import generate_trace_id
from toolgauge._core.internal_errors import log_internal_error
from toolgauge._core.span_record import Attributes
from toolgauge._core.truncation import to_bounded_text
from toolgauge._tracing.context import (
    ContextScope,
    ContextState,
    SdkContext,
    current_sdk_context,
    get_context_state,
    swap_context_state,
)
from toolgauge._tracing.event_redaction import redact_event_error, redact_event_key
from toolgauge._tracing.fork_support import publish_end_flag, register_fork_hooks
from toolgauge._tracing.generator_scopes import BlockScope, GeneratorScope, close_block, open_block
from toolgauge._tracing.propagation import (
    RUN_CONTEXT_KEY,
    build_outgoing_context,
    build_trace_headers,
    create_non_recording_span,
    detach_from_run,
    extract_context,
    get_run_id,
    has_request_ended,
    set_run_id,
)
from toolgauge._tracing.span import Span

P = ParamSpec("P")
R = TypeVar("R")

_MODEL_ATTRIBUTE: Final = event.CALL_ATTRIBUTES["model"]


class Run:
    """One task of an agent. The tool calls made while it is current belong to it.

    `toolgauge.run` is another name for this class. Use it in a `with` or `async with` statement, or call
    `start()` and `end()` from a framework's hooks. It succeeds unless an exception leaves the block or
    `fail()` is called.

    A run that starts inside another is nested: it takes the outer run's `id`, and its outcome is not
    recorded. It can add labels, a model and injected values, and narrow the scopes. If the outer run has
    already ended, as in a background worker that outlives it, the new run is independent.

    Args:
        name: The agent's name. The run's span is called `invoke_agent <name>`.
        id: The run's id, converted to text. Defaults to a random id. Reusing an id resumes that run.
        task_id: The evaluation case that the run attempts.
        labels: Dimensions for reports, which the run's calls inherit. None values are omitted.
        model: The model's name, which the run's calls inherit.
        scopes: The permissions that governed tools check. They are not sent to the collector.
        tenant: Injected as `tenant` into governed tools, and sent as a label.
        user: Injected as `user` into governed tools. It is not sent.
        inject: Further values to inject, by parameter name. They are not sent.

    Attributes:
        id: The run's id.
        outcome: "success" or "failure". None while the run is in progress, and after a pause.
        scopes: The granted scopes. None means that no run has granted any; an empty set also prevents
            a nested run from granting its own.
        injected: The values to inject into governed tools.
    """

    def __init__(
        self,
        name: str = "agent",
        *,
        id: object = None,
        task_id: object = None,
        labels: Mapping[str, object] | None = None,
        model: str | None = None,
        scopes: Iterable[str] | None = None,
        tenant: object = None,
        user: object = None,
        inject: Mapping[str, object] | None = None,
    ) -> None:
        self.name = name
        self.id = f"{generate_trace_id():032x}" if id is None or id == "" else to_bounded_text(id)
        self.outcome: event.Outcome | None = None
        self.scopes = None if scopes is None else frozenset([scopes] if isinstance(scopes, str) else scopes)
        identity = {key: value for key, value in (("tenant", tenant), ("user", user)) if value is not None}
        self.injected: dict[str, object] = {**(inject or {}), **identity}
        labels = dict(labels or {})
        if (tenant := self.injected.get("tenant", labels.get("tenant"))) is not None:
            self.injected["tenant"] = labels["tenant"] = tenant

        # The remaining attributes are internal to toolgauge.
        attribute_values: dict[str, object] = {
            f"{event.LABEL_PREFIX}{key}": redact_event_key(value)
            for key, value in labels.items()
            if value is not None
        }
        attribute_values |= {event.TASK_ID: task_id, _MODEL_ATTRIBUTE: model, event.RUN_ID: self.id}
        # Each call's span repeats these, because the run's own span is lost if the process is killed.
        self.attributes: Attributes = {
            key: to_bounded_text(value) for key, value in attribute_values.items() if value is not None
        }
        # Storage for per-run data, such as step counts. Nested runs share it; other processes don't.
        self.state: dict[object, Any] = {}
        self.root = self  # The outermost run, if this one is nested.
        self.span: Span | None = None  # None in a nested run, and in a run that another process owns.
        self.context_state: ContextState | None = None  # The state inside the run. None until it starts.
        self.has_ended = False
        self.is_paused = False

        self._outer_state: ContextState | None = None
        self._generator_scope: GeneratorScope | None = None
        self._failure_reason = ""

    def start(self, *, activate: bool = True) -> Self:
        """Start the run.

        Args:
            activate: Whether to make the run current until `end()`. If false, it is current only inside
                `toolgauge.join(run)`.

        Returns:
            This run.

        Raises:
            RuntimeError: The run has already started.
        """
        return self._start(sys._getframe(1), activate)

    def _start(self, caller_frame: FrameType, activate: bool = True) -> Self:
        if self.context_state is not None:
            raise RuntimeError(f"{self!r} has already started. To resume it, use toolgauge.run(id=...).")
        state = get_context_state()
        outer_run = find_run(state)
        if outer_run is None:
            self.context_state = self._start_span(state, is_root=False)
        elif outer_run.root.has_ended:
            detached_state = detach_from_run(state, outer_run.root.context_state)
            self.context_state = self._start_span(detached_state, is_root=True)
        else:
            self.context_state = self._start_nested(state, outer_run)
        if activate:
            self._outer_state = swap_context_state(self.context_state)
            self._generator_scope = open_block(self, caller_frame, self._outer_state)
        return self

    def _start_span(self, state: ContextState, *, is_root: bool) -> ContextState:
        """Start the run's span as a child in `state`, and return the state inside the run."""
        name = to_bounded_text(self.name)
        attributes = self.attributes | {event.OPERATION: event.INVOKE_AGENT, "gen_ai.agent.name": name}
        span = self.span = Span(f"{event.INVOKE_AGENT} {name}", attributes, state, is_root=is_root)
        otel_span = span.application_span or create_non_recording_span(span.trace_id, span.span_id)
        otel_context = set_run_id(self.id, trace.set_span_in_context(otel_span, state[1]))
        otel_context = set_value(RUN_CONTEXT_KEY, self, otel_context)
        return SdkContext(self, span, otel_context), otel_context

    def _start_nested(self, state: ContextState, outer_run: "Run") -> ContextState:
        """Inherit from `outer_run`, and return the state inside this run."""
        self.id, self.state, self.root = outer_run.id, outer_run.state, outer_run.root
        self.attributes = outer_run.attributes | self.attributes | {event.RUN_ID: outer_run.id}
        self.injected = outer_run.injected | self.injected
        if outer_run.scopes is not None:
            self.scopes = outer_run.scopes if self.scopes is None else self.scopes & outer_run.scopes
        sdk_context, otel_context = state
        if sdk_context is None:
            return SdkContext(self, None, otel_context), otel_context
        return replace(sdk_context, run=self), otel_context

    def fail(self, reason: object = None) -> None:
        """Set the outcome to "failure". The run continues until it is ended.

        Args:
            reason: Sent as the span's error message, after redaction and truncation.
        """
        self.outcome = "failure"
        self._failure_reason = "" if reason is None else str(reason)

    def pause(self) -> None:
        """Make the run end with no outcome, as when it waits for an approval. `run(id=...)` resumes it."""
        self.is_paused = True

    def end(self, error: BaseException | None = None) -> None:
        """End the run and emit its span. Does nothing if it has not started or has ended. Never raises.

        Args:
            error: The exception that ended the task. It fails the run, unless it is a framework's
                interrupt, which pauses the run.
        """
        if self.has_ended or self.context_state is None:
            return
        self.set_ended(True)
        try:
            self._restore_outer_state()
            self._resolve_outcome(error)
            if self.span is None:
                self.root.is_paused = self.is_paused
                return
            if self.outcome is not None:
                self.span.attributes[event.RUN_OUTCOME] = self.outcome
            reason = self._failure_reason and redact_event_error(self._failure_reason, self.span.trace_id)
            self.span.end(reason if self.outcome == "failure" else None)
        except Exception:
            log_internal_error()

    def _restore_outer_state(self) -> None:
        if self._generator_scope is not None:
            get_context_state()  # Activates the generator's state, if this step has not read it yet.
        sdk_context = current_sdk_context.get()
        if self._outer_state is not None and sdk_context is not None and sdk_context.run is self:
            swap_context_state(self._outer_state)
        if self._generator_scope is not None:
            close_block(self, self._generator_scope)
        self._outer_state = self._generator_scope = None

    def _resolve_outcome(self, error: BaseException | None) -> None:
        if isinstance(error, GeneratorExit):
            return  # The consumer closed the agent's stream, so the outcome is unknown.
        failure = None if error is None else classify_exception(error)
        if failure is not None and failure.status == "interrupted":
            self.pause()
        elif failure is not None:
            self.outcome, self._failure_reason = "failure", self._failure_reason or failure.message
            if self.span is not None and failure.code is not None:
                self.span.attributes[event.CALL_ATTRIBUTES["error_code"]] = failure.code
        if self.outcome is None and not self.is_paused:
            self.outcome = "success"

    def bind(self, function: Callable[P, R]) -> Callable[P, R]:
        """Wrap a function so that it executes in this run, in any thread or process.

        Args:
            function: A function or coroutine function.

        Returns:
            A callable with the same parameters. It can be pickled if `function` and the injected values
            can. Calling it raises RuntimeError if the run has not started.
        """
        invoke: Any = _await_in_run if iscoroutinefunction(function) else _call_in_run
        return cast("Callable[P, R]", partial(invoke, self, function))

    def headers(self) -> dict[str, str]:
        """Build the headers with which another service can `join` this run.

        Returns:
            W3C trace context and baggage, for HTTP headers or MCP's `_meta`. They contain the run's id,
            and never its scopes or injected values.
        """
        state = get_context_state()
        if (active_run := find_run(state)) is None or active_run.id != self.id:
            state = self.context_state or (None, Context())
        return build_trace_headers(set_run_id(self.id, build_outgoing_context(state)))

    def __enter__(self) -> Self:
        return self._start(sys._getframe(1))

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.end(error)

    async def __aenter__(self) -> Self:
        return self.start()

    async def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.end(error)

    def __reduce__(self) -> tuple[Callable[..., "Run"], tuple[object, ...]]:
        fields = self.id, self.headers(), self.attributes, self.scopes, self.injected, self.root.has_ended
        return _unpickle_run, fields

    def __repr__(self) -> str:
        return f"Run({self.name!r}, id={self.id!r})"

    # The methods below are for toolgauge's adapters and other modules, and are not part of the public API.

    def set_default_model(self, model: object) -> None:
        """Internal. Set the run's model to `model`, unless it has one or `model` is empty."""
        if model and _MODEL_ATTRIBUTE not in self.attributes:
            self.attributes[_MODEL_ATTRIBUTE] = to_bounded_text(model)
            if (span := self.root.span) is not None:
                span.attributes.setdefault(_MODEL_ATTRIBUTE, self.attributes[_MODEL_ATTRIBUTE])

    def start_anonymous(self) -> Self:
        """Internal. Start with no id and no span, to give a server request scopes, labels and injections.

        The calls inside `create_scope()` then belong to no run. Finish with `set_ended(True)`.
        """
        self.id = ""
        del self.attributes[event.RUN_ID]
        self.context_state = _create_spanless_state(self, get_context_state()[1])
        return self

    def get_started_state(self) -> ContextState:
        """Internal. Return the state inside the run. Raises RuntimeError if the run has not started."""
        if self.context_state is None:
            raise RuntimeError(f"{self!r} has not started. Call start() first.")
        return self.context_state

    def create_scope(self) -> ContextScope:
        """Internal. Return a reusable context manager inside which this started run is current."""
        return ContextScope(self.get_started_state())

    def set_ended(self, has_ended: bool) -> None:
        """Internal. Set `has_ended` without emitting a span. No new run is nested in a run that has ended."""
        self.has_ended = has_ended
        publish_end_flag(self)


run = Run


def current_run() -> Run | None:
    """Get the current run.

    Returns:
        The run to which a tool call made now would belong, or None outside any run.
    """
    return find_run(get_context_state())


def find_run(state: ContextState) -> Run | None:
    """Return the run in `state`. For a run id that is only in the baggage, create a proxy `Run`."""
    sdk_context, otel_context = state
    if sdk_context is not None and sdk_context.run is not None:
        local_run: Run = sdk_context.run
        if sdk_context.otel_context is otel_context or get_run_id(otel_context) in (None, local_run.id):
            return local_run
    run_id = get_run_id(otel_context) if otel_context else None
    if run_id is None:
        return None
    if isinstance(context_run := otel_context.get(RUN_CONTEXT_KEY), Run) and context_run.id == run_id:
        return context_run
    remote_run = Run(id=run_id)
    remote_run.context_state = _create_spanless_state(remote_run, otel_context)
    remote_run.has_ended = has_request_ended(otel_context)
    return remote_run


def _create_spanless_state(run: Run, otel_context: Context) -> ContextState:
    return SdkContext(run, None, otel_context), otel_context


def _unpickle_run(
    run_id: str,
    headers: dict[str, str],
    attributes: Attributes,
    scopes: frozenset[str] | None,
    injected: dict[str, object],
    has_ended: bool,
) -> Run:
    run = Run(id=run_id, scopes=scopes, inject=injected)
    run.attributes, run.has_ended = attributes, has_ended
    run.context_state = _create_spanless_state(run, extract_context(headers, Context()))
    return run


def _call_in_run(run: Run, function: Callable[..., R], /, *args: object, **kwargs: object) -> R:
    with BlockScope(run.get_started_state()):
        return function(*args, **kwargs)


async def _await_in_run(
    run: Run, function: Callable[..., Awaitable[R]], /, *args: object, **kwargs: object
) -> R:
    with BlockScope(run.get_started_state()):
        return await function(*args, **kwargs)


register_fork_hooks(find_run)
