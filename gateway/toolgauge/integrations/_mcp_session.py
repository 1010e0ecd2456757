"""Patch an MCP `ClientSession` so that its tool calls go through an `Adapter` and carry the current run."""

import re
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any

from mcp import ClientSession, MCPError, types
from mcp.client.extension import UnexpectedClaimedResult

from toolgauge._core.classification.failure import Failure
from toolgauge._gateway.result import Result
from toolgauge._tracing.context import get_context_state
from toolgauge._tracing.propagation import build_trace_headers
from toolgauge.integrations._adapter import Adapter
from toolgauge.integrations._errors import (
    classify_resend_request,
    create_argument_failure,
    create_unknown_tool_failure,
)
from toolgauge.integrations._mcp_invocation import McpInvocation, TaskSubmitted
from toolgauge.integrations._mcp_tasks import POLL_METHOD, TaskTracker
from toolgauge.integrations._run_scope import create_propagation_scope
from toolgauge.integrations._tool_resolver import ResolvedTool, ToolSpec
from toolgauge.providers._mcp import format_call_result


def instrument_session(session: ClientSession, adapter: Adapter) -> None:
    task_tracker = TaskTracker(adapter)
    # Bind the class's methods, so that instrumenting a session again replaces the earlier wrappers.
    original_call_tool = type(session).call_tool.__get__(session)
    original_send_request = type(session).send_request.__get__(session)

    @wraps(original_call_tool)
    async def call_tool(
        name: str, arguments: dict[str, Any] | None = None, *args: Any, **options: Any
    ) -> Any:
        caller_meta = options.pop("meta", None) or {}

        def send_call(validated_arguments: Any, trace_headers: dict[str, str]) -> Any:
            meta = trace_headers | caller_meta
            return original_call_tool(name, validated_arguments or arguments, *args, meta=meta, **options)

        tool = adapter.resolver.resolve_tool(ToolSpec(name))
        return await task_tracker.call_tool(_McpClientInvocation(tool, arguments or {}, send_call))

    @wraps(original_send_request)
    async def send_request(request: Any, *args: Any, **options: Any) -> Any:
        response = await original_send_request(request, *args, **options)
        if request.method == POLL_METHOD:
            await task_tracker.record_poll(request.params, response)
        return response

    vars(session).update(call_tool=call_tool, send_request=send_request)


class _McpClientInvocation(McpInvocation):
    def __init__(
        self, tool: ResolvedTool, arguments: Any, send_call: Callable[[Any, dict[str, str]], Awaitable[Any]]
    ) -> None:
        super().__init__(tool, arguments, None)
        self._send_call = send_call

    async def invoke_tool(self, arguments: Any) -> Any:
        # Over a transport, the MCP SDK overwrites the trace headers in `_meta` from the current context.
        with create_propagation_scope():
            try:
                return await self._send_call(arguments, build_trace_headers(get_context_state()[1]))
            except UnexpectedClaimedResult as error:
                raise TaskSubmitted(error.result, error) from None

    def classify_mcp_error(self, error: BaseException) -> Failure | None:
        if failure := classify_resend_request(error):
            # An interrupt reaches the caller unchanged, and bypasses retries, fallbacks and the breaker.
            return failure._replace(status="interrupted")
        if not isinstance(error, MCPError) or error.code != types.INVALID_PARAMS:
            return None
        # Another tool's name, or an invalid argument, may come from a nested call that follows a write.
        escaped_name = re.escape(self.tool.spec.name)
        if re.fullmatch(rf"(?i:unknown tool):? ['\"]?{escaped_name}['\"]?\.?", error.message):
            return create_unknown_tool_failure(error)
        return create_argument_failure(error, is_before_body=False)

    def report_failure(self, result: Result) -> Any:
        return types.CallToolResult.model_validate(format_call_result(result))
