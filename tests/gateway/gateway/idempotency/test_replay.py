"""The result that a repeat of a settled write receives."""

from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

import toolgauge
from tests.support.gateway_tools import register_write_tool


class PaymentReceipt(BaseModel):
    amount: Decimal
    day: date


def test_write_with_invalid_output_is_not_repeated(gateway, call):
    executions = register_write_tool(
        gateway, output_schema=PaymentReceipt, fallbacks=[lambda item: "fallback"]
    )
    results = [call("write", idempotency_key="k") for _ in range(2)]
    assert [result.error_code for result in results] == ["invalid_output"] * 2
    assert "did take effect" in results[0].hint
    assert executions == ["x"]


RECEIPT = PaymentReceipt(amount=Decimal("5.10"), day=date(2027, 1, 2))


@pytest.mark.parametrize("value", [None, 0, False, [], "\0\ud800", {"a": [1.5]}, RECEIPT])
def test_replay_equals_the_first_result(store, value):
    gateway = toolgauge.Gateway(store)
    register_write_tool(gateway, lambda: value)
    _, repeat_result = (gateway.call("write", idempotency_key="\0\ud800") for _ in range(2))
    assert repeat_result.idempotency_outcome == "replayed"
    assert repeat_result.value == value
    assert type(repeat_result.value) is type(value)


def test_replay_has_the_declared_return_type(gateway):
    @gateway.tool(idempotency_key="order")
    def pay(order: str) -> tuple[list[PaymentReceipt], Decimal]:
        return [RECEIPT], Decimal(1)

    assert pay("A1") == pay("A1") == ([RECEIPT], Decimal(1))


def test_unserializable_result_still_settles_the_key(gateway):
    executions = register_write_tool(gateway, lambda: iter("ab"))
    first_result, repeat_result = (gateway.call("write", idempotency_key="k") for _ in range(2))
    assert list(first_result.value) == ["a", "b"]
    assert repeat_result.status == "success"
    assert repeat_result.value is None
    assert executions == ["x"]
