"""The adapters with a real collector: each call and run is counted once, however many emitters report it."""

import asyncio
import os
import subprocess
import sys
from functools import partial

import pytest
from mcp import Client, StdioServerParameters

import toolgauge
from tests.gateway.integrations.helpers import select_calls
from tests.gateway.integrations.scripted_agents import RUN_MODES, OpenAIAgent, PydanticAIAgent
from tests.support.commands import REPOSITORY_ROOT
from toolgauge.integrations.mcp import instrument_client


@pytest.mark.parametrize(
    "arguments",
    [
        "LangChainAgent openinference",
        "LangChainAgent openllmetry",
        "LangChainAgent openinference openllmetry",
        "OpenAIAgent openinference",
        "OpenAIAgent openllmetry",
        "PydanticAIAgent built-in",
    ],
)
def test_calls_and_runs_count_once_with_third_party_instrumentation(arguments, collector, tmp_path):
    command = [sys.executable, "-m", "tests.gateway.integrations.traced_agent", collector.url, tmp_path]
    process = subprocess.run(
        [*command, *arguments.split()], cwd=REPOSITORY_ROOT, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "toolgauge could not" not in process.stderr

    expected = {"resumed": ("success", [("refund", "success", 0, "new")])}
    search_row = ("search", "success", None, None)
    for mode in RUN_MODES:
        error_rows = [("search", "error", None, None), ("stock", "error", None, None)]
        write_rows = [("refund", "success", 0, "new"), ("refund", "success", 0, "replayed")]
        expected |= {
            f"observed {mode}": (
                "success",
                [("order.get", "success", None, None), search_row, search_row, *error_rows],
            ),
            f"failed {mode}": ("failure", [search_row]),
            f"writes {mode}": ("success", [*write_rows, ("search", "rejected", 0, None)]),
            f"lookup {mode}": ("success", [("order.get", "success", 2, None)]),
            f"track {mode}": ("success", [("track", "success", 2, None)]),
        }
    runs = collector.sql("select run_id, task_id, outcome from runs").rows()
    calls = collector.sql(
        "select run_id, tool_name, result_status, retry_count, idempotency_outcome from tool_calls"
    )
    assert sorted(str(task_id) for _, task_id, _ in runs) == sorted(expected)
    assert {
        task_id: (outcome, sorted((call[1:] for call in calls.rows() if call[0] == run_id), key=str))
        for run_id, task_id, outcome in runs
    } == {
        task_id: (outcome, sorted(call_rows, key=str)) for task_id, (outcome, call_rows) in expected.items()
    }
    assert len(calls) == sum(len(call_rows) for _, call_rows in expected.values())


def test_observed_tool_outside_run_counts_once_with_openinference(collector):
    command = [sys.executable, "-m", "tests.gateway.integrations.observed_chain", collector.url]
    process = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
    calls = collector.sql("select tool_name, tool_version is not null from tool_calls order by started_at")
    assert calls.rows() == [("search", True), ("search", True), ("track", True), ("search", True)]


MCP_CALLS = [
    ("refund", {"order_id": "A1"}),
    ("refund", {"order_id": "A1"}),
    ("stock", {"sku": "X"}),
    ("flush_events", {}),
]


def build_server_parameters(collector_url, store_directory, server_kind, is_traced):
    """Return the stdio parameters that start shop_server.py."""
    arguments = [collector_url, str(store_directory), server_kind, str(is_traced)]
    return {
        "command": sys.executable,
        "args": ["-m", "tests.gateway.integrations.shop_server", *arguments],
        "cwd": str(REPOSITORY_ROOT),
        "env": dict(os.environ),
    }


async def call_from_mcp_client(server_parameters, is_instrumented):
    async with Client(StdioServerParameters(**server_parameters)) as client:
        if is_instrumented:
            instrument_client(client)
        with toolgauge.run():
            for call in MCP_CALLS:
                await client.call_tool(*call)


async def call_from_openai_agent(server_parameters):
    from agents.mcp import MCPServerStdio

    async with MCPServerStdio(server_parameters, client_session_timeout_seconds=120) as connected_server:
        await OpenAIAgent(
            [], [[call] for call in MCP_CALLS], agent_options={"mcp_servers": [connected_server]}
        ).run_async()


async def call_from_pydantic_ai_agent(server_parameters):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    toolset = MCPToolset(StdioTransport(**server_parameters, keep_alive=False), init_timeout=120)
    await PydanticAIAgent(
        [], [[call] for call in MCP_CALLS], agent_options={"toolsets": [toolset]}
    ).run_async()


@pytest.mark.parametrize(
    ("server_kind", "is_traced", "call_server"),
    [
        ("sdk", False, partial(call_from_mcp_client, is_instrumented=False)),
        ("sdk", True, partial(call_from_mcp_client, is_instrumented=True)),
        ("fastmcp", True, partial(call_from_mcp_client, is_instrumented=True)),
        ("gateway", True, call_from_openai_agent),
        ("sdk", False, call_from_pydantic_ai_agent),
    ],
)
def test_run_propagates_over_mcp_to_server_process(server_kind, is_traced, call_server, collector, tmp_path):
    toolgauge.setup(service="support", release="1", endpoint=collector.url)
    asyncio.run(call_server(build_server_parameters(collector.url, tmp_path, server_kind, is_traced)))
    assert toolgauge.flush(60)

    ((run_id, outcome),) = collector.sql("select run_id, outcome from runs").rows()
    calls = collector.sql(
        "select run_id, service, tool_name, result_status, idempotency_outcome from tool_calls"
        " where tool_name != 'flush_events' order by started_at"
    )
    assert outcome == "success"
    assert calls.rows() == [
        (run_id, "support", "refund", "success", "new"),
        (run_id, "support", "refund", "success", "replayed"),
        (run_id, "support", "stock", "timeout", None),
    ]


def test_openai_agents_adapter_records_mcp_tool_error(collector, tmp_path, spans):
    server_parameters = build_server_parameters(collector.url, tmp_path, "sdk", is_traced=False)
    asyncio.run(call_from_openai_agent(server_parameters))
    assert select_calls(spans, "tool_name", "result_status")[1:3] == [
        ("refund", "success"),
        ("stock", "error"),
    ]
