"""Record each invocation of a LangGraph graph as a run, and continue that run on a resume."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, Final
from uuid import UUID

from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._config import ensure_config
from langgraph.callbacks import GraphCallbackHandler
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

from toolgauge._core.classification.failure import Classifier
from toolgauge._tracing.context import ContextScope
from toolgauge._tracing.run import Run, current_run
from toolgauge._tracing.tool_call import CallRecorder
from toolgauge.integrations._adapter import Adapter, AdapterBinding
from toolgauge.integrations._langchain_tools import (
    classify_input_error,
    consume_start_marker,
    extract_message_value,
)
from toolgauge.integrations._run_scope import RunOptions, start_run
from toolgauge.integrations._run_streams import aiterate_in_run, iterate_in_run
from toolgauge.integrations._tool_resolver import ToolSpec

# LangGraph copies a run's metadata into its checkpoints, so a resume in any process can read this key.
_RUN_ID_METADATA_KEY: Final = "toolgauge_run_id"


def add_run_tracking(graph: Any, adapter: Adapter, run_options: RunOptions) -> Any:
    """Return a copy of `graph` that records runs. It uses a subclass, which survives `with_config`."""
    base = type(graph).__bases__[-1] if isinstance(graph, _RunTrackingMixin) else type(graph)
    members = {"_toolgauge_binding": AdapterBinding(adapter, run_options)}
    return type(base.__name__, (_RunTrackingMixin, base), members)(**vars(graph))


class _RunTrackingMixin:
    """Overrides `stream` and `astream`, which `invoke`, `batch` and the event streams all call."""

    _toolgauge_binding: AdapterBinding
    checkpointer: Any
    config: Any
    name: str

    def stream(self, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        resume_config = self._get_resume_config(input, config)
        checkpoint = resume_config and self.checkpointer.get_tuple(resume_config)
        run, scope, config = self._start_run(config, checkpoint)
        yield from iterate_in_run(run, scope, super().stream(input, config, **options))  # type: ignore[misc]

    async def astream(self, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        resume_config = self._get_resume_config(input, config)
        checkpoint = resume_config and await self.checkpointer.aget_tuple(resume_config)
        run, scope, config = self._start_run(config, checkpoint)
        stream = aiterate_in_run(run, scope, super().astream(input, config, **options))  # type: ignore[misc]
        try:
            async for item in stream:
                yield item
        finally:
            await stream.aclose()

    def _get_resume_config(self, input: Any, config: Any) -> Any:
        """Return the effective config if this invocation resumes a checkpointed thread, or else None."""
        is_resume = input is None or isinstance(input, Command)
        if is_resume and isinstance(self.checkpointer, BaseCheckpointSaver):
            effective_config = ensure_config(self.config, config)
            return effective_config if "thread_id" in effective_config["configurable"] else None
        return None

    def _start_run(self, config: Any, checkpoint: Any) -> tuple[Run, ContextScope, Any]:
        """Return the run, its scope and the config for the graph."""
        adapter, run_options = self._toolgauge_binding
        effective_config = ensure_config(self.config, config)
        resumed_run_id = checkpoint.metadata.get(_RUN_ID_METADATA_KEY) if checkpoint else None
        is_outermost = not _has_run_callback_handler(effective_config.get("callbacks"))
        run, scope = start_run(run_options, effective_config, name=self.name, run_id=resumed_run_id)
        if is_outermost:
            handler = _RunCallbackHandler(adapter, run)
            config = _extend_config(config, {_RUN_ID_METADATA_KEY: run.id}, handler)
        return run, scope, config


def _extend_config(config: Any, metadata: dict[str, str], handler: Any) -> Any:
    """Add `metadata` and `handler`. Copy the inherited ones too, since a config's values replace them."""
    config, inherited_config = config or {}, var_child_runnable_config.get() or {}
    callbacks = config.get("callbacks") or inherited_config.get("callbacks") or []
    if isinstance(callbacks, list):
        callbacks = [*callbacks, handler]
    else:
        callbacks = callbacks.copy()
        callbacks.add_handler(handler)
    metadata = {**(config.get("metadata") or inherited_config.get("metadata") or {}), **metadata}
    return {**config, "callbacks": callbacks, "metadata": metadata}


def _has_run_callback_handler(callbacks: Any) -> bool:
    """`callbacks` is a list of handlers, a callback manager or None."""
    handlers = getattr(callbacks, "handlers", callbacks) or ()
    return any(isinstance(handler, _RunCallbackHandler) for handler in handlers)


class _RunCallbackHandler(GraphCallbackHandler):
    """Records interrupts, the model's name, and calls of tools that are not instrumented."""

    run_inline = True
    raise_error = True
    ignore_chain = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self, adapter: Adapter, run: Run) -> None:
        self._adapter, self._run = adapter, run
        # The key is LangChain's `run_id`, which identifies one tool call.
        self._open_calls: dict[UUID, tuple[CallRecorder, Classifier | None]] = {}

    def on_interrupt(self, event: Any) -> None:
        self._run.pause()

    def on_chat_model_start(self, serialized: Any, messages: Any, **details: Any) -> None:
        (current_run() or self._run).set_default_model((details.get("metadata") or {}).get("ls_model_name"))

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **details: Any) -> None:
        if consume_start_marker():
            return
        name = serialized["name"]
        if self._adapter.resolver.requires_governance(name):
            raise RuntimeError(
                f"{name} was called outside a ToolNode, where the gateway cannot govern it. "
                "Make the node call the copy that instrument([tool], gateway) returns."
            )
        tool = self._adapter.resolver.resolve_tool(ToolSpec(name))
        arguments = details.get("inputs") or input_str
        recorder = self._adapter.start_recording(tool, arguments, details.get("tool_call_id"))
        self._open_calls[run_id] = recorder, tool.options.get("classify")

    def on_tool_end(self, output: Any, *, run_id: UUID, **details: Any) -> None:
        recorder, classifier = self._open_calls.pop(run_id, (None, None))
        if recorder is not None:
            recorder.finish_with_result(extract_message_value(output), classifier)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        recorder, _ = self._open_calls.pop(run_id, (None, None))
        if recorder is None:
            return
        if failure := classify_input_error(error):
            recorder.finish_with_failure(failure)
        else:
            recorder.finish_with_exception(error)
