"""`join`: continuing a run that another thread, hook or service owns."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from opentelemetry.context import set_value

from toolgauge._tracing.context import ContextState, SdkContext, get_context_state
from toolgauge._tracing.generator_scopes import BlockScope
from toolgauge._tracing.propagation import RUN_CONTEXT_KEY, detach_from_run, extract_context, remove_run
from toolgauge._tracing.run import Run, current_run, find_run


def join(source: Run | Mapping[str, Any] | None) -> AbstractContextManager[Run | None, None]:
    """Make an existing run current inside a `with` block. Leaving the block does not end the run.

    Args:
        source: A started `Run`, or the headers (or MCP `_meta`) of an incoming request, as `Run.headers`
            builds them. If the headers have no run id, no run is current in the block, but their trace is
            continued. None is treated as empty headers.

    Returns:
        A context manager whose `as` target is the run that is current in the block, or None.

    Raises:
        RuntimeError: `source` is a `Run` that has not started.
    """
    if isinstance(source, Run):
        return _JoinScope(source.get_started_state())
    headers = source or {}
    # A run that is already current belongs to the code that started the server, not to this request.
    state = get_context_state()
    otel_context = extract_context(headers, remove_run(state[1]))
    remote_run = find_run((None, otel_context))
    if remote_run is not None:
        otel_context = set_value(RUN_CONTEXT_KEY, remote_run, otel_context)
    elif (local_run := find_run(state)) is not None and local_run.root.span is not None:
        otel_context = extract_context(headers, detach_from_run(state, local_run.root.context_state)[1])
    return _JoinScope((SdkContext(remote_run, None, otel_context), otel_context), remote_run)


class _JoinScope(BlockScope):
    """Not built with `contextmanager`, which sets `__traceback__` and so fails on a frozen exception."""

    def __init__(self, state: ContextState, remote_run: Run | None = None) -> None:
        super().__init__(state)
        # This process can't observe the end of a remote run, so it counts as ended outside the block.
        self._remote_run = remote_run

    def __enter__(self) -> Run | None:
        if self._remote_run is not None:
            self._remote_run.set_ended(False)
        super().__enter__()
        return current_run()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._remote_run is not None:
            self._remote_run.set_ended(True)
        super().__exit__(error_type)
