"""The MCP server middleware, client wrapper and gateway server, through the real protocol."""

import asyncio
import json
from typing import NamedTuple

import pytest
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError as FastMcpToolError
from mcp import Client, MCPError, types
from mcp.server import MCPServer, Server
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

import toolgauge
from tests.gateway.integrations.helpers import KEYED_REFUND, REFUND_CALL, list_runs, select_calls
from toolgauge import providers
from toolgauge.contracts._tool_list import get_side_effect
from toolgauge.integrations import fastmcp, mcp


class ClientResult(NamedTuple):
    is_error: bool
    text: str
    structured_content: dict | None


@pytest.fixture(params=["sdk", "fastmcp"])
def create_shop(request):
    """A function that builds a server, and returns it with the list of its refunds."""

    def build_server(gateway=None, *, instrumented=True, pending_errors=(), **options):
        server = (MCPServer if request.param == "sdk" else FastMCP)("shop")
        refunds, pending_errors = [], list(pending_errors)

        @server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
        def lookup(order_id: str) -> str:
            """Look up an order."""
            if pending_errors:
                raise pending_errors.pop()
            return "shipped"

        @server.tool()
        def refund(order_id: str) -> dict[str, str]:
            """Refund an order."""
            refunds.append(order_id)
            if pending_errors:
                raise pending_errors.pop()
            return {"refunded": order_id}

        if instrumented:
            for _ in range(2):  # The second middleware must replace the first.
                (mcp if request.param == "sdk" else fastmcp).instrument(server, gateway, **options)
        return (server if request.param == "sdk" else server._mcp_server), refunds

    return build_server


def call_tools(server, *calls, prepare_client=lambda client: client, **options):
    """Make `calls` in one client session, and return a `ClientResult` for each."""

    async def run_session():
        results = []
        async with Client(server, **options) as client:
            prepare_client(client)
            for tool_call in calls:
                result = await client.call_tool(*tool_call)
                results.append(
                    ClientResult(result.is_error, result.content[0].text, result.structured_content)
                )
        return results

    return asyncio.run(run_session())


def test_middleware_records_calls_without_changing_results(create_shop, spans):
    calls = [REFUND_CALL, REFUND_CALL, ("lookup", {"order_id": "A1"}), ("lookup", {}), ("nothing", {})]
    baseline_results = call_tools(
        create_shop(instrumented=False, pending_errors=[TimeoutError("slow")])[0], *calls
    )
    assert call_tools(create_shop(pending_errors=[TimeoutError("slow")])[0], *calls) == baseline_results
    assert select_calls(spans, "tool_name", "result_status", "error_code", "side_effect") == [
        ("refund", "timeout", "TimeoutError", None),
        ("refund", "success", None, None),
        ("lookup", "success", None, "read"),
        ("lookup", "error", "invalid_arguments", "read"),
        ("nothing", "error", "unknown_tool", None),
    ]
    assert list_runs(spans) == []


def test_middleware_retries_only_tools_annotated_read_only(create_shop, gateway, spans):
    server, refunds = create_shop(gateway, pending_errors=[ConnectionError(), ConnectionError()])
    refund_result, lookup_result = call_tools(server, REFUND_CALL, ("lookup", {"order_id": "A1"}))
    assert (refunds, refund_result.is_error, lookup_result[:2]) == (["A1"], True, (False, "shipped"))
    assert select_calls(spans, "retry_count") == [(0,), (1,)]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_replay_returns_first_result(mode, create_shop, gateway):
    server, refunds = create_shop(gateway, tools={"*": {"idempotency_key": "order_id"}})
    results = call_tools(server, REFUND_CALL, REFUND_CALL, *[("lookup", {"order_id": "A1"})] * 2, mode=mode)
    assert refunds == ["A1"]
    assert (json.loads(results[0].text), results[0].structured_content) == (
        json.loads(results[1].text),
        results[1].structured_content,
    )
    assert results[2] == results[3] == (False, "shipped", {"result": "shipped"})


def test_timed_out_write_holds_key(create_shop, gateway):
    server, refunds = create_shop(gateway, pending_errors=[TimeoutError()], tools=KEYED_REFUND)
    results = call_tools(server, REFUND_CALL, REFUND_CALL)
    assert refunds == ["A1"]
    assert [(is_error, json.loads(text)["outcome_unknown"]) for is_error, text, _ in results] == [
        (True, True)
    ] * 2


