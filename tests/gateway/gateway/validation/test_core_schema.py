"""Arguments declared with pydantic models, dataclasses, enums and aliases."""

from __future__ import annotations

import json
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, ConfigDict, Field

from tests.support.tool_definitions import Installment, Reason, Refund


class Ticket(BaseModel):
    title: str
    id: UUID = Field(default_factory=uuid4)


class Visit(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date
    reason: Reason
    guests: int = 1


@pytest.mark.parametrize("invalid_number", ["NaN", "-inf", float("nan"), True])
def test_non_finite_or_boolean_number_is_rejected_at_any_depth(gateway, invalid_number):
    @gateway.tool
    def nested(refund: Refund | None = None, parts: list[Installment] = (), max_amount: float = float("inf")):
        return "ran"

    gateway.tool(lambda order_id, amount, urgent: "ran", name="flat", input_schema=Refund)
    assert gateway.call("nested", {"refund": {"orderId": "A", "amount": "2", "urgent": True}}).ok
    invalid_fields = [*gateway.call("nested", {"refund": {"orderId": "A", "amount": invalid_number}}).fields]
    assert invalid_fields == ["refund.amount"]
    invalid_fields = [*gateway.call("nested", {"parts": json.dumps([{"amount": invalid_number}])}).fields]
    assert invalid_fields == ["parts.0.amount"]
    assert [*gateway.call("flat", {"orderId": "A", "amount": invalid_number}).fields] == ["amount"]


def test_model_schema_rejects_an_unknown_argument_and_allows_direct_calls(gateway):
    @gateway.tool(input_schema=Refund, idempotency_key="order_id")
    def refund(order_id, amount, urgent):
        return amount

    assert [*gateway.call("refund", {"orderId": "A", "amont": 5}).fields] == ["amont"]
    assert refund("A", 5) == 5
    assert gateway.call("refund", {"orderId": "A", "amount": 5}).idempotency_outcome == "replayed"


def test_input_schema_accepts_a_dataclass(gateway):
    gateway.tool(lambda amount: amount, name="tool", input_schema=Installment)
    assert gateway.call("tool", {"amount": "2"}).value == 2


@pytest.mark.parametrize("raw_ticket", [{"title": "x"}, '{"title": "x"}'])
def test_generated_default_does_not_make_a_repeat_a_new_write(gateway, raw_ticket):
    created_tickets = []

    @gateway.tool(side_effect="write_high", idempotency_key="ticket")
    def create(ticket: Ticket):
        created_tickets.append(ticket)

    paused_result = gateway.call("create", {"ticket": raw_ticket})
    gateway.approve(paused_result.approval_id, by="ann")
    assert gateway.resume(paused_result.approval_id).ok
    assert gateway.call("create", {"ticket": raw_ticket}).idempotency_outcome == "replayed"
    assert gateway.call("create", {"ticket": {"title": "x", "id": str(uuid4())}}).status == "interrupted"
    assert [type(created_ticket.id) for created_ticket in created_tickets] == [UUID]


def test_equivalent_decimal_or_datetime_arguments_are_the_same_write(gateway):
    paid_amounts = []

    @gateway.tool(idempotency_key=("amount", "at"))
    def pay(amount: Decimal, at: datetime):
        paid_amounts.append(str(amount))

    for amount, at in ("50.00", "12:00Z"), (50, "12:00Z"), (50.0, "13:00+01:00"), (5, "12:00Z"):
        assert gateway.call("pay", {"amount": amount, "at": f"2027-01-01T{at}"}).ok
    assert paid_amounts == ["50.00", "5"]


def test_strict_model_accepts_json_and_stays_strict(gateway):
    @gateway.tool
    def book(visit: Visit):
        return visit.day

    visit = {"day": "2027-01-02", "reason": "late"}
    assert gateway.call("book", {"visit": visit}).value == date(2027, 1, 2)
    assert [*gateway.call("book", {"visit": visit | {"guests": "two"}}).fields] == ["visit.guests"]


def test_unresolvable_annotation_raises_an_error_that_names_it(gateway):
    class Local(BaseModel): ...

    def tool(local: Local): ...

    with pytest.raises(TypeError, match=r"name Local, .* at the top level"):
        gateway.tool(tool)
