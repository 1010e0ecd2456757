"""The OpenAI Agents adapter with handoffs, approvals, timeouts and nested agents."""

import asyncio
import json

import pytest
from agents import MaxTurnsExceeded, RunContextWrapper, Runner, RunState, function_tool, handoff
from pydantic import BaseModel

from tests.gateway.integrations.helpers import REFUND_CALL, list_outcomes, list_runs, select_calls
from tests.gateway.integrations.scripted_agents import RUN_MODES, OpenAIAgent


def create_refund_function_tool(**options):
    """Return a refund `FunctionTool`, and the list of its (order id, run context) pairs."""
    refunds = []

    @function_tool(**options)
    def refund(context: RunContextWrapper, order_id: str) -> str:
        """Refund an order."""
        refunds.append((order_id, context.context))
        return "refunded"

    return refund, refunds


@pytest.mark.parametrize("create_handoff", [lambda agent: agent, handoff], ids=["agent", "handoff"])
def test_handoff_target_is_governed_in_same_run(create_handoff, gateway, spans):
    refund, refunds = create_refund_function_tool()
    billing = OpenAIAgent([refund], [[REFUND_CALL]], instrumented=False)
    billing.framework_agent.name, billing.call_count = "billing", 10
    triage = OpenAIAgent(
        [],
        [[("transfer_to_billing", {})]],
        gateway,
        agent_options={"handoffs": [create_handoff(billing.framework_agent)]},
    )
    triage.run("async", context={"user": "ann"})
    assert refunds == [("A1", {"user": "ann"})]
    ((run_id, outcome),) = list_runs(spans)
    assert (outcome, select_calls(spans, "run_id", "permission_decision")) == ("success", [(run_id, "allow")])


def test_agent_as_tool_adds_no_run_and_clone_stays_instrumented(spans):
    refund, _ = create_refund_function_tool()
    inner_agent = OpenAIAgent([refund], [[REFUND_CALL]], instrumented=False).framework_agent
    outer_agent = OpenAIAgent([inner_agent.as_tool("delegate", "Ask.")], [[("delegate", {"input": "go"})]])
    outer_agent.framework_agent = outer_agent.framework_agent.clone(name="copy")
    outer_agent.run()
    ((run_id, _),) = list_runs(spans)
    assert select_calls(spans, "tool_name", "run_id") == [("refund", run_id), ("delegate", run_id)]


def test_uninstrumented_agent_sharing_tool_is_unaffected(spans):
    refund, refunds = create_refund_function_tool()
    OpenAIAgent([refund], [])
    OpenAIAgent([refund], [[REFUND_CALL]], instrumented=False).run()
    assert (len(refunds), spans) == (1, [])


@pytest.mark.parametrize("mode", RUN_MODES)
@pytest.mark.parametrize("approval_source", ["sdk", "gateway"])
def test_approval_pauses_run_and_saved_state_resumes_it(mode, approval_source, gateway, spans):
    refund, refunds = create_refund_function_tool(needs_approval=approval_source == "sdk")
    tools = {"refund": {"side_effect": "write_low" if approval_source == "sdk" else "write_high"}}
    agent = OpenAIAgent([refund], [[REFUND_CALL]], gateway, tools=tools, run={"user": "ann"})
    agent.run(mode)
    assert (refunds, len(gateway.pending())) == ([], approval_source == "gateway")
    saved_state = agent.result.to_state().to_string()

    for _ in range(2):  # The approve button is clicked twice.
        state = asyncio.run(RunState.from_string(agent.framework_agent, saved_state))
        state.approve(state.get_interruptions()[0])
        assert agent.run(mode, state) == "done"
    assert (len(refunds), gateway.pending()) == (1, [])
    approver = "ann" if approval_source == "gateway" else None
    assert select_calls(spans, "idempotency_outcome", "approved_by") == [
        (None, None),
        ("new", approver),
        ("replayed", approver),
    ]
    assert select_calls(spans, "result_status")[0] == ("interrupted",)
    assert list_outcomes(spans) == [None, "success", "success"]
    assert len(dict(list_runs(spans))) == 1


