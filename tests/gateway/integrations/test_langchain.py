"""The LangChain adapter with LangGraph's interrupts, resumes, middleware and injected arguments."""

import asyncio
from typing import Annotated, TypedDict

import pytest
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, Tool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime
from langgraph.types import Command, RetryPolicy, interrupt

import toolgauge
from tests.gateway.integrations.helpers import REFUND_CALL, list_outcomes, list_runs, select_calls
from tests.gateway.integrations.scripted_agents import LangChainAgent
from toolgauge._core.digests.hashing import compute_digest
from toolgauge.integrations.langchain import instrument

THREAD_CONFIG = {"configurable": {"thread_id": "t1"}}
WRITE_DECLARATIONS = {"refund": {"side_effect": "write_low"}}


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    @tool
    def refund(order_id: str) -> dict:
        """Refund an order."""
        refunds.append(order_id)
        return {"refunded": order_id}

    return refund


@tool
def ask(question: str) -> str:
    """Ask the user."""
    return interrupt(question)


def build_tool_call_state(*calls):
    calls = [{"id": f"c{index}", "name": name, "args": args} for index, (name, args) in enumerate(calls)]
    return {"messages": [AIMessage("", tool_calls=calls)]}


def build_graph(node, checkpointer=None, state=MessagesState, **options):
    builder = StateGraph(state).add_node("work", node, **options).add_edge(START, "work")
    return builder.compile(checkpointer=checkpointer)


def invoke_graph(graph, mode, input):
    if mode == "sync":
        return graph.invoke(input, THREAD_CONFIG)
    return asyncio.run(graph.ainvoke(input, THREAD_CONFIG))


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("updates_state", [False, True])
def test_resume_replays_completed_write(mode, updates_state, refund, refunds, tmp_path, spans):
    def run_conversation(prepare_graph):
        saver = InMemorySaver()

        def restart_graph():  # As in a new process: only the checkpoints and the store persist.
            return prepare_graph(build_graph(ToolNode([refund, ask]), saver))

        paused_state = invoke_graph(
            restart_graph(), mode, build_tool_call_state(REFUND_CALL, ("ask", {"question": "ok?"}))
        )
        assert paused_state["__interrupt__"][0].value == "ok?"
        update = {"messages": ["hurry"]} if updates_state else None
        final_state = invoke_graph(restart_graph(), mode, Command(resume="yes", update=update))
        return [
            (message.tool_call_id, message.content)
            for message in final_state["messages"]
            if message.type == "tool"
        ]

    baseline_messages = run_conversation(lambda graph: graph)
    assert refunds == ["A1", "A1"]
    refunds.clear()
    governed_messages = run_conversation(
        lambda graph: instrument(graph, toolgauge.Gateway(tmp_path / "keys"), tools=WRITE_DECLARATIONS)
    )
    assert (refunds, governed_messages) == (["A1"], baseline_messages)
    calls = select_calls(spans, "tool_name", "idempotency_outcome")
    assert [call for call in calls if call[0] == "refund"] == [("refund", "new"), ("refund", "replayed")]
    run_id = list_runs(spans)[0][0]
    assert list_runs(spans) == [(run_id, None), (run_id, "success")]


def test_thread_turns_are_separate_runs_with_separate_writes(refund, refunds, gateway, spans):
    graph = instrument(build_graph(ToolNode([refund]), InMemorySaver()), gateway, tools=WRITE_DECLARATIONS)
    for _ in range(2):
        graph.invoke(build_tool_call_state(REFUND_CALL), THREAD_CONFIG)
    assert refunds == ["A1", "A1"]
    assert len(dict(list_runs(spans))) == 2


def test_direct_tool_call_is_not_repeated_on_node_retry_or_resume(refund, refunds, gateway):
    (governed_refund,) = instrument([refund], gateway, tools=WRITE_DECLARATIONS)
    pending_errors = [ConnectionError()]

    class AnswerState(TypedDict):
        answer: object

    def run_node(state):
        answer = governed_refund.invoke({"order_id": "A1"})
        if pending_errors:
            raise pending_errors.pop()
        return {"answer": [answer, interrupt("ok?")]}

    graph = instrument(
        build_graph(run_node, InMemorySaver(), AnswerState, retry_policy=RetryPolicy(0.001, jitter=False))
    )
    graph.invoke({"answer": None}, THREAD_CONFIG)
    assert graph.invoke(Command(resume="yes"), THREAD_CONFIG)["answer"] == [{"refunded": "A1"}, "yes"]
    assert refunds == ["A1"]


