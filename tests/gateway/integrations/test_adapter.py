"""Behaviour that the LangChain, OpenAI Agents and Pydantic AI adapters share."""

import asyncio
import json
import threading
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolgauge
from tests.gateway.integrations.helpers import count_calls, list_outcomes, list_runs, select_calls
from tests.gateway.integrations.scripted_agents import AGENT_CLASSES, RUN_MODES
from toolgauge._core.digests.hashing import compute_digest

parametrize_run_mode = pytest.mark.parametrize("mode", RUN_MODES)
REFUND_CALL = ("refund", {"order_id": "A1", "amount": 5})


@pytest.fixture(params=AGENT_CLASSES)
def agent_class(request):
    return request.param


def search(query: str, limit: int = 3, tag: str | None = None) -> str:
    """Search the help pages."""
    return f"{limit} pages on {query}"


def stock(sku: str) -> dict:
    """Look up the stock."""
    return {"error": "not_found"}


def create_refund_tool(error=None):
    """Return a refund function that then raises `error`, if given, and the list of its refunds."""
    refunds = []

    def refund(order_id: str, amount: float) -> dict:
        """Refund an order."""
        refunds.append(order_id)
        if error:
            raise error
        return {"refunded": amount}

    return refund, refunds


@parametrize_run_mode
@pytest.mark.parametrize("is_governed", [False, True])
def test_adapter_records_calls_and_run_without_changing_model_input(
    agent_class, mode, is_governed, gateway, spans
):
    script = [[("search", {"query": "returns"})], [("stock", {"sku": "X"}), ("search", {"query": "tax"})]]
    baseline = agent_class([search, stock], script, instrumented=False)
    baseline.run(mode)
    assert spans == []

    instrumented = agent_class([search, stock], script, gateway if is_governed else None)
    assert instrumented.run(mode) == "done"
    assert (instrumented.tool_definitions, instrumented.tool_outputs) == (
        baseline.tool_definitions,
        baseline.tool_outputs,
    )
    ((run_id, outcome),) = list_runs(spans)
    assert outcome == "success"
    assert sorted(select_calls(spans, "tool_call_id", "tool_name", "result_status", "error_code")) == [
        ("call_0", "search", "success", None),
        ("call_1", "stock", "error", "not_found"),
        ("call_2", "search", "success", None),
    ]
    assert set(select_calls(spans, "run_id", "side_effect", "model")) == {(run_id, None, "scripted")}
    assert len(set(select_calls(spans, "tool_version"))) == 2


@parametrize_run_mode
def test_adapter_records_raising_run_as_failure(agent_class, mode, spans):
    with pytest.raises(ConnectionError):
        agent_class([search], [[("search", {"query": "a"})], ConnectionError("the model is down")]).run(mode)
    assert list_outcomes(spans) == ["failure"]
    assert select_calls(spans, "result_status") == [("success",)]


@pytest.mark.parametrize("is_governed", [False, True])
def test_undeclared_tool_is_not_retried_and_fails_as_without_adapter(
    agent_class, is_governed, gateway, spans
):
    def run_failing_refund(*args, **options):
        refund, refunds = create_refund_tool(TimeoutError("no reply"))
        agent = agent_class([refund], [[REFUND_CALL]], *args, **options)
        try:
            return agent.run(), agent.tool_outputs, refunds
        except TimeoutError as error:
            return str(error), refunds

    outcome = run_failing_refund(gateway if is_governed else None)
    assert outcome == run_failing_refund(instrumented=False)
    assert outcome[-1] == ["A1"]
    assert select_calls(spans, "result_status", "side_effect") == [("timeout", None)]


@pytest.mark.parametrize("option", [{"retries": 1}, {"timeout": 1}, {"fallbacks": [search]}])
def test_undeclared_tool_rejects_recovery_options(agent_class, gateway, option):
    with pytest.raises(ValueError, match="declare its side_effect"):
        agent_class([search], [], gateway, tools={"search": option})