@pytest.mark.parametrize("server_kind", ["sdk", "fastmcp"])
@pytest.mark.parametrize("is_tool_error", [False, True])
def test_failed_write_reveals_no_more_than_plain_server(server_kind, is_tool_error, gateway, spans):
    server = MCPServer("shop") if server_kind == "sdk" else FastMCP("shop", mask_error_details=True)
    tool_error_class = ToolError if server_kind == "sdk" else FastMcpToolError

    @server.tool()
    def refund(order_id: str) -> str:
        raise (tool_error_class if is_tool_error else ValueError)("no row in ledger_eu")

    (mcp if server_kind == "sdk" else fastmcp).instrument(server, gateway, tools=KEYED_REFUND)
    first, repeat = call_tools(
        server if server_kind == "sdk" else server._mcp_server, REFUND_CALL, REFUND_CALL
    )
    assert ("ledger_eu" in first.text, "ledger_eu" in repeat.text) == (is_tool_error, False)
    assert "It may have taken effect" in json.loads(first.text)["hint"]
    assert spans[0].error == "no row in ledger_eu"


def test_scopes_come_from_server_not_from_caller(create_shop, gateway, spans):
    tools = {"refund": {"scopes": ["refunds"]}}
    with toolgauge.run(scopes=["refunds"]):
        assert "permission_denied" in call_tools(create_shop(gateway, tools=tools)[0], REFUND_CALL)[0].text
    spans.clear()
    server, refunds = create_shop(
        gateway, tools=tools, run=lambda context: {"scopes": ["refunds"], "tenant": "acme"}
    )
    call_tools(server, REFUND_CALL)
    assert (refunds, select_calls(spans, "run_id"), list_runs(spans)) == (["A1"], [(None,)], [])
    assert spans[0].attributes["toolgauge.label.tenant"] == "acme"


def test_server_span_is_child_of_client_span(create_shop, spans):
    with toolgauge.run() as run:
        call_tools(
            create_shop()[0],
            REFUND_CALL,
            prepare_client=lambda client: mcp.instrument_client(mcp.instrument_client(client)),
        )
    server_span, client_span, run_span = spans
    assert (server_span.parent_id, client_span.parent_id) == (client_span.span_id, run_span.span_id)
    assert server_span.trace_id == run_span.trace_id
    assert select_calls(spans, "run_id") == [(run.id,)] * 2


def test_client_records_is_error_and_ignores_annotations(create_shop, gateway, spans):
    server, _ = create_shop(instrumented=False, pending_errors=[ConnectionError()])
    results = call_tools(
        server,
        ("lookup", {"order_id": "A1"}),
        prepare_client=lambda client: mcp.instrument_client(client, gateway),
    )
    assert results[0].is_error is True
    assert select_calls(spans, "result_status", "retry_count", "side_effect") == [("error", 0, None)]


def test_client_replays_keyed_write(create_shop, gateway):
    server, refunds = create_shop(instrumented=False)
    results = call_tools(
        server,
        REFUND_CALL,
        REFUND_CALL,
        prepare_client=lambda client: mcp.instrument_client(client.session, gateway, tools=KEYED_REFUND),
    )
    assert (refunds, [result.structured_content for result in results]) == (["A1"], [{"refunded": "A1"}] * 2)


def test_governed_tool_receives_its_context(gateway):
    server = MCPServer("shop")

    @server.tool()
    async def get_server_name(ctx: Context) -> str:
        return ctx.mcp_server.name

    assert call_tools(mcp.instrument(server, gateway), ("get_server_name", {}))[0].text == "shop"


def test_low_level_server_records_input_request_as_interrupt(gateway, spans):
    async def list_tools(ctx, params):
        schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
        return types.ListToolsResult(tools=[types.Tool(name="double", input_schema=schema)])

    async def call_tool(ctx, params):
        if params.request_state is None:
            return types.InputRequiredResult(request_state="again")
        return types.CallToolResult(content=[types.TextContent(text=str(params.arguments["n"] * 2))])

    server = mcp.instrument(Server("low", on_list_tools=list_tools, on_call_tool=call_tool), gateway)
    assert call_tools(server, ("double", {"n": "4"}))[0].text == "8"
    assert select_calls(spans, "result_status") == [("interrupted",), ("success",)]


