"""A script that runs agents under both toolgauge and a third-party instrumentation of their framework.

Arguments: COLLECTOR_URL STORE_DIRECTORY AGENT_CLASS EMITTER...
"""

import asyncio
import os
import sys
from contextlib import suppress

import toolgauge
from tests.gateway.integrations import scripted_agents
from tests.gateway.integrations.application_tracing import set_up_application_tracing

collector_url, store_directory, agent_class_name, *emitters = sys.argv[1:]
provider = set_up_application_tracing(collector_url, "support", "1")
toolgauge.setup(service="support", release="1", endpoint=collector_url)

if agent_class_name == "OpenAIAgent":
    import agents

    agents.set_trace_processors([])  # The Agents SDK's default processor would upload the traces.
    del os.environ["OPENAI_AGENTS_DISABLE_TRACING"]
    agents.set_tracing_disabled(False)
for emitter in emitters:
    match agent_class_name, emitter:
        case "LangChainAgent", "openinference":
            from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
        case "LangChainAgent", "openllmetry":
            from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
        case "OpenAIAgent", "openinference":
            from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor as Instrumentor
        case "OpenAIAgent", "openllmetry":
            from opentelemetry.instrumentation.openai_agents import OpenAIAgentsInstrumentor as Instrumentor
        case "PydanticAIAgent", "built-in":
            from pydantic_ai import Agent

            Agent.instrument_all()
            continue
    Instrumentor().instrument()

gateway = toolgauge.Gateway(store=f"{store_directory}/keys.db")
pending_errors = []


def search(query: str) -> str:
    """Search."""
    return "found"


def stock(sku: str) -> dict:
    """Look up the stock."""
    return {"error": "not_found"}


@toolgauge.observe(name="order.get")
def lookup(order_id: str) -> str:
    """Look up an order."""
    if pending_errors:
        raise pending_errors.pop()
    return "shipped"


def track(order_id: str) -> str:
    """Track a parcel."""
    if pending_errors:
        raise pending_errors.pop()
    return "on its way"


def refund(order_id: str) -> str:
    """Refund."""
    return "refunded"


def run_agent(task_id, mode, script, gateway=None, **options):
    functions = [search, stock, lookup, track, refund]
    agent = getattr(scripted_agents, agent_class_name)(
        functions, script, gateway, run={"task_id": task_id}, **options
    )
    with suppress(ConnectionError):
        agent.run(mode)


for mode in scripted_agents.RUN_MODES:
    order_arguments = {"order_id": mode}
    duplicate_searches = [("search", {"query": "a"})] * 2
    run_agent(
        f"observed {mode}",
        mode,
        [duplicate_searches, [("stock", {"sku": "X"})], [("lookup", order_arguments)], [("search", {})]],
    )
    run_agent(f"failed {mode}", mode, [duplicate_searches[:1], ConnectionError("the model is down")])
    tools = {"refund": {"idempotency_key": "order_id"}, "search": {"scopes": ["search"]}}
    run_agent(
        f"writes {mode}",
        mode,
        [[("refund", order_arguments)], [("refund", order_arguments)], duplicate_searches[:1]],
        gateway,
        tools=tools,
    )
    for name in ("lookup", "track"):
        pending_errors[:] = [ConnectionError(), ConnectionError()]
        run_agent(
            f"{name} {mode}",
            mode,
            [[(name, order_arguments)]],
            gateway,
            tools={name: {"side_effect": "read", "backoff": 0}},
        )

if agent_class_name == "OpenAIAgent":
    # The trace's metadata carries the run's id to a process without the paused run's state.
    from toolgauge.integrations import _openai_agents_runs

    tools = {"refund": {"side_effect": "write_high"}}
    agent = scripted_agents.OpenAIAgent(
        [refund], [[("refund", order_arguments)]], gateway, tools=tools, run={"task_id": "resumed"}
    )
    agent.run()
    _openai_agents_runs._paused_run_ids.clear()
    state = asyncio.run(
        agents.RunState.from_string(agent.framework_agent, agent.result.to_state().to_string())
    )
    state.approve(state.get_interruptions()[0])
    agent.run("async", state)
if agent_class_name == "LangChainAgent":
    from langgraph.checkpoint.memory import InMemorySaver

    options = {
        "tools": {"refund": {"side_effect": "write_high"}},
        "agent_options": {"checkpointer": InMemorySaver()},
    }
    graph = scripted_agents.LangChainAgent(
        [refund], [[("refund", order_arguments)]], gateway, run={"task_id": "resumed"}, **options
    ).framework_agent
    thread_config = {"configurable": {"thread_id": "t"}}
    gateway.approve(
        graph.invoke({"messages": ["help"]}, thread_config)["__interrupt__"][0].value["approval_id"], by="ann"
    )
    graph.invoke(None, thread_config)
if agent_class_name == "PydanticAIAgent":
    from pydantic_ai import DeferredToolRequests, DeferredToolResults

    options = {
        "tools": {"refund": {"side_effect": "write_high"}},
        "agent_options": {"output_type": [str, DeferredToolRequests]},
    }
    agent = scripted_agents.PydanticAIAgent(
        [refund], [[("refund", order_arguments)]], gateway, run={"task_id": "resumed"}, **options
    )
    agent.run()
    approvals = DeferredToolResults(approvals={"call_0": True})
    agent.run("sync", None, message_history=agent.result.all_messages(), deferred_tool_results=approvals)

provider.shutdown()
assert toolgauge.flush(60)