@parametrize_run_mode
def test_declared_read_is_retried_within_one_call(agent_class, mode, gateway, spans):
    pending_errors = [ConnectionError("reset"), TimeoutError()]

    def lookup(order_id: str) -> str:
        """Look up an order."""
        if pending_errors:
            raise pending_errors.pop()
        return "shipped"

    tools = {"look*": {"side_effect": "read", "backoff": 0}}
    agent = agent_class([lookup], [[("lookup", {"order_id": "A1"})]], gateway, tools=tools)
    agent.run(mode)
    assert agent.tool_outputs == ["shipped"]
    assert select_calls(spans, "result_status", "retry_count", "timeout_flag") == [("success", 2, True)]


def test_fallback_result_reaches_model_as_degraded(agent_class, gateway, spans):
    def lookup(order_id: str) -> str:
        """Look up an order."""
        raise ConnectionError

    tools = {"lookup": {"side_effect": "read", "retries": 0, "fallbacks": [lambda order_id: "cached"]}}
    agent = agent_class([lookup], [[("lookup", {"order_id": "A1"})]], gateway, tools=tools)
    agent.run()
    assert json.loads(agent.tool_outputs[0])["value"] == "cached"
    assert select_calls(spans, "result_status") == [("degraded",)]


@parametrize_run_mode
def test_timed_out_write_is_not_repeated_under_new_call_id(agent_class, mode, gateway, spans):
    refund, refunds = create_refund_tool(TimeoutError("no reply"))
    agent = agent_class(
        [refund], [[REFUND_CALL], [REFUND_CALL]], gateway, tools={"refund": {"side_effect": "write_low"}}
    )
    assert agent.run(mode) == "done"
    assert refunds == ["A1"]
    assert [json.loads(text)["outcome_unknown"] for text in agent.tool_outputs] == [True, True]
    assert select_calls(spans, "result_status", "idempotency_outcome") == [
        ("timeout", "new"),
        ("rejected", "in_flight"),
    ]


@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from("AB"), st.booleans()), max_size=6))
def test_write_repeats_until_its_outcome_becomes_unknown(agent_class, turns):
    refunds, expected, unknown_outcome_orders = [], [], set()
    for order_id, is_reply_lost in turns:
        if order_id not in unknown_outcome_orders:
            expected.append((order_id, is_reply_lost))
            unknown_outcome_orders |= {order_id} if is_reply_lost else set()

    def refund(order_id: str) -> str:
        """Refund an order."""
        refunds.append(order_id)
        if expected[len(refunds) - 1][1]:
            raise TimeoutError
        return "refunded"

    script = [[("refund", {"order_id": order_id})] for order_id, _ in turns]
    gateway = toolgauge.Gateway(":memory:", max_repeats=None)
    agent_class([refund], script, gateway, tools={"refund": {"side_effect": "write_low"}}).run()
    assert refunds == [order_id for order_id, _ in expected]


def test_identical_keyless_writes_both_execute(agent_class, gateway):
    refund, refunds = create_refund_tool()
    for _ in range(2):  # The second run's model uses the same call ids.
        agent_class(
            [refund], [[REFUND_CALL], [REFUND_CALL]], gateway, tools={"refund": {"side_effect": "write_low"}}
        ).run()
    assert refunds == ["A1"] * 4


@parametrize_run_mode
def test_key_rule_replays_first_result(agent_class, mode, gateway, spans):
    refund, refunds = create_refund_tool()
    agent = agent_class(
        [refund], [[REFUND_CALL], [REFUND_CALL]], gateway, tools={"refund": {"idempotency_key": "order_id"}}
    )
    agent.run(mode)
    assert refunds == ["A1"]
    assert agent.tool_outputs[0] == agent.tool_outputs[1]
    assert select_calls(spans, "idempotency_key", "idempotency_outcome") == [
        ("A1", "new"),
        ("A1", "replayed"),
    ]


