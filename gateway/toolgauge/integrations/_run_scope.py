"""Context scopes that make a run current inside a framework's hooks, without leaking it to the caller."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from toolgauge._tracing.context import ContextScope, SdkContext, current_sdk_context, get_context_state
from toolgauge._tracing.propagation import build_outgoing_context
from toolgauge._tracing.run import Run, current_run

# Arguments for `toolgauge.run`, or a function that takes the framework's context and returns them.
RunOptions = Mapping[str, Any] | Callable[[Any], Mapping[str, Any]] | None


def create_layer_scope(layer: str) -> ContextScope:
    """Return a scope in which a new call has `layer`, the adapter's name, as its `toolgauge.layer`."""
    sdk_context, otel_context = get_context_state()
    if sdk_context is None:
        return ContextScope((SdkContext(None, None, otel_context, layer), otel_context))
    return ContextScope((replace(sdk_context, layer=layer), otel_context))


def create_propagation_scope() -> ContextScope:
    """Return a scope in which a library that propagates OpenTelemetry's context sends the current call."""
    return ContextScope((current_sdk_context.get(), build_outgoing_context(get_context_state())))


def _resolve_run_options(run_options: RunOptions, framework_context: object) -> Mapping[str, Any]:
    return run_options(framework_context) if callable(run_options) else run_options or {}


def start_run(
    run_options: RunOptions, framework_context: object, *, name: str | None, run_id: str | None
) -> tuple[Run, ContextScope]:
    """Start a run that is current only inside the returned scope. `run_options` overrides the name and id."""
    arguments = {
        "name": name or "agent",
        "id": run_id,
        **_resolve_run_options(run_options, framework_context),
    }
    run = Run(**arguments).start(activate=False)
    return run, run.create_scope()


@contextmanager
def enter_request_scope(run_options: RunOptions, framework_context: object) -> Iterator[None]:
    """Apply the scopes, tenant and labels in `run_options` to a server request, without recording a run."""
    if run_options is None:
        with ContextScope(get_context_state()):
            yield
    elif current_run() is not None:
        with start_run(run_options, framework_context, name=None, run_id=None)[1]:
            yield
    else:
        anonymous_run = Run(**_resolve_run_options(run_options, framework_context)).start_anonymous()
        try:
            with anonymous_run.create_scope():
                yield
        finally:
            anonymous_run.set_ended(True)  # So that a background worker's later run does not nest in it.
