"""Computing a call's business key: the text that identifies a write that must happen only once."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

from toolgauge._core.digests.arrays import convert_scalar
from toolgauge._core.digests.hashing import compute_digest, to_canonical_text
from toolgauge._core.digests.normalization import normalize_value

# An argument's name or a dotted path into it, a sequence of those, or a function of the arguments by name.
BusinessKey = str | Sequence[str] | Callable[[Mapping[str, Any]], object]


def list_key_paths(rule: BusinessKey | None) -> list[str]:
    """Return the argument paths in `rule`. A function has none."""
    if rule is None or callable(rule):
        return []
    return [rule] if isinstance(rule, str) else list(rule)


def compute_business_key(rule: BusinessKey, arguments: Mapping[str, Any]) -> str | None:
    """Return the text of the value that `rule` selects, or a JSON array if it selects several.

    Returns None if any selected value is missing or empty.
    """
    if callable(rule):
        key = rule(arguments)
        components = list(key) if isinstance(key, tuple | list) else [key]
    else:
        components = [_resolve_path(path, arguments) for path in list_key_paths(rule)]
    texts = [_format_component(component) for component in components]
    if not texts or not all(texts):
        return None
    return texts[0] if len(texts) == 1 else to_canonical_text(texts)


def _resolve_path(path: str, value: object) -> object:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def _format_component(value: object) -> str | None:
    if isinstance(value, Enum):
        value = value.value
    if not isinstance(value, str | int):
        value = convert_scalar(value)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int | float):
        return to_canonical_text(value)
    value = normalize_value(value)
    # A composite value may contain more than an identifier, so only its digest is stored.
    return str(value) if type(value).__module__ in ("uuid", "decimal", "datetime") else compute_digest(value)