def test_tool_outside_tool_node_is_observed_but_cannot_bypass_gateway(refund, refunds, gateway, spans):
    graph = build_graph(lambda state: {"messages": [refund.invoke(state["messages"][-1].tool_calls[0])]})
    instrument(graph).invoke(build_tool_call_state(REFUND_CALL))
    assert select_calls(spans, "tool_name", "result_status", "run_id") == [
        ("refund", "success", list_runs(spans)[0][0])
    ]
    with pytest.raises(RuntimeError, match="outside a ToolNode"):
        instrument(graph, gateway, tools=WRITE_DECLARATIONS).invoke(
            build_tool_call_state(("refund", {"order_id": "A2"}))
        )
    gateway.tool(refund.func, scopes=["refunds"])
    with pytest.raises(RuntimeError, match="outside a ToolNode"):
        instrument(graph, gateway).invoke(build_tool_call_state(("refund", {"order_id": "A3"})))
    assert refunds == ["A1"]


@pytest.mark.parametrize("is_approved", [True, False])
def test_approval_pauses_graph_with_interrupt(is_approved, refund, refunds, gateway, spans):
    tools = {"refund": {"side_effect": "write_high"}}
    graph = instrument(build_graph(ToolNode([refund]), InMemorySaver()), gateway, tools=tools)
    paused_state = graph.invoke(build_tool_call_state(REFUND_CALL), THREAD_CONFIG)
    approval_request = paused_state["__interrupt__"][0].value
    assert approval_request["arguments"] == {"order_id": "A1"}
    assert "__interrupt__" in graph.invoke(Command(resume=True), THREAD_CONFIG)
    (gateway.approve if is_approved else gateway.deny)(approval_request["approval_id"], by="ann")
    answer = graph.invoke(None, THREAD_CONFIG)["messages"][-1]
    assert (refunds, answer.status) == ((["A1"], "success") if is_approved else ([], "error"))
    assert list_outcomes(spans) == [None, None, "success"]


def test_injected_arguments_reach_tool_and_are_excluded_from_digest(gateway, spans):
    @tool
    def whoami(
        greeting: str,
        state: Annotated[dict, InjectedState],
        call_id: Annotated[str, InjectedToolCallId],
        runtime: ToolRuntime,
    ) -> str:
        """Say who is calling."""
        return f"{greeting} {len(state['messages'])} {call_id} {runtime.config['configurable']['thread_id']}"

    for optional_gateway in (None, gateway):
        graph = instrument(build_graph(ToolNode([whoami])), optional_gateway)
        state = graph.invoke(build_tool_call_state(("whoami", {"greeting": "hi"})), THREAD_CONFIG)
        assert state["messages"][-1].content == "hi 1 c0 t1"
    assert select_calls(spans, "input_digest") == [(compute_digest({"greeting": "hi"}),)] * 2


