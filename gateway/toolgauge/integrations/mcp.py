"""The adapters for the MCP SDK: instrument a server or a client, or serve a gateway's tools."""

from collections.abc import Iterable
from typing import Any, TypeVar

from toolgauge._gateway.gateway import Gateway
from toolgauge._gateway.policy.authorization import is_tool_allowed
from toolgauge._gateway.policy.exposure import ExposureFilter
from toolgauge._tracing.join import join
from toolgauge._tracing.run import current_run
from toolgauge.integrations._adapter import Adapter
from toolgauge.integrations._extras import require_extra
from toolgauge.integrations._run_scope import RunOptions, create_layer_scope, enter_request_scope
from toolgauge.integrations._tool_resolver import Declarations
from toolgauge.providers import mcp_definition, mcp_result

with require_extra("mcp"):
    from mcp import ClientSession, MCPError, types
    from mcp.server import MCPServer, Server

    from toolgauge.integrations._mcp_invocation import SERVER_LAYER
    from toolgauge.integrations._mcp_middleware import install_middleware
    from toolgauge.integrations._mcp_session import instrument_session

__all__ = ["instrument", "instrument_client", "server"]

ServerT = TypeVar("ServerT", bound="MCPServer[Any] | Server[Any]")
ClientT = TypeVar("ClientT")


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
        server: An `MCPServer` or a low-level `Server`. It is modified in place.
        gateway: The gateway that governs the calls. With None, they are only recorded.
        tools: A mapping from a tool name or glob pattern to options as for `Gateway.tool`. Without a
            gateway, only the options of `observe` are allowed.
        run: The scopes, tenant, user and labels of every request, as arguments for `toolgauge.run`, or a
            function that takes the request's context and returns them.

    Returns:
        `server`.

    Raises:
        TypeError: If `server` or `gateway` has the wrong type, or `tools` has an unsupported option.
        ValueError: If an option in `tools` is invalid, or declares a write and `gateway` has no store.
    """
    if not isinstance(server, MCPServer | Server):
        raise TypeError(f"server must be an MCPServer or a Server, got {server!r}")
    install_middleware(server, Adapter(SERVER_LAYER, gateway, tools), run)
    return server


def instrument_client(
    client: ClientT, gateway: Gateway | None = None, *, tools: Declarations | None = None
) -> ClientT:
    """Record a client's tool calls, send the current run with each, and govern them if there is a gateway.

    Args:
        client: A `ClientSession` or a connected `Client`. Its session is modified in place.
        gateway: The gateway that governs the calls. With None, they are only recorded.
        tools: Options by tool name or glob pattern, as for `instrument`. The server's annotations are not
            trusted, so only these declare a side effect.

    Returns:
        `client`.

    Raises:
        TypeError: If `client` or `gateway` has the wrong type, or `tools` has an unsupported option.
        ValueError: If an option in `tools` is invalid, or declares a write and `gateway` has no store.
    """
    session = client if isinstance(client, ClientSession) else getattr(client, "session", None)
    if not isinstance(session, ClientSession):
        raise TypeError(f"client must be a ClientSession or a connected Client, got {client!r}")
    instrument_session(session, Adapter("mcp:client", gateway, tools))
    return client


def server(
    gateway: Gateway,
    name: str = "toolgauge",
    *,
    tools: Iterable[str] | None = None,
    write_high: bool = False,
    run: RunOptions = None,
) -> Server[Any]:
    """Create an MCP server for a gateway's tools, with annotations derived from their side effects.

    Args:
        gateway: The gateway whose tools to serve.
        name: The server's name.
        tools: The names or glob patterns of the tools to serve. None serves every tool.
        write_high: Whether to serve the `write_high` tools that `tools` does not list by exact name.
        run: The scopes, tenant, user and labels of every request, as for `instrument`.

    Returns:
        The MCP SDK's low-level `Server`, without authentication.
    """
    exposure_filter = ExposureFilter(tools, write_high)

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        with join(context.meta), enter_request_scope(run, context):
            request_run = current_run()
            exposed_tools = [
                tool
                for tool in gateway.tools.values()
                if exposure_filter.is_exposed(tool) and is_tool_allowed(gateway.allow, tool.name, request_run)
            ]
        definitions = [types.Tool.model_validate(mcp_definition(tool)) for tool in exposed_tools]
        return types.ListToolsResult(tools=definitions)

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        with join(context.meta), enter_request_scope(run, context), create_layer_scope(SERVER_LAYER):
            if (tool := gateway.tools.find(params.name)) is not None and exposure_filter.is_exposed(tool):
                result = await gateway.acall(params.name, params.arguments)
                return types.CallToolResult.model_validate(mcp_result(result))
            Adapter(SERVER_LAYER, gateway, None).record_unknown_tool(params.name, None)
        raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")

    return Server(name, on_list_tools=list_tools, on_call_tool=call_tool)
