"""`Router`, which selects a tool by rule without asking the model."""

import asyncio
import re

import pytest

from toolgauge.routing import Router, Rule


@pytest.fixture
def router(gateway):
    gateway.tool(lambda order_id, lines=1: [order_id, lines], name="order")
    gateway.tool(lambda: "paid", name="pay", scopes=["pay"])
    rules = [
        Rule("angry", when={"anger": lambda anger: anger > 0.8}, tool=None),
        Rule("has an id", when={"text": re.compile(r"#(?P<order_id>\d+)")}, tool="order"),
        Rule(
            "latest",
            when={"intent": {"status", "eta"}, "known": True},
            tool="order",
            arguments={"order_id": 0},
        ),
        Rule("wants to pay", when=lambda signals: signals.get("intent") == "pay", tool="pay"),
    ]
    return Router(gateway, rules)


def test_first_matching_rule_selects_the_tool_and_its_reason_is_recorded(router, events):
    assert router.run({"text": "and #12?", "intent": "eta", "known": True, "lines": 3}).value == ["12", 3]
    assert asyncio.run(router.arun({"intent": "eta", "known": True})).value == [0, 1]
    assert [event["reason"] for event in events.calls] == ["route: has an id", "route: latest"]


@pytest.mark.parametrize(
    "signals", [{}, {"text": 12}, {"intent": "eta"}, {"intent": []}, {"text": "#1", "anger": 1}]
)
def test_router_returns_none_when_no_rule_selects_a_tool(router, events, signals):
    assert router.run(signals) is None
    assert not events.calls + events.pauses


def test_exception_in_a_rule_stops_routing(router, caplog):
    assert router.choose({"anger": "very", "text": "#1"}) is None
    assert "'angry' raised" in caplog.text
    caplog.clear()


def test_routed_call_is_governed(router):
    assert router.run({"intent": "pay"}).error_code == "permission_denied"


def test_invalid_rules_raise_at_construction(gateway):
    async def match_async(signals): ...

    with pytest.raises(ValueError, match="unknown tool 'gone'"):
        Router(gateway, [Rule("why", when={}, tool="gone")])
    with pytest.raises(TypeError, match="async"):
        Rule("why", when=match_async, tool=None)
