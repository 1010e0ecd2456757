"""Tools with nested, recursive and union-typed parameters, and helpers to expose them."""

from datetime import date
from enum import Enum
from typing import Annotated, Literal

from pydantic import BaseModel, Field

import toolgauge


class ShippingSpeed(Enum):
    SLOW = "slow"
    FAST = "fast"


class CardPayment(BaseModel):
    kind: Literal["card"]
    digits: Annotated[str, Field(min_length=4, max_length=4)] = "0000"


class CashPayment(BaseModel):
    kind: Literal["cash"]
    digits: str | None = "none"


class Part(BaseModel):
    title: str
    default: int = 1
    parts: list["Part"] = []


def ship(
    payments: list[Annotated[CardPayment | CashPayment, Field(discriminator="kind")]],
    speed: ShippingSpeed = ShippingSpeed.SLOW,
    day: date | None = None,
    count: Annotated[int, Field(ge=1, description="How many.")] = 2,
):
    return [payments, speed, day, count]


def build(part: Part):
    return part


def create_gateway(*functions, **options):
    gateway = toolgauge.Gateway(":memory:")
    for function in functions:
        gateway.tool(function, **options)
    return gateway


def list_definition_names(toolset):
    return [definition["name"] for definition in toolset.definitions()]
