"""The adapter for Pydantic AI: the capability `Toolgauge()` observes, and with a gateway it governs."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import Any

from pydantic import BaseModel, TypeAdapter

from toolgauge._core.classification.failure import Failure, get_class_names
from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._gateway.gateway import Gateway
from toolgauge._gateway.result import Result
from toolgauge._gateway.tools.signature import IDEMPOTENCY_KEY_ARGUMENTS
from toolgauge._tracing.tool_call import CallRecorder
from toolgauge.integrations._adapter import Adapter
from toolgauge.integrations._errors import classify_resend_request, classify_wrapped_error
from toolgauge.integrations._extras import require_extra
from toolgauge.integrations._invocation import Invocation, generate_invocation_id
from toolgauge.integrations._run_scope import RunOptions, start_run
from toolgauge.integrations._tool_resolver import Declarations, ResolvedTool, ToolSpec

with require_extra("pydantic-ai"):
    from pydantic_ai import DeferredToolRequests, RunContext
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ApprovalRequired, ModelRetry, ToolFailed
    from pydantic_ai.messages import ModelMessage, ModelResponse, ToolReturn
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

__all__ = ["Toolgauge"]


class Toolgauge(AbstractCapability[Any]):
    """A capability that records an agent's runs and tool calls, and governs the calls if there is a gateway.

    Pass it as `Agent(..., capabilities=[Toolgauge()])`. Its methods are hooks that Pydantic AI calls.

    Args:
        gateway: The gateway that governs the calls. With None, they are only recorded.
        tools: A mapping from a tool name or glob pattern to options as for `Gateway.tool`. Without a
            gateway, only the options of `observe` are allowed.
        run: Arguments for `toolgauge.run`, or a function that takes the `RunContext` and returns them.

    Raises:
        TypeError: If `gateway` has the wrong type, or `tools` has an unsupported option.
        ValueError: If an option in `tools` is invalid, or declares a write and `gateway` has no store.
    """

    def __init__(
        self, gateway: Gateway | None = None, *, tools: Declarations | None = None, run: RunOptions = None
    ) -> None:
        super().__init__()
        self._adapter = Adapter("pydantic-ai", gateway, tools)
        self._run_options = run
        self._has_validated_tools = False
        # The key is the `id()` of a `ToolCallPart` whose arguments are invalid.
        self._invalid_calls: dict[int, CallRecorder] = {}

    # The base class is a dataclass, whose `__eq__` would make any two instances equal.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @classmethod
    def get_serialization_name(cls) -> None:
        """Return None, since a gateway cannot be part of a serialized agent spec."""
        return

    def get_ordering(self) -> CapabilityOrdering:
        """Return the innermost position, so that the gateway checks the final form of each call."""
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        """Return a wrapper of `toolset` that records or governs its calls."""
        return _InstrumentedToolset(toolset, self._adapter, self._validate_tools_once)

    def _validate_tools_once(self, tools: dict[str, ToolsetTool[Any]]) -> None:
        if not self._has_validated_tools:
            self._adapter.resolver.validate_tools(
                [_build_tool_spec(name, tool) for name, tool in tools.items()]
            )
            self._has_validated_tools = True

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        """Await `handler` inside a toolgauge run, and return its result. Deferred calls pause the run."""
        name = ctx.agent.name if ctx.agent else None
        run_id = _find_paused_run_id(ctx.messages) or ctx.run_id
        run, scope = start_run(self._run_options, ctx, name=name, run_id=run_id)
        run.set_default_model(ctx.model.model_name)
        try:
            with scope:
                result = await handler()
        except BaseException as error:
            # `GeneratorExit` gives the run no outcome.
            run.end(GeneratorExit() if _is_early_exit(error) else error)
            raise
        if isinstance(result.output, DeferredToolRequests):
            run.pause()
        run.end()
        return result

    # The event spans both validation hooks, since Pydantic AI creates its own span for the call between them.
    async def on_tool_validate_error(self, ctx: RunContext[Any], **details: Any) -> Any:
        """Start the event for a call with invalid arguments, and re-raise the validation error."""
        call = details["call"]
        self._invalid_calls[id(call)] = self._adapter.start_invalid_call(call.tool_name, call.tool_call_id)
        raise details["error"]

    async def wrap_tool_validate(self, ctx: RunContext[Any], **details: Any) -> Any:
        """Return the validated arguments. If validation raises, finish the call's event and re-raise."""
        call_key = id(details["call"])
        try:
            return await details["handler"](details["args"])
        except Exception as error:
            if call_key in self._invalid_calls:
                self._adapter.finish_invalid_call(
                    self._invalid_calls[call_key], "invalid_arguments", str(error)
                )
            raise
        finally:
            self._invalid_calls.pop(call_key, None)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        """Record each call in `response` that names an unknown tool, and return `response` unchanged."""
        available_tools = (ctx.tool_manager and ctx.tool_manager.tools) or {}
        for call in response.tool_calls:
            if call.tool_name not in available_tools:
                self._adapter.record_unknown_tool(call.tool_name, call.tool_call_id)
        return response