@parametrize_run_mode
def test_business_key_replays_only_identical_arguments(agent_class, mode, gateway):
    refund, refunds = create_refund_tool()
    other_amount = ("refund", {"order_id": "A1", "amount": 7})
    tools = {"refund": {"side_effect": "write_low", "business_key": "order_id"}}
    agent = agent_class(
        [refund], [[REFUND_CALL, REFUND_CALL], [REFUND_CALL], [other_amount]], gateway, tools=tools
    )
    agent.run(mode)
    assert refunds == ["A1", "A1"]
    assert agent.tool_outputs[0] == agent.tool_outputs[1] == agent.tool_outputs[2] != agent.tool_outputs[3]


def test_registered_tool_with_only_timeout_is_not_treated_as_read(agent_class, gateway, spans):
    refund, refunds = create_refund_tool(TimeoutError("no reply"))
    gateway.tool(refund, timeout=30)
    with suppress(TimeoutError):
        agent_class([refund], [[REFUND_CALL]], gateway).run()
    assert (refunds, select_calls(spans, "side_effect")) == (["A1"], [(None,)])


def test_equal_decimals_share_digest_with_and_without_gateway(agent_class, gateway, spans):
    def refund(amount: Decimal) -> str:
        """Refund an amount."""
        return "refunded"

    for optional_gateway in (None, gateway):
        agent_class(
            [refund], [[("refund", {"amount": amount})] for amount in (5, 5.0)], optional_gateway
        ).run()
    assert (count_calls(spans), len(set(select_calls(spans, "input_digest")))) == (4, 1)


def test_observed_call_digests_do_not_reveal_secret_argument(agent_class, spans):
    def unlock(pin: str) -> str:
        """Unlock a card."""
        return f"unlocked with {pin}"

    agent_class([unlock], [[("unlock", {"pin": "4821"})]]).run()
    ((input_digest, output_digest),) = select_calls(spans, "input_digest", "output_digest")
    assert (input_digest != compute_digest({"pin": "4821"}), output_digest) == (True, None)


def test_tool_with_key_parameter_receives_derived_key(agent_class, gateway, spans):
    def pay(order_id: str, idempotency_key: str = "") -> str:
        """Pay."""
        return idempotency_key

    agent = agent_class(
        [pay], [[("pay", {"order_id": "A1"})]], gateway, tools={"pay": {"side_effect": "write_low"}}
    )
    agent.run()
    assert agent.tool_outputs[0]
    assert select_calls(spans, "idempotency_key") == [(agent.tool_outputs[0],)]


def test_scopes_come_from_enclosing_run_or_run_option(agent_class, gateway, spans):
    refund, refunds = create_refund_tool()
    tools = {"refund": {"name": "order.refund", "business_key": "order_id", "scopes": ["refunds"]}}
    denied_agent = agent_class([refund], [[REFUND_CALL]], gateway, tools=tools)
    denied_agent.run()
    assert (refunds, json.loads(denied_agent.tool_outputs[0])["error_code"]) == ([], "permission_denied")

    with toolgauge.run(id="application-run", scopes=["refunds"]):
        agent_class([refund], [[REFUND_CALL]], gateway, tools=tools).run()
    agent_class(
        [refund],
        [[REFUND_CALL]],
        gateway,
        tools=tools,
        run=lambda _: {"scopes": ["refunds"], "id": "option-run"},
    ).run()
    assert (refunds, select_calls(spans, "idempotency_outcome")[1:]) == (["A1"], [("new",), ("replayed",)])
    assert list_runs(spans)[1:] == [("application-run", "success"), ("option-run", "success")]
    assert set(select_calls(spans, "tool_name", "business_key")) == {("order.refund", "A1")}


def test_field_rule_receives_coerced_argument(agent_class, gateway):
    refund, refunds = create_refund_tool()
    tools = {"refund": {"side_effect": "write_low", "field_rules": {"amount": lambda amount: amount < 100}}}
    agent = agent_class([refund], [[("refund", {"order_id": "A1", "amount": "500"})]], gateway, tools=tools)
    agent.run()
    assert (refunds, json.loads(agent.tool_outputs[0])["error_code"]) == ([], "permission_denied")


