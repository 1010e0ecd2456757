"""A span in progress, and its copy in the application's own tracer provider (the application span)."""

import os
import sys
import time

from opentelemetry import trace
from opentelemetry.context import Context

from toolgauge._core.fork_hooks import call_after_fork
from toolgauge._core.ids import generate_random_bits, generate_trace_id
from toolgauge._core.internal_errors import log_internal_error
from toolgauge._core.span_record import Attributes, SpanRecord
from toolgauge._tracing import dispatch
from toolgauge._tracing.context import ContextState, get_parent_ids
from toolgauge._tracing.dispatch import emit_event
from toolgauge.event import IS_COPY, SCOPE

_current_pid = os.getpid()  # Cached, because `os.getpid` is a system call.
_application_tracer: trace.Tracer | None = None


def _refresh_pid() -> None:
    global _current_pid
    _current_pid = os.getpid()


call_after_fork(_refresh_pid)


def set_tracer_provider(provider: trace.TracerProvider | None) -> None:
    """Create application spans in `provider`. None selects the global provider, once one is set."""
    global _application_tracer
    _application_tracer = None if provider is None else provider.get_tracer(SCOPE)


def _get_application_tracer() -> trace.Tracer | None:
    if _application_tracer is None:
        provider = trace.get_tracer_provider()
        if type(provider) is not trace.ProxyTracerProvider:
            set_tracer_provider(provider)
    return _application_tracer


class Span:
    """A span that starts on construction, and is emitted as an event by `end`."""

    __slots__ = (
        "_owner_pid",
        "_start_counter_ns",
        "application_span",
        "attributes",
        "name",
        "parent_id",
        "span_id",
        "start_ns",
        "trace_id",
    )

    def __init__(
        self,
        name: str,
        attributes: Attributes,
        state: ContextState,
        copy_to_application: bool = True,
        is_root: bool = False,
    ) -> None:
        """Start a child of the innermost span in `state`, or a new trace if there is none.

        With `is_root`, a parent is not looked up in OpenInference either.
        """
        self.name = name
        self.attributes = attributes
        self.application_span: trace.Span | None = None
        self.span_id = generate_random_bits(64) or 1
        parent_ids = get_parent_ids(state)
        if parent_ids is None and not is_root and (parent_span := _find_openinference_span()) is not None:
            state = None, trace.set_span_in_context(parent_span, state[1])
            parent_ids = get_parent_ids(state)
        self.trace_id: int = parent_ids[0] if parent_ids else generate_trace_id()
        self.parent_id: int | None = parent_ids[1] if parent_ids else None
        self._owner_pid = _current_pid
        self.start_ns = time.time_ns()
        self._start_counter_ns = time.perf_counter_ns()
        if copy_to_application and (tracer := _get_application_tracer()):
            try:
                self._start_application_span(tracer, state[1])
            except Exception:
                log_internal_error()

    def _start_application_span(self, tracer: trace.Tracer, otel_context: Context) -> None:
        """Start the application span, and adopt its ids so that both spans have the same ones."""
        span = tracer.start_span(
            self.name, otel_context, attributes=self.attributes, start_time=self.start_ns
        )
        span_context = span.get_span_context()
        parent_span_id = trace.get_current_span(otel_context).get_span_context().span_id
        # An unsampled span still has its own ids, but a no-op tracer returns the parent span.
        if span_context.is_valid and span_context.span_id != parent_span_id:
            self.application_span = span
            self.trace_id, self.span_id = span_context.trace_id, span_context.span_id

    def end(self, error: str | None = None) -> None:
        """Emit the span. `error` is the status message of a failed span, and may be empty."""
        if self._owner_pid != _current_pid:
            return  # A forked child is unwinding its parent's stack.
        start_ns, attributes = self.start_ns, self.attributes
        end_ns = start_ns + time.perf_counter_ns() - self._start_counter_ns
        fields = self.name, self.trace_id, self.span_id, self.parent_id, start_ns, end_ns, error, attributes
        emit_event(tuple.__new__(SpanRecord, fields))  # Skips the named tuple's Python-level constructor.
        if (application_span := self.application_span) is not None:
            application_span.set_attributes(attributes)
            if dispatch.event_sink is not None:
                application_span.set_attribute(IS_COPY, True)
            if error is not None:
                application_span.set_status(trace.StatusCode.ERROR, error)
            application_span.end(end_ns)


def _find_openinference_span() -> trace.Span | None:
    """Return the active span of OpenInference's LangChain instrumentor, which never makes it current."""
    module = sys.modules.get("openinference.instrumentation.langchain")
    try:
        # `get_current_span` prints a warning if the instrumentor is disabled.
        if module is not None and module.LangChainInstrumentor().is_instrumented_by_opentelemetry:
            span: trace.Span | None = module.get_current_span()
            return span
    except Exception:
        log_internal_error()
    return None
