"""Extracting a tool's result from JSON text and from the content blocks in which frameworks wrap it."""

import json
import re
from collections.abc import Callable
from typing import Any, Final

_JSON_START_PATTERN: Final = re.compile(
    r'\s*+(?:\{\s*+["}]|\[\s*+[-\d"{\[\]tfnNI]|"|(?:-?\d[\d.eE+-]*+|true|false|null)\s*+\Z)'
)


def unwrap_result(value: Any, parse_json: Callable[[str], Any] = json.loads) -> Any:
    """Return `value` with JSON text parsed and a single content block unwrapped, repeatedly."""
    while True:
        if isinstance(value, str):
            if _JSON_START_PATTERN.match(value) is None:
                return value
            try:
                value = parse_json(value)
            except (ValueError, RecursionError):
                return value
            continue
        block = value[0] if type(value) is list and len(value) == 1 else value
        if type(block) is not dict or len(block) > 2:
            return value
        if block is value and not (type(block_type := block.get("type")) is str and block_type == "text"):
            return value
        if isinstance(block.get("text"), str) and block.keys() <= {"type", "text"}:
            value = block["text"]
        else:
            return block["json"] if block.keys() == {"json"} else value