@pytest.mark.parametrize("is_governed", [False, True])
def test_adapter_records_invalid_arguments_and_unknown_tool(agent_class, is_governed, gateway, spans):
    agent = agent_class(
        [search], [[("search", {"limit": "many"})], [("serach", {})]], gateway if is_governed else None
    )
    with suppress(Exception):  # The Agents SDK ends the run on an unknown tool.
        agent.run()
    assert select_calls(spans, "tool_name", "error_code") == [
        ("search", "invalid_arguments"),
        ("serach", "unknown_tool"),
    ]


def test_observed_call_records_business_key_and_digests(agent_class, spans):
    refund, _ = create_refund_tool()
    agent_class(
        [refund], [[REFUND_CALL]], tools={"refund": {"business_key": "order_id", "version": "7"}}
    ).run()
    assert select_calls(
        spans, "side_effect", "business_key", "tool_version", "input_digest", "output_digest"
    ) == [("write_low", "A1", "7", compute_digest(REFUND_CALL[1]), compute_digest({"refunded": 5}))]


def test_decorated_function_is_recorded_once(agent_class, gateway, spans):
    refund, _ = create_refund_tool()
    functions = [
        toolgauge.observe(name="kb.search")(search),
        gateway.tool(idempotency_key="order_id")(refund),
    ]
    agent_class(functions, [[("search", {"query": "a"})], [REFUND_CALL]]).run()
    assert select_calls(spans, "tool_name", "run_id") == [
        ("kb.search", list_runs(spans)[0][0]),
        ("refund", list_runs(spans)[0][0]),
    ]


def test_registered_tool_options_apply_to_framework_tool(agent_class, gateway):
    refund, refunds = create_refund_tool()
    gateway.tool(refund, name="order.refund", idempotency_key="order_id", scopes=["refunds"])
    agent = agent_class([refund], [[REFUND_CALL]], gateway)
    agent.run()
    assert (refunds, json.loads(agent.tool_outputs[0])["error_code"]) == ([], "permission_denied")


def test_breaker_state_is_shared_by_rebuilt_agents(agent_class, gateway, spans):
    def lookup() -> dict:
        """Look it up."""
        return {"error": "broken"}

    for _ in range(3):
        agent_class([lookup], [[("lookup", {})]], gateway, tools={"lookup": {"breaker": (2, 600)}}).run()
    assert select_calls(spans, "error_code") == [("broken",), ("broken",), ("circuit_open",)]


def test_slow_read_times_out(agent_class, gateway, spans):
    release_event = threading.Event()

    def slow() -> str:
        """Wait."""
        release_event.wait(1.5)
        return "late"

    tools = {"slow": {"side_effect": "read", "timeout": 0.02, "retries": 0}}
    agent = agent_class([slow], [[("slow", {})]], gateway, tools=tools)
    agent.run()
    release_event.set()
    assert json.loads(agent.tool_outputs[0])["status"] == "timeout"
    assert select_calls(spans, "result_status") == [("timeout",)]


def test_concurrent_runs_keep_their_calls_separate(agent_class, spans):
    async def run_concurrently():
        agents = [
            agent_class([search], [[("search", {"query": "a"})]] * call_count, run={"id": call_count})
            for call_count in (1, 3)
        ]
        await asyncio.gather(*(agent.run_streamed() for agent in agents))
        assert toolgauge.current_run() is None

    asyncio.run(run_concurrently())
    assert sorted(select_calls(spans, "run_id")) == [("1",), ("3",), ("3",), ("3",)]


def test_invalid_declarations_raise_and_unmatched_ones_warn(agent_class, gateway, caplog):
    with pytest.raises(TypeError, match="scopes is not an option without a gateway"):
        agent_class([search], [], tools={"search": {"scopes": ["a"]}})
    with pytest.raises(ValueError, match="needs a store"):
        agent_class([search], [], toolgauge.Gateway(), tools={"search": {"side_effect": "write_low"}})
    with pytest.raises(ValueError, match="'order' is not an argument of search"):
        agent_class([search], [], gateway, tools={"search": {"business_key": "order"}}).run()
    agent_class([search], [], gateway, tools={"serach": {"side_effect": "read"}}).run()
    assert "'serach' is declared, but matches none of the tools: search" in caplog.text
