"""A script that runs a stdio MCP server. Arguments: COLLECTOR_URL STORE_DIRECTORY SERVER_KIND IS_TRACED."""

import asyncio
import sys

from mcp.server import MCPServer
from mcp.server.stdio import stdio_server

import toolgauge
from tests.gateway.integrations.application_tracing import set_up_application_tracing
from toolgauge.integrations import mcp

collector_url, store_directory, server_kind, is_traced = sys.argv[1:]
toolgauge.setup(service="shop", release="9", endpoint=collector_url)
provider = set_up_application_tracing(collector_url, "shop", "9") if is_traced == "True" else None
gateway = toolgauge.Gateway(store=f"{store_directory}/keys.db")


def refund(order_id: str) -> str:
    """Refund."""
    return "refunded"


def stock(sku: str) -> str:
    """Look up the stock."""
    raise TimeoutError


def flush_events() -> str:
    """Flush the events, since a client terminates its server soon after disconnecting."""
    if provider:
        provider.force_flush()
    return str(toolgauge.flush(60))


tools = {
    "refund": {"idempotency_key": "order_id"},
    "stock": {"retries": 0},
    "flush_events": {"timeout": None},
}
if server_kind == "gateway":
    for function in (refund, stock, flush_events):
        gateway.tool(function, **tools[function.__name__])
    server = mcp.server(gateway)

    async def serve_stdio():
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())

    asyncio.run(serve_stdio())
else:
    if server_kind == "fastmcp":
        from fastmcp import FastMCP

        from toolgauge.integrations.fastmcp import instrument

        server, options = FastMCP("shop"), {"show_banner": False}
    else:
        server, instrument, options = MCPServer("shop"), mcp.instrument, {}
    for function in (refund, stock, flush_events):
        server.tool()(function)
    instrument(server, gateway, tools=tools).run(**options)
