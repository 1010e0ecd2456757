"""Record each call of the OpenAI Agents SDK's runner as a run, and continue that run on a resume."""

import asyncio
from dataclasses import replace
from typing import Any, Final

from agents import ModelBehaviorError, RunConfig, RunState
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner

from toolgauge import event
from toolgauge.integrations._adapter import AdapterBinding
from toolgauge.integrations._bounded_dict import BoundedDict
from toolgauge.integrations._invocation import generate_invocation_id
from toolgauge.integrations._openai_agents_tools import original_run_id
from toolgauge.integrations._run_scope import start_run

# The class attribute of an instrumented agent that holds its `AdapterBinding`.
BINDING_ATTRIBUTE: Final = "_toolgauge_binding"

# The calls at which a run paused -> its id. It serves a resume in this process when there is no trace.
_paused_run_ids: BoundedDict[str] = BoundedDict()


def install_runner() -> None:
    """Wrap the default runner, once. The Agents SDK calls no hook when a run raises or pauses."""
    if not isinstance(runner := get_default_agent_runner(), _RunTrackingRunner):
        set_default_agent_runner(_RunTrackingRunner(runner))


class _RunTrackingRunner(AgentRunner):
    def __init__(self, wrapped_runner: AgentRunner) -> None:
        self._wrapped_runner = wrapped_runner

    async def run(self, starting_agent: Any, input: Any, **options: Any) -> Any:
        if not hasattr(starting_agent, BINDING_ATTRIBUTE):
            return await self._wrapped_runner.run(starting_agent, input, **options)
        with _AgentRunScope(starting_agent, input, options) as scope:
            result = await self._wrapped_runner.run(starting_agent, input, **options)
        scope.end_run(result)
        return result

    def run_sync(self, starting_agent: Any, input: Any, **options: Any) -> Any:
        if not hasattr(starting_agent, BINDING_ATTRIBUTE):
            return self._wrapped_runner.run_sync(starting_agent, input, **options)
        with _AgentRunScope(starting_agent, input, options) as scope:
            result = self._wrapped_runner.run_sync(starting_agent, input, **options)
        scope.end_run(result)
        return result

    def run_streamed(self, starting_agent: Any, input: Any, **options: Any) -> Any:
        if not hasattr(starting_agent, BINDING_ATTRIBUTE):
            return self._wrapped_runner.run_streamed(starting_agent, input, **options)
        with _AgentRunScope(starting_agent, input, options) as scope:
            result = self._wrapped_runner.run_streamed(starting_agent, input, **options)
            assert result.run_loop_task is not None
            result.run_loop_task.add_done_callback(lambda task: scope.end_streamed_run(result, task))
        return result


class _AgentRunScope:
    """Starts the run for one call of the runner, and makes it current. An exception in the block ends it.

    It may replace `options["run_config"]` with a copy that carries the run's id.
    """

    def __init__(self, agent: Any, input: Any, options: dict[str, Any]) -> None:
        context = options.get("context")
        self._run_id = generate_invocation_id()
        if isinstance(input, RunState):
            self._run_id = _find_paused_run_id(input) or self._run_id
            context = input._context.context if context is None and input._context else context
        else:
            # A saved state keeps the trace's metadata, from which another process can read the id.
            config = options.get("run_config") or RunConfig()
            config = RunConfig(**config) if isinstance(config, dict) else config
            if not config.tracing_disabled:
                metadata = {**(config.trace_metadata or {}), event.RUN_ID: self._run_id}
                options["run_config"] = replace(config, trace_metadata=metadata)
        binding: AdapterBinding = getattr(agent, BINDING_ATTRIBUTE)
        self._adapter = binding.adapter
        self._run, self._scope = start_run(binding.run_options, context, name=agent.name, run_id=self._run_id)
        model = getattr(options.get("run_config"), "model", None) or agent.model
        self._run.set_default_model(model if isinstance(model, str) else getattr(model, "model", None))

    def __enter__(self) -> "_AgentRunScope":
        self._outer_run_id = original_run_id.get()
        original_run_id.set(self._run_id)
        self._scope.__enter__()
        return self

    def __exit__(self, error_type: Any, error: BaseException | None, traceback: Any) -> None:
        if error is not None:
            self._record_unknown_tool(error)
        self._scope.__exit__(error_type, error, traceback)
        original_run_id.set(self._outer_run_id)
        if error is not None:
            self._run.end(error)

    def _record_unknown_tool(self, error: BaseException) -> None:
        """Record a failed call if `error` reports that the model named a tool that does not exist."""
        if isinstance(error, ModelBehaviorError) and error.message.startswith("Tool "):
            tool_name, separator, _ = error.message.removeprefix("Tool ").partition(" not found in agent")
            if separator:
                self._adapter.record_unknown_tool(tool_name, None)

    def end_run(self, result: Any) -> None:
        if result.interruptions:
            _paused_run_ids[_build_pause_key(result.interruptions)] = self._run_id
            self._run.pause()
        self._run.end()

    def end_streamed_run(self, result: Any, loop_task: "asyncio.Task[Any]") -> None:
        error = result._stored_exception or (
            asyncio.CancelledError() if loop_task.cancelled() else loop_task.exception()
        )
        if error is not None:
            self._record_unknown_tool(error)
            # `GeneratorExit` gives no outcome to a run whose consumer cancelled the stream.
            self._run.end(GeneratorExit() if result._cancel_mode == "immediate" else error)
            return
        if result.final_output is None and result._cancel_mode != "none":
            self._run.pause()
        self.end_run(result)


def _build_pause_key(interruptions: list[Any]) -> object:
    return frozenset((call.call_id, call.name, call.arguments) for call in interruptions)


def _find_paused_run_id(state: RunState[Any]) -> str | None:
    trace_metadata = (state._trace_state and state._trace_state.metadata) or {}
    return trace_metadata.get(event.RUN_ID) or _paused_run_ids.get(
        _build_pause_key(state.get_interruptions())
    )
