"""What each framework's adapter adds to a tool call, compared with the framework's own cost."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

import toolgauge
from benchmarks.measurement import create_row

CALLS_PER_RUN = 20
AgentRun = Callable[[], Awaitable[object]]
# The arguments for the adapter, or None for no adapter.
AdapterArguments = tuple[toolgauge.Gateway, ...] | None


async def search(query: str, limit: int) -> str:
    """Search the help pages."""
    return query


def build_arguments(index: int) -> dict[str, Any]:
    return {"query": f"returns {index}", "limit": 3}


async def create_langchain_run(adapter_arguments: AdapterArguments, stack: AsyncExitStack) -> AgentRun:
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    from toolgauge.integrations.langchain import instrument

    graph = StateGraph(MessagesState).add_node("tools", ToolNode([search])).add_edge(START, "tools").compile()
    graph = graph if adapter_arguments is None else instrument(graph, *adapter_arguments)
    calls = [
        {"id": str(index), "name": "search", "args": build_arguments(index)} for index in range(CALLS_PER_RUN)
    ]
    return lambda: graph.ainvoke({"messages": [AIMessage("", tool_calls=calls)]})


async def create_openai_agents_run(adapter_arguments: AdapterArguments, stack: AsyncExitStack) -> AgentRun:
    from agents import Agent, RunConfig, Runner, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    from toolgauge.integrations.openai_agents import instrument

    agent = Agent(name="support", tools=[function_tool(search)])
    agent = agent if adapter_arguments is None else instrument(agent, *adapter_arguments)
    turns = [
        [
            function_call("search", build_arguments(index), call_id=str(index))
            for index in range(CALLS_PER_RUN)
        ],
        [assistant_message("ok")],
    ]
    return lambda: Runner.run(
        agent, "help", run_config=RunConfig(ScriptedModel(turns), tracing_disabled=True)
    )


async def create_pydantic_ai_run(adapter_arguments: AdapterArguments, stack: AsyncExitStack) -> AgentRun:
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    from toolgauge.integrations.pydantic_ai import Toolgauge

    async def create_response(messages: list[Any], info: object) -> ModelResponse:
        if len(messages) > 1:
            return ModelResponse([TextPart("ok")])
        return ModelResponse(
            [ToolCallPart("search", build_arguments(index), str(index)) for index in range(CALLS_PER_RUN)]
        )

    capabilities = [] if adapter_arguments is None else [Toolgauge(*adapter_arguments)]
    agent = Agent(FunctionModel(create_response), name="support", tools=[search], capabilities=capabilities)
    return lambda: agent.run("help")


async def create_mcp_server_run(adapter_arguments: AdapterArguments, stack: AsyncExitStack) -> AgentRun:
    from mcp import Client
    from mcp.server import MCPServer

    from toolgauge.integrations.mcp import instrument

    server = MCPServer("shop", log_level="WARNING")
    server.tool()(search)
    client = await stack.enter_async_context(
        Client(server if adapter_arguments is None else instrument(server, *adapter_arguments))
    )

    async def run_agent() -> None:
        for index in range(CALLS_PER_RUN):
            await client.call_tool("search", build_arguments(index))

    return run_agent


FRAMEWORKS = {
    "LangGraph": create_langchain_run,
    "OpenAI Agents": create_openai_agents_run,
    "Pydantic AI": create_pydantic_ai_run,
    "An MCP server": create_mcp_server_run,
}


async def measure_call_microseconds(
    create_run: Callable[..., Awaitable[AgentRun]], round_count: int
) -> list[float]:
    """Return the minimum CPU time per call over interleaved rounds: uninstrumented, observed and governed."""
    async with AsyncExitStack() as stack:
        agent_runs = [
            await create_run(adapter_arguments, stack)
            for adapter_arguments in (None, (), (toolgauge.Gateway(),))
        ]
        min_microseconds = [float("inf")] * len(agent_runs)
        for _ in range(round_count):
            for index, run_agent in enumerate(agent_runs):
                start_time = time.thread_time()
                await run_agent()
                min_microseconds[index] = min(
                    min_microseconds[index], (time.thread_time() - start_time) / CALLS_PER_RUN * 1e6
                )
    return min_microseconds


def run_suite(quick: bool) -> list[dict]:
    os.environ |= {
        "LANGSMITH_TRACING": "false",
        "LANGCHAIN_TRACING_V2": "false",
        "PYDANTIC_AI_NO_BANNER": "1",
    }
    rows = []
    for name, create_run in FRAMEWORKS.items():
        baseline, *adapted_costs = asyncio.run(measure_call_microseconds(create_run, 5 if quick else 100))
        for verb, cost in zip(("observing", "governing"), adapted_costs, strict=True):
            rows.append(
                create_row(
                    f"{name}: {verb} adds",
                    cost - baseline,
                    "µs per call",
                    "the framework's own work",
                    baseline,
                )
            )
    return rows
