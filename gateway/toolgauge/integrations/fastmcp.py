"""The adapter for FastMCP: `instrument(server)` observes, and with a gateway it governs."""

from typing import Any, Final, TypeVar

from toolgauge._core.classification.failure import Failure
from toolgauge._gateway.gateway import Gateway
from toolgauge._gateway.result import Result
from toolgauge._tracing.join import join
from toolgauge._tracing.run import current_run
from toolgauge.integrations._adapter import Adapter
from toolgauge.integrations._errors import (
    create_argument_failure,
    create_unknown_tool_failure,
    is_raised_within,
)
from toolgauge.integrations._extras import require_extra
from toolgauge.integrations._run_scope import RunOptions, enter_request_scope
from toolgauge.integrations._tool_resolver import Declarations, ResolvedTool, ToolSpec

with require_extra("fastmcp"):
    from fastmcp import FastMCP
    from fastmcp.exceptions import NotFoundError, ToolError, ValidationError
    from fastmcp.server.middleware import Middleware
    from fastmcp.tools import ToolResult
    from mcp import MCPError
    from mcp.types import MISSING_REQUIRED_CLIENT_CAPABILITY, CallToolResult

    from toolgauge.integrations._mcp_invocation import (
        INTERRUPTED,
        SERVER_LAYER,
        McpInvocation,
        classify_server_tool_error,
        extract_result_value,
        get_side_effect_hint,
    )
    from toolgauge.integrations._mcp_tasks import POLL_METHOD, TaskTracker

__all__ = ["instrument"]

ServerT = TypeVar("ServerT", bound=FastMCP[Any])

_FRAMEWORK_PACKAGES: Final = ("fastmcp", "fastmcp_tasks", "contextlib", "opentelemetry")


def instrument(
    server: ServerT,
    gateway: Gateway | None = None,
    *,
    tools: Declarations | None = None,
    run: RunOptions = None,
) -> ServerT:
    """Add middleware that records each tool call in its caller's run, and governs it if there is a gateway.

    Call it after adding other middleware, so that a replayed call cannot bypass their access checks.

    Args:
        server: A FastMCP server. It is modified in place.
        gateway: The gateway that governs the calls. With None, they are only recorded.
        tools: A mapping from a tool name or glob pattern to options as for `Gateway.tool`. Without a
            gateway, only the options of `observe` are allowed.
        run: The scopes, tenant, user and labels of every request, as arguments for `toolgauge.run`, or a
            function that takes FastMCP's `Context` and returns them.

    Returns:
        `server`.

    Raises:
        TypeError: If `server` or `gateway` has the wrong type, or `tools` has an unsupported option.
        ValueError: If an option in `tools` is invalid, or declares a write and `gateway` has no store.
    """
    if not isinstance(server, FastMCP):
        raise TypeError(f"server must be a FastMCP server, got {server!r}")
    server.middleware[:] = [
        middleware for middleware in server.middleware if not isinstance(middleware, _FastMcpMiddleware)
    ]
    server.add_middleware(_FastMcpMiddleware(server, Adapter(SERVER_LAYER, gateway, tools), run))
    return server


class _FastMcpMiddleware(Middleware):
    def __init__(self, server: FastMCP[Any], adapter: Adapter, run_options: RunOptions) -> None:
        self._server, self._adapter, self._run_options = server, adapter, run_options
        self._task_tracker = TaskTracker(adapter)

    async def on_request(self, context: Any, call_next: Any) -> Any:
        response = await call_next(context)
        if context.method == POLL_METHOD:
            await self._task_tracker.record_poll(context.message, response)
        return response

    async def on_call_tool(self, context: Any, call_next: Any) -> Any:
        name, request = context.message.name, context.fastmcp_context.request_context
        spec = ToolSpec(name)
        if (tool := await self._server.get_tool(name)) is not None:
            function = getattr(tool, "fn", None)
            # A proxied tool has no function, and its annotations come from another server, so are untrusted.
            hint = get_side_effect_hint(tool.annotations) if function else None
            spec = ToolSpec(name, tool.parameters, tool.description, function, hint)
        # Without a request, the application is calling its own server.
        trace_headers = (request.meta or {}) if request else (run := current_run()) and run.headers()
        with join(trace_headers), enter_request_scope(self._run_options, context.fastmcp_context):
            invocation = _FastMcpInvocation(self._adapter.resolver.resolve_tool(spec), context, call_next)
            return await self._task_tracker.call_tool(invocation)


class _FastMcpInvocation(McpInvocation):
    def __init__(self, tool: ResolvedTool, context: Any, call_next: Any) -> None:
        super().__init__(tool, context.message.arguments or {}, None)
        self._context, self._call_next = context, call_next

    def invoke_tool(self, arguments: Any) -> Any:
        context = self._context
        if arguments is not self.arguments:
            context = context.copy(message=context.message.model_copy(update={"arguments": arguments}))
        return self._call_next(context)

    def classify_mcp_error(self, error: BaseException) -> Failure | None:
        # A tool's body can raise each of these too, by itself or from a nested call.
        is_before_body = is_raised_within(error, _FRAMEWORK_PACKAGES)
        if isinstance(error, NotFoundError) and self.tool.spec.schema is None and is_before_body:
            return create_unknown_tool_failure(error)
        if isinstance(error, ValidationError):
            return create_argument_failure(error, is_before_body=is_before_body)
        # Raised for a task-only tool. A proxy has no function, and forwards another server's error.
        is_capability_error = isinstance(error, MCPError) and error.code == MISSING_REQUIRED_CLIENT_CAPABILITY
        if is_capability_error and is_before_body and self.tool.spec.function is not None:
            return INTERRUPTED
        cause = error.__cause__
        return classify_server_tool_error(cause) if isinstance(error, ToolError) and cause else None

    def extract_value(self, response: Any) -> Any:
        if not isinstance(response, ToolResult):
            return super().extract_value(response)
        if type(response) is not ToolResult:
            return getattr(response, "input_required", response)
        return extract_result_value(
            CallToolResult(
                content=response.content,
                structured_content=response.structured_content,
                is_error=response.is_error,
                _meta=response.meta,
            )
        )

    def build_response(self, value: Any) -> Any:
        return ToolResult.from_mcp_result(super().build_response(value))

    def build_degraded_response(self, result: Result) -> Any:
        return ToolResult.from_mcp_result(super().build_degraded_response(result))

    def report_failure(self, result: Result) -> Any:
        return ToolResult.from_mcp_result(super().report_failure(result))
