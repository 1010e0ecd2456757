"""Mapping of tool names to each provider's name constraints."""

import re

from hypothesis import given
from hypothesis import strategies as st

import toolgauge
from tests.gateway.providers.sample_tools import list_definition_names
from tests.gateway.providers.vendors import AnthropicVendor
from toolgauge import providers


@given(
    st.sets(
        st.text("ab._- é1", min_size=1, max_size=4) | st.text("a.", min_size=64, max_size=140), max_size=8
    )
)
def test_provider_names_are_valid_and_reversible(tool_names):
    gateway = toolgauge.Gateway()
    for name in tool_names:
        gateway.tool(lambda name=name: name, name=name, timeout=None)
    toolset = providers.Anthropic(gateway)
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in list_definition_names(toolset))
    turn = toolset.run(
        AnthropicVendor.build_reply([("1", name, {}) for name in list_definition_names(toolset)])
    )
    assert [result.value for result in turn.results] == list(tool_names)
    assert all(
        re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", name)
        for name in list_definition_names(providers.Gemini(gateway))
    )


def test_hints_use_provider_tool_names(vendor, gateway):
    calls = ("1", vendor.lookup_name, {"order_id": "A1", "lines": 99}), ("2", "order_refund", {})
    _, ((_, invalid), (_, unknown)) = vendor.run_turn(vendor.toolset_class(gateway), *calls)
    assert [*invalid["fields"]] == ["lines"]
    assert invalid["hint"].startswith(f"Invalid arguments for {vendor.lookup_name}.")
    assert unknown["error_code"] == "unknown_tool"
    assert vendor.lookup_name in unknown["hint"] and vendor.refund_name not in unknown["hint"]
