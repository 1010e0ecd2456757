"""Normalization of values with several representations, so that a repeated write is recognized."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import pytest

import toolgauge
from toolgauge._core.digests.normalization import normalize_value


@dataclass(frozen=True)
class Money:
    amount: Decimal


@pytest.mark.parametrize(
    "business_key",
    [
        "amount",
        ("amount", "at"),
        "total",
        "total.amount",
        lambda arguments: f"{arguments['amount']} {arguments['at']}",
        None,
    ],
)
def test_observe_and_gateway_give_equivalent_arguments_the_same_key_and_digest(gateway, events, business_key):
    received_amounts = []

    def refund(amount: Decimal, at: datetime, total: Money) -> None:
        received_amounts.append(str(total.amount))

    options = {"business_key": business_key, "side_effect": "write_low"}
    for tool in (
        toolgauge.observe(refund, **options),
        gateway.tool(refund, idempotency_key="amount", **options),
    ):
        for amount, at in [("50", "12:00Z"), ("50.00", "13:00+01:00"), ("5E+1", "12:00Z"), ("5", "12:00Z")]:
            tool(Decimal(amount), datetime.fromisoformat(f"2027-01-01T{at}"), Money(Decimal(amount)))
    identities = [(event["business_key"], event["input_digest"]) for event in events.calls]
    assert identities == ([identities[0]] * 3 + [identities[3]]) * 2
    assert identities[0][1] != identities[3][1]
    assert business_key is None or identities[0][0] != identities[3][0]
    assert received_amounts == ["50", "50.00", "5E+1", "5", "50", "5"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-0.00", "0"),
        ("1.0E-7", "1E-7"),
        ("1" * 40 + ".50", "1" * 40 + ".5"),
        ("1E+999999999", "1E+999999999"),
    ],
)
def test_decimal_is_normalized_without_rounding_or_unbounded_expansion(text, expected):
    assert str(normalize_value(Decimal(text))) == expected


def test_circular_value_is_returned_unchanged():
    circular_dict = {}
    circular_dict["self"] = circular_dict
    assert normalize_value(circular_dict) is circular_dict