def test_gateway_server_lists_and_calls_only_exposed_tools(gateway, spans):
    refunds = []

    @gateway.tool(name="order.get", side_effect="read")
    def get_order(order_id: str, tenant: str = toolgauge.injected()) -> dict:
        """Look up an order."""
        return {"id": order_id, "tenant": tenant}

    @gateway.tool(side_effect="write_high", approval=None, idempotency_key="order_id")
    def refund(order_id: str) -> None:
        refunds.append(order_id)

    async def list_tool_hints(server):
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
        return {
            tool.name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint) for tool in tools
        }

    default_server = mcp.server(gateway)
    full_server = mcp.server(gateway, write_high=True, run={"tenant": "acme"})
    assert asyncio.run(list_tool_hints(default_server)) == {"order.get": (True, None)}
    assert asyncio.run(list_tool_hints(mcp.server(gateway, tools=["refund"]))) == {"refund": (False, True)}
    with pytest.RaisesGroup(MCPError, allow_unwrapped=True, flatten_subgroups=True):
        call_tools(default_server, REFUND_CALL)
    assert (refunds, select_calls(spans, "error_code")) == ([], [("unknown_tool",)])

    with toolgauge.run() as run:
        results = call_tools(
            full_server,
            ("order.get", {"order_id": "A1"}),
            ("order.get", {}),
            REFUND_CALL,
            REFUND_CALL,
            mode="legacy",
        )
    assert results[0].structured_content == {"id": "A1", "tenant": "acme"}
    assert [result.is_error for result in results] == [False, True, False, False]
    assert (refunds, set(select_calls(spans, "run_id")[1:])) == (["A1"], {(run.id,)})


@pytest.mark.parametrize("options", [{"side_effect": "read", "retries": 0}, {"idempotency_key": "order_id"}])
@pytest.mark.parametrize(
    ("error", "is_public"),
    [
        (RuntimeError("no row in ledger_eu."), False),
        (TimeoutError("ledger_eu"), False),
        (ToolError("no row in ledger_eu"), True),
        (toolgauge.ToolError("not_found", "no row in ledger_eu"), True),
    ],
)
def test_gateway_server_withholds_unexpected_exception_text(error, is_public, options, gateway, spans):
    @gateway.tool(**options)
    def refund(order_id: str) -> str:
        raise error

    turn = providers.MCP(gateway).run({"name": "refund", "arguments": {"order_id": "A2"}})
    assert ("ledger_eu" in json.dumps(turn.messages)) == is_public
    (is_error, text, _), (_, repeat_text, _) = call_tools(mcp.server(gateway), REFUND_CALL, REFUND_CALL)
    assert (is_error, "ledger_eu" in text) == (True, is_public)
    assert is_public or "ledger_eu" not in repeat_text
    assert "ledger_eu" in spans[1].error


def test_gateway_server_withholds_store_error_text(gateway, monkeypatch):
    def raise_store_error(*args, **options):
        raise toolgauge.StoreError("db-7.internal is unreachable")

    gateway.tool(lambda order_id: None, name="refund", idempotency_key="order_id")
    monkeypatch.setattr(gateway.context.repository, "read", raise_store_error)
    ((_, text, _),) = call_tools(mcp.server(gateway), REFUND_CALL)
    assert (json.loads(text)["error_code"], "db-7" in text) == ("store_unavailable", False)


@pytest.mark.parametrize(
    ("hints", "expected"),
    [
        ({"title": "Refund"}, None),
        ({"readOnlyHint": True, "destructiveHint": True}, "read"),
        ({"readOnlyHint": False}, "write_high"),
        ({"destructiveHint": True}, "write_high"),
        ({"destructiveHint": False}, "write_low"),
    ],
)
def test_annotations_give_same_side_effect_in_events_and_contracts(hints, expected, gateway, spans):
    server = MCPServer("shop")
    server.tool("refund", annotations=types.ToolAnnotations.model_validate(hints))(lambda order_id: "done")
    assert call_tools(mcp.instrument(server, gateway), REFUND_CALL)[0].text == "done"
    assert select_calls(spans, "side_effect") == [(expected,)]
    assert get_side_effect({"annotations": hints}) == expected


def test_write_without_idempotency_or_business_key_is_rejected(create_shop, gateway):
    server, refunds = create_shop(gateway, tools={"refund": {"business_key": lambda arguments: None}})
    (result,) = call_tools(server, REFUND_CALL)
    assert (json.loads(result.text)["error_code"], refunds) == ("idempotency_key_missing", [])


def test_worker_outliving_request_records_its_own_run(spans):
    server, workers, is_request_done = MCPServer("shop"), [], asyncio.Event()

    async def run_job():
        await is_request_done.wait()
        with toolgauge.run(id="job") as run:
            run.fail("no stock")

    @server.tool()
    async def enqueue() -> None:
        workers.append(asyncio.create_task(run_job()))

    async def call_tool():
        async with Client(mcp.instrument(server, run={"tenant": "acme"})) as client:
            await client.call_tool("enqueue", {})
            is_request_done.set()
            await workers[0]

    asyncio.run(call_tool())
    assert list_runs(spans) == [("job", "failure")]
