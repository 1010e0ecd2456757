"""Evaluating a tool's rule for one field: a required scope, the permitted values, or a predicate."""

from collections.abc import Iterator, Mapping
from typing import Any, Final

from toolgauge._gateway.serialization import to_jsonable
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.options import FieldRule

_COLLECTION_TYPES: Final = list | tuple | set | frozenset


def find_field_rule_violation(
    tool: Tool, arguments: Mapping[str, Any], path: str, rule: FieldRule, granted_scopes: frozenset[str]
) -> str | None:
    """Return how the field at the dotted `path` violates `rule`, as text for the model, or None."""
    defaults = tool.signature.list_field_defaults(path)
    field_values = list(_iter_values_at_path(arguments, path.split(".")))
    if isinstance(rule, str):
        is_set = any(to_jsonable(value) not in (defaults or (None, [])) for value in field_values)
        return f"needs the scope {rule}" if is_set and rule not in granted_scopes else None
    # Null that overrides another default is an explicit value, and often means "no limit".
    is_null_explicit = bool(defaults) and None not in defaults
    values = [
        item
        for value in field_values
        for item in ([None] if value is None and is_null_explicit else _flatten_items(value))
    ]
    if callable(rule):
        is_permitted = all(_to_bool(rule(value)) for value in values)
        return None if is_permitted else "has a value that is not permitted"
    permitted_values = list(rule)
    permitted_json = to_jsonable(permitted_values)  # An enum member becomes its value.
    if all(value in permitted_values or to_jsonable(value) in permitted_json for value in values):
        return None
    return f"must be one of {', '.join(sorted(map(str, permitted_json)))}"


def _to_bool(verdict: object) -> bool:
    if hasattr(verdict, "__await__"):  # An awaitable is always truthy.
        raise TypeError("a predicate in field_rules must not be async; use rules instead")
    return bool(verdict)


def _flatten_items(value: Any) -> Iterator[Any]:
    """Yield `value`, or its items at any depth if it is a collection. None is skipped."""
    if isinstance(value, _COLLECTION_TYPES):
        for item in value:
            yield from _flatten_items(item)
    elif value is not None:
        yield value


def _iter_values_at_path(value: Any, segments: list[str]) -> Iterator[Any]:
    """Yield the values at the path `segments`, descending into every item of a collection."""
    if not segments:
        yield value
        return
    for item in _flatten_items(value):
        if isinstance(item, Mapping):
            if segments[0] in item:
                yield from _iter_values_at_path(item[segments[0]], segments[1:])
        elif hasattr(item, segments[0]):
            yield from _iter_values_at_path(getattr(item, segments[0]), segments[1:])
