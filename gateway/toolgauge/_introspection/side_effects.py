"""Inferring a tool's side effect from its options."""

from collections.abc import Mapping
from typing import Any, Final

from toolgauge.event import SIDE_EFFECTS, SideEffect

# Options that are meaningful only for a write.
_WRITE_OPTIONS: Final = ("business_key", "idempotency_key", "confirm", "single_request")


def infer_side_effect(options: Mapping[str, Any], *, takes_key: bool = False) -> SideEffect | None:
    """Return the side effect that a tool's `options` declare or imply, or None if it is unknown.

    `takes_key` is whether the tool's function has an idempotency key parameter.
    """
    side_effect: SideEffect | None = options.get("side_effect")
    if side_effect is None:
        return "write_low" if takes_key or any(map(options.get, _WRITE_OPTIONS)) else None
    if side_effect not in SIDE_EFFECTS:
        raise ValueError(f"side_effect must be one of {', '.join(SIDE_EFFECTS)}, not {side_effect!r}")
    return side_effect