def test_framework_approval_does_not_satisfy_admin_approval(gateway):
    refund, refunds = create_refund_function_tool()
    tools = {"refund": {"side_effect": "write_high", "approval": "admin"}}
    agent = OpenAIAgent([refund], [[REFUND_CALL]], gateway, tools=tools)
    agent.run()
    state = agent.result.to_state()
    state.approve(state.get_interruptions()[0])
    agent.run("sync", state)
    assert (refunds, json.loads(agent.tool_outputs[0])["status"]) == ([], "interrupted")


@pytest.mark.parametrize("mode", RUN_MODES)
def test_max_turns_exceeded_fails_run(mode, spans):
    refund, _ = create_refund_function_tool()
    with pytest.raises(MaxTurnsExceeded):
        OpenAIAgent([refund], [[REFUND_CALL]] * 5).run(mode, max_turns=2)
    assert list_outcomes(spans) == ["failure"]


def test_cancelled_stream_has_no_outcome(spans):
    @function_tool
    async def wait() -> str:
        """Wait."""
        await asyncio.Event().wait()

    async def cancel_stream():
        result = Runner.run_streamed(OpenAIAgent([wait], [[("wait", {})]]).framework_agent, "help")
        async for _ in result.stream_events():
            result.cancel()

    asyncio.run(cancel_stream())
    assert list_outcomes(spans) == [None]


@pytest.mark.parametrize("is_governed", [False, True])
def test_framework_timeout_is_recorded_and_holds_write_key(is_governed, gateway, spans):
    started_refunds = []

    @function_tool(timeout=0.5)
    async def refund(order_id: str) -> str:
        """Refund."""
        started_refunds.append(order_id)
        await asyncio.sleep(60)

    tools = {"refund": {"side_effect": "write_low"}}
    OpenAIAgent(
        [refund], [[REFUND_CALL]] * (1 + is_governed), gateway if is_governed else None, tools=tools
    ).run("async")
    assert started_refunds == ["A1"]
    assert select_calls(spans, "result_status") == [("timeout",), ("rejected",)][: 1 + is_governed]


def test_custom_failure_error_function_still_applies(gateway, spans):
    @function_tool(failure_error_function=lambda context, error: f"sorry: {error}")
    def broken() -> str:
        """Break."""
        raise ValueError("no")

    agent = OpenAIAgent([broken], [[("broken", {})]], gateway)
    agent.run()
    assert (agent.tool_outputs, select_calls(spans, "error_code")) == (["sorry: no"], [("ValueError",)])


def test_approval_in_nested_agent_pauses_outer_call(gateway, spans):
    refund, refunds = create_refund_function_tool(needs_approval=True)
    inner_agent = OpenAIAgent([refund], [[REFUND_CALL]], instrumented=False)
    inner_agent.framework_agent.name, inner_agent.call_count = "billing", 10
    delegate = inner_agent.framework_agent.as_tool("delegate", "Ask.")
    tools = {"*": {"side_effect": "write_low"}}
    outer_agent = OpenAIAgent([delegate], [[("delegate", {"input": "go"})]], gateway, tools=tools)
    outer_agent.run()
    state = outer_agent.result.to_state()
    state.approve(state.get_interruptions()[0])
    assert (outer_agent.run("sync", state), len(refunds)) == ("done", 1)
    assert select_calls(spans, "tool_name", "result_status") == [
        (name, status) for status in ("interrupted", "success") for name in ("refund", "delegate")
    ]
    assert list_outcomes(spans) == [None, "success"]


def test_rejection_bypasses_tool_output_schema(gateway):
    class Receipt(BaseModel):
        number: int

    @function_tool(output_type=Receipt)
    def refund(order_id: str) -> Receipt:
        """Refund."""
        return Receipt(number=1)

    agent = OpenAIAgent([refund], [[REFUND_CALL]], gateway, tools={"refund": {"scopes": ["refunds"]}})
    assert agent.run() == "done"
    assert "permission_denied" in agent.tool_outputs[0]
