"""Carrying a run and its trace in OpenTelemetry's context, and between services in W3C headers."""

from collections.abc import Mapping
from typing import Any, Final

from opentelemetry import baggage, trace
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context, create_key, set_value
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from toolgauge._tracing.context import ContextState, get_parent_ids
from toolgauge.event import RUN_ID

# The key of the `Run` object, for code that receives only OpenTelemetry's context, such as a thread
# started under OpenTelemetry's threading instrumentation.
RUN_CONTEXT_KEY: Final = create_key("toolgauge-run")


def get_run_id(otel_context: Context) -> object:
    """Return the run id in the baggage of `otel_context`, or None."""
    return baggage.get_baggage(RUN_ID, otel_context) or None


def set_run_id(run_id: str, otel_context: Context) -> Context:
    """Return `otel_context` with `run_id` as baggage, which the application's instrumentation propagates."""
    return baggage.set_baggage(RUN_ID, run_id, otel_context)


def remove_run(otel_context: Context) -> Context:
    """Return `otel_context` without its run id and `Run` object."""
    return set_value(RUN_CONTEXT_KEY, None, baggage.remove_baggage(RUN_ID, otel_context))


def detach_from_run(state: ContextState, run_state: ContextState | None) -> ContextState:
    """Return `state` without the run whose own state is `run_state`, and without that run's trace.

    The trace is removed because the collector assigns all descendants of a run's span to that run.
    """
    otel_context = remove_run(state[1])
    run_span_ids = get_parent_ids(run_state) if run_state else None
    if run_span_ids and trace.get_current_span(otel_context).get_span_context().trace_id == run_span_ids[0]:
        otel_context = trace.set_span_in_context(trace.INVALID_SPAN, otel_context)
    return None, otel_context


def create_non_recording_span(trace_id: int, span_id: int) -> trace.Span:
    """Return a span that only carries ids, for propagators and as the parent of the application's spans."""
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return trace.NonRecordingSpan(trace.SpanContext(trace_id, span_id, is_remote=False, trace_flags=flags))


def build_outgoing_context(state: ContextState) -> Context:
    """Return OpenTelemetry's context with the innermost span of `state` current, for a propagator."""
    otel_context, parent_ids = state[1], get_parent_ids(state)
    if parent_ids and parent_ids[1] != trace.get_current_span(otel_context).get_span_context().span_id:
        return trace.set_span_in_context(create_non_recording_span(*parent_ids), otel_context)
    return otel_context


def build_trace_headers(otel_context: Context) -> dict[str, str]:
    """Return the W3C trace context and baggage headers for `otel_context`."""
    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers, otel_context)
    W3CBaggagePropagator().inject(headers, otel_context)
    return headers


def extract_context(headers: Mapping[str, Any], base_context: Context) -> Context:
    """Return `base_context` with the trace context and baggage of `headers`."""
    carrier = {str(name).lower(): value for name, value in headers.items() if isinstance(value, str)}
    otel_context = TraceContextTextMapPropagator().extract(carrier, base_context)
    local_span = trace.get_current_span(base_context)
    remote_trace_id = trace.get_current_span(otel_context).get_span_context().trace_id
    # If the server's instrumentation has already continued the trace, its span is the closer parent.
    if local_span.is_recording() and local_span.get_span_context().trace_id == remote_trace_id:
        otel_context = base_context
    return W3CBaggagePropagator().extract(carrier, otel_context)


def has_request_ended(otel_context: Context) -> bool:
    """Return whether the current span is the application's span for an incoming request, and has ended."""
    span = trace.get_current_span(otel_context)
    is_request = getattr(span, "kind", None) in (trace.SpanKind.SERVER, trace.SpanKind.CONSUMER)
    return is_request and getattr(span, "end_time", None) is not None
