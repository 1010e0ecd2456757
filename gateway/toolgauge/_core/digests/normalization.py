"""Normalizing values that have several equal representations, so that a repeated write is detected."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import fields
from datetime import UTC, datetime
from decimal import Decimal
from itertools import repeat
from operator import is_
from typing import Any, Final

# With a larger exponent, the positional notation of a number is far longer than the input.
_MAX_DECIMAL_EXPONENT: Final = 1000


def normalize_value(value: Any) -> Any:
    """Return `value` with `Decimal` 5.00 as 5 and aware datetimes in UTC, at any depth. Never mutates it."""
    try:
        return _normalize_recursively(value, {})
    except Exception:  # Circular, too deep, modified by another thread, or a datetime out of range in UTC.
        return value


def _normalize_recursively(value: Any, visited: dict[int, tuple[Any, Any] | None]) -> Any:
    """`visited` maps an id to the object and its normalized form, or to None while that is in progress."""
    value_type = type(value)
    if value_type is str or value_type is int or value_type is float or value_type is bool or value is None:
        return value
    if isinstance(value, Decimal):
        if not value.is_finite() or abs(value.adjusted()) > _MAX_DECIMAL_EXPONENT:
            return value
        text = f"{value:zf}"  # `Decimal.normalize` would round to the context's precision.
        return Decimal(text.rstrip("0").rstrip(".") if "." in text else text)
    if value_type is datetime:
        return value if value.tzinfo is None else value.astimezone(UTC)
    if id(value) in visited:
        if (entry := visited[id(value)]) is None:
            raise ValueError("value is circular")
        return entry[1]
    visited[id(value)] = None
    if value_type in (list, tuple, set, frozenset):
        items = list(map(_normalize_recursively, value, repeat(visited)))
        normalized = value if all(map(is_, items, value)) else value_type(items)
    else:
        normalized = map_members(value, lambda _, member: _normalize_recursively(member, visited))
    visited[id(value)] = value, normalized
    return normalized


def get_members(value: Any) -> Mapping[str, Any]:
    """Return the members by name of a dict, a pydantic model or a dataclass. Other values have none."""
    value_type = type(value)
    if value_type is dict:
        return value  # type: ignore[no-any-return]
    if hasattr(value_type, "__pydantic_validator__") and hasattr(value_type, "model_dump"):
        return dict(vars(value))
    if hasattr(value_type, "__dataclass_fields__"):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    return {}


def map_members(value: Any, transform: Callable[[str, Any], Any]) -> Any:
    """Return a copy of `value` with `transform(name, member)` for each member, or `value` if none changes."""
    result = value
    for name, member in get_members(value).items():
        if (new_member := transform(name, member)) is not member:
            result = copy.copy(value) if result is value else result
            (dict.__setitem__ if isinstance(result, dict) else object.__setattr__)(result, name, new_member)
    return result
