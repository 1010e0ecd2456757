"""MCP over HTTP on loopback, where one server has several concurrent callers."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from fastmcp import FastMCP
from mcp import Client
from mcp.server import MCPServer

import toolgauge
from tests.gateway.integrations.helpers import count_calls, select_calls, serve_mcp_app
from toolgauge.integrations import fastmcp, mcp


@pytest.fixture(params=["auto", "legacy"])
def mode(request):
    return request.param


@pytest.fixture(params=["sdk", "fastmcp", "gateway"])
def serve_tool(request, gateway):
    """An async context manager that serves one governed function, and yields the server's URL."""

    @asynccontextmanager
    async def serve_function(function, run_options=None, **options):
        tools = {function.__name__: options}
        if request.param == "gateway":
            gateway.tool(function, **options)
            app = mcp.server(gateway, run=run_options).streamable_http_app()
        elif request.param == "sdk":
            shop = MCPServer("shop")
            shop.tool()(function)
            app = mcp.instrument(shop, gateway, tools=tools, run=run_options).streamable_http_app()
        else:
            shop = FastMCP("shop")
            shop.tool(function)
            app = fastmcp.instrument(shop, gateway, tools=tools, run=run_options).http_app()
        async with serve_mcp_app(app) as url:
            yield url

    return serve_function


@pytest.mark.parametrize("run_options", [None, {"labels": {"region": "eu"}}])
def test_concurrent_calls_join_their_callers_runs(serve_tool, mode, run_options, spans):
    async def lookup(order_id: str) -> str:
        """Look up an order."""
        await asyncio.sleep(0.01)
        return "shipped"

    async def call_in_run(client, run_id):
        with toolgauge.run(id=run_id):
            assert not (await client.call_tool("lookup", {"order_id": run_id})).is_error

    async def run_scenario():
        async with serve_tool(lookup, run_options, side_effect="read") as url:
            connecting_run = toolgauge.run(id="opener").start()
            async with Client(url, mode=mode) as client:
                connecting_run.end()
                await asyncio.gather(call_in_run(client, "a"), call_in_run(client, "b"))
                await client.call_tool("lookup", {"order_id": "no run"})

    asyncio.run(run_scenario())
    assert sorted(select_calls(spans, "run_id", "result_status"), key=str) == [
        ("a", "success"),
        ("b", "success"),
        (None, "success"),
    ]


def test_write_cancelled_by_caller_is_not_repeated(serve_tool, mode, spans):
    refunds, has_started = [], asyncio.Event()

    async def refund(order_id: str) -> dict[str, str]:
        """Refund an order."""
        refunds.append(order_id)
        if order_id == "slow":
            has_started.set()
            await asyncio.sleep(1)
        return {"refunded": order_id}

    async def run_scenario():
        async with serve_tool(refund, idempotency_key="order_id") as url, Client(url, mode=mode) as client:
            first, repeat = [await client.call_tool("refund", {"order_id": "A1"}) for _ in range(2)]
            assert first.structured_content == repeat.structured_content == {"refunded": "A1"}
            slow_call = asyncio.create_task(client.call_tool("refund", {"order_id": "slow"}))
            await has_started.wait()
            slow_call.cancel()
            await asyncio.wait([slow_call])
            await client.call_tool("refund", {"order_id": "slow"})

    asyncio.run(run_scenario())
    assert refunds == ["A1", "slow"]
    assert select_calls(spans, "idempotency_outcome")[:2] == [("new",), ("replayed",)]
    assert count_calls(spans) == 4
