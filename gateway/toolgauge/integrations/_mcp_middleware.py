"""Middleware that observes or governs the tool calls of the MCP SDK's `MCPServer` and low-level `Server`."""

from contextvars import ContextVar
from dataclasses import replace
from functools import wraps
from typing import Any

from mcp import MCPError, types
from mcp.server import MCPServer, Server
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import ValidationError

from toolgauge._core.classification.failure import Failure
from toolgauge._tracing.join import join
from toolgauge.integrations._adapter import Adapter
from toolgauge.integrations._errors import create_argument_failure, create_unknown_tool_failure
from toolgauge.integrations._mcp_invocation import (
    McpInvocation,
    classify_server_tool_error,
    get_side_effect_hint,
    parse_tool_result,
)
from toolgauge.integrations._mcp_tasks import POLL_METHOD, TaskTracker
from toolgauge.integrations._run_scope import RunOptions, enter_request_scope
from toolgauge.integrations._tool_resolver import ResolvedTool, ToolSpec

# Collects the exception that an `MCPServer` is about to convert to an error result.
_tool_errors: ContextVar[list[Exception] | None] = ContextVar("toolgauge-mcp-tool-errors", default=None)


def install_middleware(
    server: MCPServer[Any] | Server[Any], adapter: Adapter, run_options: RunOptions
) -> None:
    """Add the middleware as the innermost one, replacing any that an earlier call added."""
    other_middleware = [
        middleware for middleware in server.middleware if not isinstance(middleware, _McpServerMiddleware)
    ]
    if isinstance(server, MCPServer):
        adapter.resolver.validate_tools(
            [_build_tool_spec(tool) for tool in server._tool_manager.list_tools()]
        )
        if len(other_middleware) == len(server.middleware):
            _intercept_tool_errors(server)
    server.middleware[:] = [*other_middleware, _McpServerMiddleware(server, adapter, run_options)]


def _build_tool_spec(tool: Any) -> ToolSpec:
    return ToolSpec(
        tool.name, tool.parameters, tool.description, tool.fn, get_side_effect_hint(tool.annotations)
    )


def _intercept_tool_errors(server: Any) -> None:
    original_call_tool = server.call_tool

    @wraps(original_call_tool)
    async def call_tool(name: str, *args: Any, **options: Any) -> Any:
        errors = _tool_errors.get()
        _tool_errors.set(None)  # The tool may call another tool and handle its failure.
        try:
            return await original_call_tool(name, *args, **options)
        except Exception as error:
            if errors is not None:
                errors.append(error)
            raise

    server.call_tool = call_tool


class _McpServerMiddleware:
    def __init__(self, server: Any, adapter: Adapter, run_options: RunOptions) -> None:
        self._server, self._adapter, self._run_options = server, adapter, run_options
        self._task_tracker = TaskTracker(adapter)
        self._listed_specs: dict[str, ToolSpec] = {}

    async def _find_tool_spec(self, name: str, context: Any) -> ToolSpec | None:
        if isinstance(self._server, MCPServer):
            registered_tool = self._server._tool_manager.get_tool(name)
            return None if registered_tool is None else _build_tool_spec(registered_tool)
        # A low-level server has no tool registry, so page through its `tools/list` handler.
        handler_entry, cursor = self._server.get_request_handler("tools/list"), None
        while handler_entry is not None and name not in self._listed_specs:
            page = await handler_entry.handler(context, types.PaginatedRequestParams(cursor=cursor))
            page = types.ListToolsResult.model_validate(page)
            for tool in page.tools:
                hint = get_side_effect_hint(tool.annotations)
                self._listed_specs[tool.name] = ToolSpec(
                    tool.name, tool.input_schema, tool.description, None, hint
                )
            if (cursor := page.next_cursor) is None:
                break
        return self._listed_specs.get(name)

    async def __call__(self, ctx: Any, call_next: Any) -> Any:
        name = (ctx.params or {}).get("name") if ctx.method == "tools/call" else None
        if not isinstance(name, str):
            response = await call_next(ctx)
            if ctx.method == POLL_METHOD:
                await self._task_tracker.record_poll(ctx.params, response)
            return response
        with join(ctx.meta), enter_request_scope(self._run_options, ctx):
            # A server may handle a name that it does not list, so that call is checked too.
            tool = self._adapter.resolver.resolve_tool(
                await self._find_tool_spec(name, ctx) or ToolSpec(name)
            )
            invocation = _McpServerInvocation(tool, ctx, call_next)
            try:
                response = await self._task_tracker.call_tool(invocation)
            except Exception as error:
                if error is not invocation.tool_error:
                    raise
                return invocation.raw_response
        if response is invocation.parsed_response:
            return invocation.raw_response
        return response.model_dump(mode="json", by_alias=True, exclude_none=True) | {"resultType": "complete"}


class _McpServerInvocation(McpInvocation):
    def __init__(self, tool: ResolvedTool, context: Any, call_next: Any) -> None:
        super().__init__(tool, context.params.get("arguments") or {}, None)
        self._context, self._call_next = context, call_next
        self.raw_response: Any = None  # What the next handler returned in the last attempt.
        self.parsed_response: Any = None
        self.tool_error: Exception | None = None  # The last exception that the server converted to a result.

    async def invoke_tool(self, arguments: Any) -> Any:
        context = self._context
        if arguments is not self.arguments:
            context = replace(context, params={**context.params, "arguments": arguments})
        errors: list[Exception] = []
        _tool_errors.set(errors)
        self.raw_response = self.parsed_response = response = await self._call_next(context)
        if isinstance(response, dict) and response.get("resultType", "complete") == "complete":
            self.parsed_response = parse_tool_result(response)
        if errors:
            self.tool_error = errors[0]
            raise self.tool_error
        return self.parsed_response

    def classify_mcp_error(self, error: BaseException) -> Failure | None:
        if str(error) == f"Unknown tool: {self.tool.spec.name}" and self.tool.spec.function is None:
            return create_unknown_tool_failure(error)
        if isinstance(error, MCPError):
            return classify_server_tool_error(error)
        if error is not self.tool_error or (cause := error.__cause__) is None:
            return None
        # The MCP SDK wraps a validation error from the tool's body in a subclass, `UnexpectedToolError`.
        if isinstance(cause, ValidationError) and type(error) is ToolError:
            return create_argument_failure(cause, is_before_body=True)
        return classify_server_tool_error(cause)