def _is_early_exit(error: BaseException) -> bool:
    """Return whether the caller left `iter` or `run_stream` early, which cancels the hook's own task.

    If the caller itself is cancelled, the hook receives the `CancelledError` but its task is not cancelled.
    """
    hook_task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and hook_task is not None and hook_task.cancelling() > 0


def _find_paused_run_id(history: list[ModelMessage]) -> str | None:
    """If `history` ends in calls without results, return the id of the run that got the user's prompt."""
    completed_call_ids, is_paused = set(), False
    for message in reversed(history):
        if isinstance(message, ModelResponse):
            is_paused = is_paused or any(
                call.tool_call_id not in completed_call_ids for call in message.tool_calls
            )
            if not is_paused:
                return None
            continue
        call_ids = {part.tool_call_id for part in message.parts if hasattr(part, "tool_call_id")}
        if is_paused and not call_ids and any(part.part_kind == "user-prompt" for part in message.parts):
            return message.run_id
        completed_call_ids |= call_ids
    return None


@dataclass
class _InstrumentedToolset(WrapperToolset[Any]):
    adapter: Adapter
    validate_tools: Callable[[dict[str, ToolsetTool[Any]]], None]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        self.validate_tools(tools)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        resolved_tool = self.adapter.resolver.resolve_tool(_build_tool_spec(name, tool))
        invocation = _PydanticAIInvocation(resolved_tool, self.wrapped, tool, tool_args, ctx)
        return await self.adapter.acall_tool(invocation)


def _get_source_tool(tool: Any) -> Any:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    return tool


def _build_tool_spec(name: str, tool: ToolsetTool[Any]) -> ToolSpec:
    function_schema = getattr(getattr(_get_source_tool(tool), "call_func", None), "__self__", None)
    function = getattr(function_schema, "function", None)
    schema, description = tool.tool_def.parameters_json_schema, tool.tool_def.description
    return ToolSpec(name, schema, description, function, is_prevalidated=function is not None)


class _PydanticAIInvocation(Invocation):
    def __init__(
        self,
        tool: ResolvedTool,
        toolset: AbstractToolset[Any],
        toolset_tool: ToolsetTool[Any],
        tool_args: dict[str, Any],
        context: RunContext[Any],
    ) -> None:
        super().__init__(tool, _flatten_single_argument(tool_args, toolset_tool), context.tool_call_id)
        self._toolset, self._toolset_tool = toolset, toolset_tool
        self._tool_args, self._context = tool_args, context

    def invoke_tool(self, arguments: Any) -> Any:
        if self.arguments is not self._tool_args:  # They were flattened, and the function needs the object.
            arguments = self._tool_args
        elif self.tool.spec.is_prevalidated:
            key_arguments = {name: arguments[name] for name in IDEMPOTENCY_KEY_ARGUMENTS if name in arguments}
            arguments = self._tool_args | key_arguments
        return self._toolset.call_tool(self.tool.spec.name, arguments, self._context, self._toolset_tool)

    def get_invocation_id(self) -> object:
        for message in reversed(self._context.messages):
            if isinstance(message, ModelResponse):
                return message.run_id, message.timestamp.timestamp(), self.call_id
        return generate_invocation_id()

    def classify_error(self, error: BaseException) -> Failure | None:
        is_mcp_tool = "MCPToolset" in get_class_names(_get_source_tool(self._toolset_tool).toolset)
        if is_mcp_tool and (failure := classify_resend_request(error)):
            return failure
        if not isinstance(error, ModelRetry | ToolFailed):
            return None
        # A tool's timeout, an MCP server's error and a failed request are all wrapped in these types.
        cause = error.__cause__ or error.__context__
        if cause is not None and (failure := classify_wrapped_error(cause)):
            # An exception that was merely being handled (`__context__`) proves nothing about the whole call.
            has_no_effect = failure.no_effect and cause is error.__cause__
            if has_no_effect or failure.transient or failure.http_status:
                return failure._replace(no_effect=has_no_effect)
        # Arguments are validated earlier, so the error comes from the tool's body and may follow a write.
        return Failure("error", type(error).__name__, shorten_message(error.message))

    def build_response(self, value: Any) -> Any:
        if isinstance(value, dict) and value.get("kind") == "tool-return":
            return TypeAdapter(ToolReturn).validate_python(value)
        return value

    def report_failure(self, result: Result) -> Any:
        if result.error_code == "invalid_arguments":
            raise ModelRetry(result.to_json())
        raise ToolFailed(result.to_json())

    def is_approved(self) -> bool:
        return self._context.tool_call_approved

    def pause_for_approval(self, result: Result) -> Any:
        raise ApprovalRequired({"approval_id": result.approval_id})


def _flatten_single_argument(tool_args: dict[str, Any], tool: ToolsetTool[Any]) -> dict[str, Any]:
    """Return the arguments as the model sent them: a function's only object argument as its fields."""
    if len(tool_args) == 1:
        ((name, value),) = tool_args.items()
        if name not in tool.tool_def.parameters_json_schema.get("properties", (name,)):
            if isinstance(value, BaseModel | dict):
                return dict(value)
            if is_dataclass(value):
                return dict(vars(value))
    return tool_args
