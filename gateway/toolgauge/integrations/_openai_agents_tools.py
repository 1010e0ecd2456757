"""Create copies of the OpenAI Agents SDK's function tools whose calls go through an `Adapter`."""

import asyncio
import copy
import inspect
import json
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, Final

from agents import FunctionTool, ModelBehaviorError
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool import _DEFAULT_FAILURE_HANDLED_ATTR

from toolgauge._core.classification.failure import Failure
from toolgauge._core.classification.results import classify_value
from toolgauge._gateway.result import Result
from toolgauge.integrations._adapter import Adapter
from toolgauge.integrations._errors import classify_resend_request, create_argument_failure, is_raised_within
from toolgauge.integrations._invocation import Invocation, generate_invocation_id
from toolgauge.integrations._tool_resolver import ResolvedTool, ToolSpec

# Marks a function that is one of this adapter's wrappers, so that it is not wrapped again.
WRAPPER_ATTRIBUTE: Final = "_toolgauge_is_wrapper"
# The id that the agent run had when it first started, whichever `toolgauge.run` block resumes it.
original_run_id: ContextVar[str | None] = ContextVar("toolgauge-openai-original-run-id", default=None)

# The Agents SDK starts its timer before this adapter does, so a timeout appears to come slightly early.
_MIN_TIMEOUT_FRACTION: Final = 0.9
# A value that is classified as a pause. An agent used as a tool returns normally when it awaits approval.
_PAUSED_VALUE: Final = {"resultType": "input_required"}
# Collects the raw MCP results of the current call.
_mcp_results: ContextVar[list[Any] | None] = ContextVar("toolgauge-openai-mcp-results", default=None)


def intercept_mcp_results(server: Any) -> None:
    """Collect a server's raw results, since the Agents SDK converts them to text and drops `isError`."""
    if hasattr(original_call_tool := server.call_tool, WRAPPER_ATTRIBUTE):
        return

    @wraps(original_call_tool)
    async def call_tool(*args: Any, **options: Any) -> Any:
        result = await original_call_tool(*args, **options)
        if (results := _mcp_results.get()) is not None:
            results.append(result)
        return result

    setattr(call_tool, WRAPPER_ATTRIBUTE, True)
    server.call_tool = call_tool


def build_tool_spec(tool: FunctionTool) -> ToolSpec:
    function = getattr(tool, "__wrapped__", None)
    return ToolSpec(tool.qualified_name, tool.params_json_schema, tool.description, function)


def instrument_tool(adapter: Adapter, original: FunctionTool) -> FunctionTool:
    """Return an instrumented copy of `original`."""
    tool, tool_copy = adapter.resolver.resolve_tool(build_tool_spec(original)), copy.copy(original)
    # The Agents SDK converts an exception to a message for the model, so wrap the function below that step.
    invoker: Any = getattr(tool_copy.on_invoke_tool, "_invoke", tool_copy.on_invoke_tool)
    owner, attribute = (
        (invoker, "_invoke_tool_impl")
        if hasattr(invoker, "_invoke_tool_impl")
        else (tool_copy, "on_invoke_tool")
    )
    original_invoke = getattr(owner, attribute)

    @wraps(original_invoke)
    async def invoke_tool(context: Any, arguments: str) -> Any:
        call_id = getattr(context, "tool_call_id", None)
        return await adapter.acall_tool(
            _OpenAIAgentsInvocation(tool, arguments, call_id, tool_copy, original_invoke, context)
        )

    async def needs_approval(context: Any, arguments: dict[str, Any], call_id: str) -> bool:
        is_required: Any = await adapter.request_approval(
            _OpenAIAgentsInvocation(tool, arguments, call_id, tool_copy, original_invoke, context)
        )
        if not is_required:
            original_rule = original.needs_approval
            is_required = (
                original_rule(context, arguments, call_id) if callable(original_rule) else original_rule
            )
            is_required = await is_required if inspect.isawaitable(is_required) else is_required
        if is_required and context.is_tool_approved(tool_copy.qualified_name, call_id) is None:
            adapter.start_recording(tool, arguments, call_id).finish("interrupted")
        return bool(is_required)

    setattr(owner, attribute, invoke_tool)
    has_gateway_approval = (
        tool.external_tool is not None and tool.external_tool.definition.approval is not None
    )
    if original.needs_approval or has_gateway_approval:
        tool_copy.needs_approval = needs_approval
    return tool_copy


class _OpenAIAgentsInvocation(Invocation):
    def __init__(
        self,
        tool: ResolvedTool,
        arguments: Any,
        call_id: str | None,
        function_tool: FunctionTool,
        original_invoke: Callable[..., Any],
        context: Any,
    ) -> None:
        super().__init__(tool, arguments, call_id)
        self._function_tool, self._original_invoke, self._context = function_tool, original_invoke, context
        self._start_time = time.monotonic()
        self._mcp_results: list[Any] = []

    def invoke_tool(self, arguments: Any) -> Any:
        if arguments is not self.arguments:
            self._context._function_tool_arguments = None  # This caches the model's unvalidated arguments.
            arguments = json.dumps(arguments)
        self._mcp_results = []
        # Each call runs in its own asyncio task, so no reset is needed.
        _mcp_results.set(self._mcp_results if self._function_tool._mcp_server_ref else None)
        return self._original_invoke(self._context, arguments)

    def extract_value(self, response: Any) -> Any:
        if self._function_tool._is_agent_tool and (tool_call := self._context.tool_call) is not None:
            scope_id = get_agent_tool_state_scope(self._context)
            nested_result = peek_agent_tool_run_result(tool_call, scope_id=scope_id)
            if nested_result is not None and nested_result.interruptions:
                return _PAUSED_VALUE
        is_mcp_failure = self._mcp_results and classify_value(self._mcp_results[-1])
        return self._mcp_results[-1] if is_mcp_failure else response

    def get_invocation_id(self) -> object:
        run_id = original_run_id.get()
        return (run_id, self.call_id) if run_id and self.call_id else generate_invocation_id()

    def classify_error(self, error: BaseException) -> Failure | None:
        if isinstance(error, ModelBehaviorError):
            if error.message.partition(":")[0] != f"Invalid JSON input for tool {self._function_tool.name}":
                return None
            return create_argument_failure(error, is_before_body=is_raised_within(error, ["agents"]))
        if self._function_tool._mcp_server_ref and (failure := classify_resend_request(error)):
            return failure
        timeout_seconds = self._function_tool.timeout_seconds
        if (
            isinstance(error, asyncio.CancelledError)
            and timeout_seconds is not None
            and time.monotonic() - self._start_time >= _MIN_TIMEOUT_FRACTION * timeout_seconds
        ):
            return Failure("timeout", "timeout", f"No answer in {timeout_seconds:g} s.")
        return None

    def report_failure(self, result: Result) -> Any:
        # Like the Agents SDK's own error text, this must skip validation against the tool's output schema.
        setattr(self._context, _DEFAULT_FAILURE_HANDLED_ATTR, True)
        return result.to_json()

    build_degraded_response = report_failure

    def is_approved(self) -> bool:
        return self._context.is_tool_approved(self._function_tool.qualified_name, self.call_id or "") is True
