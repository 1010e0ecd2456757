"""Which failures release a write's key under each adapter, checked by counting the tool's attempts."""

import asyncio
from contextlib import suppress
from typing import Annotated

import httpx
import pytest
from agents import ModelBehaviorError
from agents.mcp import MCPServerStreamableHttp
from fastmcp import Client as FastMCPClient
from fastmcp import FastMCP
from fastmcp import exceptions as fastmcp_errors
from langchain_core.tools import StructuredTool, ToolException
from mcp import Client, MCPError, UrlElicitationRequiredError, types
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import AfterValidator, Field, TypeAdapter
from pydantic_ai import ModelRetry
from pydantic_ai.mcp import MCPToolset

import toolgauge
from tests.gateway.integrations.helpers import (
    KEYED_REFUND,
    REFUND_CALL,
    count_calls,
    select_calls,
    serve_mcp_app,
)
from tests.gateway.integrations.scripted_agents import (
    AGENT_CLASSES,
    LangChainAgent,
    OpenAIAgent,
    PydanticAIAgent,
)
from toolgauge.integrations import fastmcp, mcp

KEY_OPTIONS = KEYED_REFUND["refund"]
SERVER_KINDS = ["sdk", "fastmcp"]


def call_tool_twice(adapter, function, gateway, **options):
    """Call `function` twice through `adapter`, an agent class or an MCP side, ignoring exceptions."""
    tools = {"refund": options}
    if adapter in AGENT_CLASSES:
        for _ in range(2):
            with suppress(Exception):
                adapter([function], [[REFUND_CALL]], gateway, tools=tools).run()
        return
    if adapter == "fastmcp":
        server = fastmcp.instrument(FastMCP("shop", tools=[function]), gateway, tools=tools)._mcp_server
    else:
        server = MCPServer("shop")
        server.tool()(function)
        if adapter == "sdk":
            mcp.instrument(server, gateway, tools=tools)

    async def call_tools():
        async with Client(server, mode="legacy") as client:
            if adapter == "client":
                mcp.instrument_client(client, gateway, tools=tools)
            for _ in range(2):
                with suppress(MCPError):
                    await client.call_tool(*REFUND_CALL)

    asyncio.run(call_tools())


def create_flaky_refund_tool(create_error):
    """Return a refund function whose first attempt raises, and the list of its attempts."""
    attempts = []

    def refund(order_id: str) -> str:
        """Refund an order."""
        attempts.append(order_id)
        if len(attempts) == 1:
            raise create_error()
        return "refunded"

    return refund, attempts


def create_http_error(status=403):
    request = httpx.Request("POST", "http://127.0.0.1/refunds")
    return httpx.HTTPStatusError("refused", request=request, response=httpx.Response(status, request=request))


def create_elicitation_error():
    params = types.ElicitRequestURLParams(message="Sign in", url="http://127.0.0.1/login", elicitation_id="e")
    return UrlElicitationRequiredError([params])


BODY_ERRORS = {
    "ModelRetry": lambda: ModelRetry("The service answered 504."),
    "ToolException": lambda: ToolException("The service answered 504."),
    "ModelBehaviorError": lambda: ModelBehaviorError("Invalid JSON input for tool refund: {"),
    "MCP ToolError": lambda: ToolError("The service answered 504."),
    "FastMCP ToolError": lambda: fastmcp_errors.ToolError("The service answered 504."),
    "FastMCP ValidationError": lambda: fastmcp_errors.ValidationError("The receipt has no address."),
    "pydantic ValidationError": lambda: TypeAdapter(int).validate_python("receipt"),
    "nested unknown tool": lambda: MCPError(types.INVALID_PARAMS, "Unknown tool: send_receipt"),
    "nested invalid params": lambda: MCPError(types.INVALID_PARAMS, "The receipt has no address."),
    "nested capability": lambda: MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "No sampling."),
    "HTTP 403": create_http_error,
}


@pytest.mark.parametrize("adapter", [*AGENT_CLASSES, *SERVER_KINDS, "client"])
def test_error_from_tool_body_keeps_key_held(adapter):
    for name, create_error in BODY_ERRORS.items():
        gateway = toolgauge.Gateway(":memory:")
        refund, attempts = create_flaky_refund_tool(create_error)
        call_tool_twice(adapter, refund, gateway, **KEY_OPTIONS)
        assert (attempts, len(gateway.unsettled())) == (["A1"], 1), name


@pytest.mark.parametrize("adapter", [*AGENT_CLASSES, *SERVER_KINDS])
def test_nested_header_mismatch_keeps_key_held(adapter, gateway):
    refund, attempts = create_flaky_refund_tool(
        lambda: MCPError(types.HEADER_MISMATCH, "The receipt's header is missing.")
    )
    call_tool_twice(adapter, refund, gateway, **KEY_OPTIONS)
    assert attempts == ["A1"]


@pytest.mark.parametrize("adapter", [*AGENT_CLASSES, *SERVER_KINDS])
def test_tool_error_with_no_effect_releases_key(adapter, gateway, spans):
    refund, _ = create_flaky_refund_tool(lambda: toolgauge.ToolError("locked", no_effect=True))
    call_tool_twice(adapter, refund, gateway, **KEY_OPTIONS)
    assert select_calls(spans, "error_code", "idempotency_outcome") == [("locked", "new"), (None, "new")]


@pytest.mark.parametrize("adapter", [*AGENT_CLASSES, *SERVER_KINDS])
@pytest.mark.parametrize(("status", "attempt_count"), [(403, 2), (504, 1)])
def test_single_request_releases_key_only_after_http_refusal(adapter, status, attempt_count, gateway):
    refund, attempts = create_flaky_refund_tool(lambda: create_http_error(status))
    call_tool_twice(adapter, refund, gateway, **KEY_OPTIONS, single_request=True)
    assert len(attempts) == attempt_count


