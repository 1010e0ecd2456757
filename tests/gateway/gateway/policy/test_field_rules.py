"""Field rules: the scope required to set a field, its permitted values, or a predicate."""

from __future__ import annotations

import pytest
from pydantic import BaseModel

import toolgauge
from tests.support.tool_definitions import Installment, Reason, Refund, order


def test_field_rules_restrict_values_and_require_scopes(gateway):
    gateway.tool(order, field_rules={"lines.sku": {"x", "y"}, "schema": "admin"})
    assert gateway.call("order", {"lines": [{"sku": "x"}]}).ok
    assert set(gateway.call("order", {"lines": [{"sku": "x"}, {"sku": "z"}]}).fields) == {"lines.sku"}
    assert "scope admin" in gateway.call("order", {"lines": [], "schema": "b"}).hint
    with toolgauge.run(scopes=["admin"]):
        assert gateway.call("order", {"lines": [], "schema": "b"}).ok


@pytest.mark.parametrize(
    "options", [{"business_key": "refund.orderId"}, {"field_rules": {"refund.orderId": {"A"}}}]
)
def test_rule_that_names_a_field_alias_raises_at_registration(gateway, options):
    def create_refund(refund: Refund): ...

    with pytest.raises(ValueError, match="write 'order_id' for its alias 'orderId'"):
        gateway.tool(create_refund, **options)


def test_scope_is_required_for_any_value_but_the_default(gateway):
    @gateway.tool(field_rules=dict.fromkeys(["limit", "regions", "reason", "refund.urgent"], "admin"))
    def find(
        limit: int | None = 10,
        regions: list[str] = ("eu",),
        reason: Reason = Reason.LATE,
        refund: Refund | None = None,
    ): ...

    assert gateway.call("find").ok
    assert gateway.call("find", {"regions": ["eu"], "reason": "late", "refund": {"orderId": "A"}}).ok
    for arguments in (
        {"limit": None},
        {"regions": []},
        {"reason": "broken"},
        {"refund": {"orderId": "A", "urgent": 1}},
    ):
        assert gateway.call("find", arguments).error_code == "permission_denied"
        with toolgauge.run(scopes=["admin"]):
            assert gateway.call("find", arguments).ok


def test_permitted_values_match_enums_and_null_does_not_bypass_them(gateway):
    @gateway.tool(field_rules={"reason": {"late"}, "region": {"eu"}, "note": lambda note: len(note) < 3})
    def find(reason: Reason, region: str | None = "eu", note: str | None = None): ...

    assert gateway.call("find", {"reason": "late", "note": None}).ok
    assert [*gateway.call("find", {"reason": "broken"}).fields] == ["reason"]
    assert [*gateway.call("find", {"reason": "late", "region": None}).fields] == ["region"]


def test_rule_for_an_unknown_nested_field_raises_at_registration(gateway):
    class Basket(BaseModel):
        parts: list[Installment] | None

        @property
        def total(self):
            return sum(part.amount for part in self.parts)

    class Arguments(BaseModel):
        basket: Basket
        notes: dict[str, str] = {}

    def buy(basket, notes): ...

    with pytest.raises(ValueError, match=r"basket\.parts has no field 'amont'"):
        gateway.tool(buy, input_schema=Arguments, field_rules={"basket.parts.amont": {1}})
    rules = {"basket.parts.amount": {1}, "basket.total": {1}, "notes.any": {"x"}}
    gateway.tool(buy, input_schema=Arguments, field_rules=rules)
    assert [*gateway.call("buy", {"basket": {"parts": [{"amount": 1}] * 2}}).fields] == ["basket.total"]
