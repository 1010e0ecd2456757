"""The Pydantic AI adapter with model retries, deferred calls and run-time toolsets."""

import asyncio
import json
from datetime import date

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelRetry,
    RunContext,
    Tool,
)
from pydantic_ai.messages import ModelMessagesTypeAdapter, ToolReturn

import toolgauge
from tests.gateway.integrations.helpers import (
    KEYED_REFUND,
    REFUND_CALL,
    count_calls,
    list_outcomes,
    list_runs,
    select_calls,
)
from tests.gateway.integrations.scripted_agents import PydanticAIAgent


def test_model_retry_caused_by_no_effect_error_releases_key(gateway, spans):
    refunds = []

    def refund(ctx: RunContext[str], order_id: str, amount: float) -> str:
        """Refund."""
        if amount > 10:
            raise ModelRetry("At most 10.") from toolgauge.ToolError("too_much", no_effect=True)
        refunds.append((amount, ctx.deps, ctx.retry))
        return "refunded"

    script = [[("refund", {"order_id": "A1", "amount": amount})] for amount in (50, 5)]
    agent = PydanticAIAgent([refund], script, gateway, tools=KEYED_REFUND)
    agent.run(deps="shop")
    assert refunds == [(5, "shop", 1)]
    assert "At most 10." in agent.tool_outputs[0]
    assert select_calls(spans, "error_code", "idempotency_outcome") == [("too_much", "new"), (None, "new")]
    assert gateway.unsettled() == []


@pytest.mark.parametrize(
    "failure_kind",
    ["bare", "handled no_effect error", "wrapped timeout", "wrapped error", "marked effect", "tool timeout"],
)
def test_model_retry_holds_key_when_write_outcome_is_unknown(failure_kind, gateway, spans):
    refunds = []

    async def refund(order_id: str) -> str:
        """Refund."""
        refunds.append(order_id)
        if failure_kind == "tool timeout":
            await asyncio.sleep(60)
        if failure_kind == "marked effect":
            toolgauge.mark_effect()
            raise ModelRetry("Try again.") from toolgauge.ToolError("no_receipt", no_effect=True)
        if failure_kind == "bare":
            raise ModelRetry("The payment service answered 504.")
        try:
            if failure_kind == "handled no_effect error":
                raise toolgauge.ToolError("no_receipt", no_effect=True)
            raise TimeoutError if failure_kind == "wrapped timeout" else KeyError("id")
        except Exception:
            raise ModelRetry("Try again.") from None

    tool = Tool(refund, timeout=0.05 if failure_kind == "tool timeout" else None)
    agent = PydanticAIAgent([tool], [[REFUND_CALL], [REFUND_CALL]], gateway, tools=KEYED_REFUND)
    agent.run()
    assert refunds == ["A1"]
    assert json.loads(agent.tool_outputs[0])["outcome_unknown"]
    assert select_calls(spans, "result_status")[0] == (
        "timeout" if failure_kind in ("wrapped timeout", "tool timeout") else "error",
    )


@pytest.mark.parametrize("approval_source", ["framework", "gateway"])
def test_approval_pauses_run_and_saved_history_resumes_it(approval_source, gateway, spans):
    refunds = []

    def refund(order_id: str) -> ToolReturn:
        """Refund."""
        refunds.append(order_id)
        return ToolReturn("refunded", metadata={"id": 1})

    agent = PydanticAIAgent(
        [Tool(refund, requires_approval=approval_source == "framework")],
        [[], [REFUND_CALL]],
        gateway,
        tools={"refund": {"side_effect": "write_high"}},
        agent_options={"output_type": [str, DeferredToolRequests]},
    )
    agent.run()
    requests = agent.run(message_history=agent.result.all_messages())
    assert (refunds, [call.tool_name for call in requests.approvals]) == ([], ["refund"])
    saved_history = agent.result.all_messages_json()

    for _ in range(2):  # The approve button is clicked twice.
        history = ModelMessagesTypeAdapter.validate_json(saved_history)
        approval_results = DeferredToolResults(approvals={"call_0": True})
        assert (
            agent.run("sync", None, message_history=history, deferred_tool_results=approval_results) == "done"
        )
        assert agent.tool_outputs == ["refunded"]
    assert (refunds, gateway.pending()) == (["A1"], [])
    assert list_outcomes(spans) == ["success", None, "success", "success"]
    run_ids = [run_id for run_id, _ in list_runs(spans)]
    assert run_ids[0] != run_ids[1] == run_ids[2] == run_ids[3]


def test_adapter_handles_typed_arguments_and_run_time_toolsets(gateway, spans):
    class Booking(BaseModel):
        room: str
        day: date

    def book(booking: Booking) -> str:
        """Book a room."""
        return booking.day.strftime("%A")

    tools = {"hotel_book": {"business_key": ("room", "day")}}
    agent = PydanticAIAgent([], [[("hotel_book", {"room": "1", "day": "2027-01-04"})]], gateway, tools=tools)
    agent.run(toolsets=[FunctionToolset([book]).prefixed("hotel")])
    assert (agent.tool_outputs, select_calls(spans, "business_key")) == (
        ["Monday"],
        [('["1","2027-01-04"]',)],
    )


def test_structured_output_is_not_recorded_and_iter_records_run(spans):
    class Answer(BaseModel):
        text: str

    agent = PydanticAIAgent(
        [], [[("final_result", {"text": "hi"})]], agent_options={"output_type": Answer}
    ).framework_agent

    async def iterate_nodes():
        async with agent.iter("help") as run:
            async for _ in run:
                pass
        assert toolgauge.current_run() is None
        return run.result.output

    assert asyncio.run(iterate_nodes()) == Answer(text="hi")
    assert (count_calls(spans), list_outcomes(spans)) == (0, ["success"])


@pytest.mark.parametrize("method", ["iter", "run_stream"])
def test_run_exited_early_has_no_outcome(method, spans):
    async def exit_early():
        async with getattr(PydanticAIAgent([], []).framework_agent, method)("help"):
            pass

    asyncio.run(exit_early())
    assert list_outcomes(spans) == [None]


@pytest.mark.parametrize("mode", ["run_async", "run_streamed"])
def test_run_exceeding_caller_timeout_fails(mode, spans):
    caller_timeout = None

    async def wait() -> None:
        """Wait."""
        caller_timeout.reschedule(0)
        await asyncio.Event().wait()

    async def run_with_timeout():
        nonlocal caller_timeout
        async with asyncio.timeout(None) as caller_timeout:
            await getattr(PydanticAIAgent([wait], [[("wait", {})]]), mode)()

    with pytest.raises(TimeoutError):
        asyncio.run(run_with_timeout())
    assert list_outcomes(spans) == ["failure"]


def test_model_retry_from_args_validator_claims_no_key(gateway):
    refunds = []

    def refund(order_id: str, amount: float) -> None:
        """Refund."""
        refunds.append(amount)

    def validate_amount(ctx, order_id, amount):
        if amount > 10:
            raise ModelRetry("At most 10.")

    script = [[("refund", {"order_id": "A1", "amount": amount})] for amount in (50, 5)]
    PydanticAIAgent([Tool(refund, args_validator=validate_amount)], script, gateway, tools=KEYED_REFUND).run()
    assert (refunds, gateway.unsettled()) == ([5], [])