@pytest.mark.parametrize(("is_single_request", "attempt_count"), [(True, 2), (False, 1)])
def test_model_retry_is_classified_by_its_cause(is_single_request, attempt_count, gateway):
    def raise_model_retry():
        raise ModelRetry("Try another card.") from create_http_error(402)

    refund, attempts = create_flaky_refund_tool(raise_model_retry)
    call_tool_twice(PydanticAIAgent, refund, gateway, **KEY_OPTIONS, single_request=is_single_request)
    assert len(attempts) == attempt_count


@pytest.mark.parametrize("adapter", [*AGENT_CLASSES, *SERVER_KINDS, "langchain_with_error_handler"])
def test_framework_argument_validation_releases_key(adapter, gateway, spans):
    refunds = []

    def validate_order(order_id):
        if count_calls(spans) == 0:
            raise ValueError("the order is not indexed yet")
        return order_id

    def refund(order_id: Annotated[str, AfterValidator(validate_order)]) -> str:
        """Refund an order."""
        refunds.append(order_id)
        return "refunded"

    if adapter == "langchain_with_error_handler":
        adapter, refund = LangChainAgent, StructuredTool.from_function(refund, handle_validation_error=True)
    call_tool_twice(adapter, refund, gateway, **KEY_OPTIONS)
    assert (refunds, select_calls(spans, "error_code")) == (["A1"], [("invalid_arguments",), (None,)])


@pytest.mark.parametrize("adapter", [*SERVER_KINDS, "client"])
def test_url_elicitation_is_recorded_as_interrupt(adapter, gateway, spans):
    refund, _ = create_flaky_refund_tool(create_elicitation_error)
    call_tool_twice(adapter, refund, gateway, **KEY_OPTIONS)
    assert select_calls(spans, "result_status") == [("interrupted",), ("success",)]


def test_url_elicitation_from_pydantic_ai_toolset_releases_key(gateway, spans):
    refund, attempts = create_flaky_refund_tool(create_elicitation_error)
    server = MCPServer("shop")
    server.tool()(refund)
    toolset = MCPToolset(FastMCPClient(server, mode="legacy"))
    agent = PydanticAIAgent([], [[REFUND_CALL], [REFUND_CALL]], gateway, tools=KEYED_REFUND)
    assert agent.run(toolsets=[toolset]) == "done"
    assert (len(attempts), select_calls(spans, "error_code")) == (2, [("url_elicitation_required",), (None,)])


def test_url_elicitation_from_openai_agents_server_releases_key(gateway, spans):
    refund, attempts = create_flaky_refund_tool(create_elicitation_error)
    shop = MCPServer("shop")
    shop.tool()(refund)

    async def run_agent():
        async with (
            serve_mcp_app(shop.streamable_http_app()) as url,
            MCPServerStreamableHttp({"url": url}) as server,
        ):
            options = {"tools": KEYED_REFUND, "agent_options": {"mcp_servers": [server]}}
            await OpenAIAgent([], [[REFUND_CALL], [REFUND_CALL]], gateway, **options).run_async()

    asyncio.run(run_agent())
    assert (len(attempts), select_calls(spans, "error_code")) == (2, [("url_elicitation_required",), (None,)])


@pytest.mark.parametrize("adapter", [*AGENT_CLASSES, *SERVER_KINDS, "client"])
@pytest.mark.parametrize(("is_reply_lost", "expected"), [(False, "replayed"), (True, "in_flight")])
def test_business_key_alone_prevents_second_write(adapter, is_reply_lost, expected, gateway, spans):
    refunds = []

    def refund(order_id: str) -> str:
        """Refund an order."""
        refunds.append(order_id)
        if is_reply_lost:
            raise TimeoutError
        return "refunded"

    call_tool_twice(adapter, refund, gateway, side_effect="write_low", business_key="order_id")
    assert (refunds, select_calls(spans, "idempotency_outcome")) == (["A1"], [("new",), (expected,)])


def test_governed_client_propagates_elicitation_url(gateway):
    server = MCPServer("shop")
    server.tool()(create_flaky_refund_tool(create_elicitation_error)[0])

    async def call_tool():
        async with Client(server, mode="legacy") as client:
            mcp.instrument_client(
                client, gateway, tools={"refund": KEY_OPTIONS | {"fallbacks": [lambda order_id: 1]}}
            )
            with pytest.raises(MCPError) as error_info:
                await client.call_tool(*REFUND_CALL)
            return error_info.value

    error = asyncio.run(call_tool())
    assert (error.code, error.data["elicitations"][0]["url"]) == (-32042, "http://127.0.0.1/login")


def test_governed_client_resends_after_header_mismatch(gateway, spans):
    shop, refunds = MCPServer("shop"), []

    @shop.tool()
    def refund(order_id: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Order"})]) -> str:
        refunds.append(order_id)
        return "refunded"

    async def call_tools():
        async with serve_mcp_app(shop.streamable_http_app()) as url, Client(url) as client:
            mcp.instrument_client(client, gateway, tools=KEYED_REFUND)
            return [(await client.call_tool(*REFUND_CALL)).content[0].text for _ in range(2)]

    assert asyncio.run(call_tools()) == ["refunded"] * 2
    assert refunds == ["A1"]
    assert select_calls(spans, "result_status", "idempotency_outcome") == [
        ("interrupted", "new"),
        ("success", "new"),
        ("success", "replayed"),
    ]
