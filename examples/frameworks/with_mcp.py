"""A tool is defined once and served over MCP. A client sends the same refund twice, and it runs once.

The orders are simulated. Events go to `toolgauge serve`, if that is running.
"""

import asyncio

from mcp import Client

import toolgauge
from toolgauge.integrations import mcp

toolgauge.setup(service="mcp-example", release="1.0.0")
gateway = toolgauge.Gateway(store=":memory:")
refunds = []


@gateway.tool(idempotency_key="order_id")
def refund(order_id: str) -> str:
    """Refund an order."""
    refunds.append(order_id)
    return "refunded"


async def main() -> None:
    async with Client(mcp.server(gateway, "shop")) as client, toolgauge.run("support"):
        mcp.instrument_client(client)
        for tool in (await client.list_tools()).tools:
            print(tool.name, tool.annotations)
        for _ in range(2):
            print((await client.call_tool("refund", {"order_id": "A1"})).content[0].text)


asyncio.run(main())
print("Refunds:", refunds)
