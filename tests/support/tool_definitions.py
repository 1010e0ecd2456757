"""Tool functions, argument models and a JSON definition, for tests of registration and validation."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from pydantic import BaseModel, Field


class Line(BaseModel):
    sku: str
    count: int = 1


def order(
    lines: list[Line], limit: int = Field(5, ge=1, le=50), schema: Literal["a", "b"] = "a", cost: float = 0
):
    """Place an order."""
    return [[line.sku, line.count] for line in lines], limit, schema


REFUND_DEFINITION = {
    "name": "order.refund.create",
    "description": "Refund an order.",
    "sideEffect": "high_write",
    "permission": "order:refund:write",
    "idempotent": True,
    "input_schema": {
        "type": "object",
        "properties": {
            "orderId": {"type": "string", "pattern": "^A"},
            "amount": {"type": "number", "minimum": 0.01},
            "tags": {"type": "array", "items": {"type": "integer"}, "default": []},
            "idempotencyKey": {"type": "string"},
        },
        "required": ["orderId", "amount", "idempotencyKey"],
        "additionalProperties": False,
    },
}


class Reason(Enum):
    LATE = "late"
    BROKEN = "broken"


class Refund(BaseModel):
    order_id: str = Field(alias="orderId")
    amount: float = 1
    urgent: bool = False


@dataclass
class Installment:
    amount: float