@pytest.mark.parametrize("is_governed", [False, True])
def test_subgraph_handoff_is_successful_call_in_same_run(is_governed, gateway, spans):
    @tool
    def transfer(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Hand over to billing."""
        update = {"messages": [ToolMessage("moved", tool_call_id=call_id)]}
        return Command(goto="billing", graph=Command.PARENT, update=update)

    builder = StateGraph(MessagesState).add_node(
        "front", LangChainAgent([transfer], [[("transfer", {})]]).framework_agent
    )
    builder.add_node("billing", lambda state: {"messages": [AIMessage("billing here")]})
    graph = instrument(
        builder.add_edge(START, "front").add_edge("billing", END).compile(), gateway if is_governed else None
    )
    assert graph.invoke({"messages": ["help"]})["messages"][-1].content == "billing here"
    assert (select_calls(spans, "result_status"), list_outcomes(spans)) == ([("success",)], ["success"])


def test_commands_and_artifacts_are_replayed_with_new_call_id(gateway):
    class TicketState(MessagesState):
        ticket: int

    @tool
    def open_ticket(subject: str, call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Open a ticket."""
        return Command(update={"ticket": 7, "messages": [ToolMessage("opened", tool_call_id=call_id)]})

    @tool(response_format="content_and_artifact")
    def export(subject: str):
        """Export."""
        return "exported", {"rows": 2}

    tools = {"*": {"idempotency_key": "subject"}}
    graph = instrument(build_graph(ToolNode([open_ticket, export]), state=TicketState), gateway, tools=tools)
    for name in ("open_ticket", "export"):
        graph.invoke(build_tool_call_state((name, {"subject": "s"})))
    replayed_state = graph.invoke(
        build_tool_call_state(("export", {"subject": "s"}), ("open_ticket", {"subject": "s"}))
    )
    assert replayed_state["ticket"] == 7
    tool_messages = replayed_state["messages"][1:]
    assert [(message.tool_call_id, message.content, message.artifact) for message in tool_messages] == [
        ("c0", "exported", {"rows": 2}),
        ("c1", "opened", None),
    ]


def test_tool_node_error_handling_is_unchanged(gateway, spans):
    @tool
    def fail(kind: str) -> str:
        """Fail."""
        raise {"value": ValueError, "key": KeyError, "tool": ToolException}[kind]("no")

    fail.handle_tool_error = True
    graph = instrument(build_graph(ToolNode([fail], handle_tool_errors=ValueError)), gateway)
    for kind in ("value", "tool"):
        assert graph.invoke(build_tool_call_state(("fail", {"kind": kind})))["messages"][-1].status == "error"
    with pytest.raises(KeyError):
        graph.invoke(build_tool_call_state(("fail", {"kind": "key"})))
    assert select_calls(spans, "error_code") == [("ValueError",), ("tool_error",), ("KeyError",)]


def test_retry_middleware_cannot_repeat_write(gateway, refunds):
    def refund(order_id: str) -> str:
        """Refund."""
        refunds.append(order_id)
        raise TimeoutError

    agent_options = {"middleware": [ToolRetryMiddleware(initial_delay=0)]}
    LangChainAgent(
        [refund], [[REFUND_CALL]], gateway, tools=WRITE_DECLARATIONS, agent_options=agent_options
    ).run()
    assert refunds == ["A1"]


def test_tool_added_by_middleware_is_governed(refund, refunds, gateway, spans):
    class ToolInjectingMiddleware(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return handler(request.override(tool=refund))

    tools = {"refund": {"scopes": ["refunds"]}}
    LangChainAgent(
        [], [[REFUND_CALL]], gateway, tools=tools, agent_options={"middleware": [ToolInjectingMiddleware()]}
    ).run()
    assert (refunds, select_calls(spans, "error_code")) == ([], [("permission_denied",)])


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_adapter_governs_subclassed_and_single_input_tools(mode, gateway, spans):
    class UppercaseTool(BaseTool):
        name: str = "shout"
        description: str = "Shout."

        def _run(self, text: str) -> str:
            return text.upper()

    node = ToolNode([UppercaseTool(), Tool("echo", lambda text: text, "Echo.")]).with_fallbacks(
        [ToolNode([])]
    )
    graph = instrument(instrument(build_graph(node)), gateway).with_config(tags=["x"])
    state = invoke_graph(
        graph, mode, build_tool_call_state(("shout", {"text": "a"}), ("echo", {"__arg1": "b"}))
    )
    assert [message.content for message in state["messages"][1:]] == ["A", "b"]
    assert (select_calls(spans, "permission_decision"), list_outcomes(spans)) == (
        [("allow",)] * 2,
        ["success"],
    )


def test_original_graph_is_unmodified_and_streams_do_not_leak_run(refund, spans):
    original = build_graph(ToolNode([refund]))
    graph, input = instrument(original), build_tool_call_state(REFUND_CALL)
    original.invoke(input)
    assert spans == []

    stream = graph.stream(input, stream_mode="values")
    next(stream)
    assert toolgauge.current_run() is None
    stream.close()

    async def list_event_types(graph):
        return [stream_event["event"] async for stream_event in graph.astream_events(input, version="v2")]

    assert asyncio.run(list_event_types(graph)) == asyncio.run(list_event_types(original))
    graph.batch([input, input])
    assert list_outcomes(spans) == [None, "success", "success", "success"]


def test_agent_inside_tool_adds_no_run(refund, spans):
    inner_agent = LangChainAgent([refund], [[REFUND_CALL]])

    def delegate() -> str:
        """Ask the specialist."""
        return inner_agent.run()

    LangChainAgent([delegate], [[("delegate", {})]]).run()
    ((run_id, _),) = list_runs(spans)
    assert select_calls(spans, "tool_name", "run_id") == [("refund", run_id), ("delegate", run_id)]
