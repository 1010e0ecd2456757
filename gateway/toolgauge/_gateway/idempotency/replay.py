"""Serializing a write's result for the store, and restoring it for a repeated call."""

from typing import Any, Final

from toolgauge._gateway.result import Result
from toolgauge._gateway.serialization import deserialize_value, serialize_value
from toolgauge._gateway.tools.definition import Tool

# These `Result` field names are part of the stored format.
_STORED_FIELDS: Final = ("status", "error_code", "hint", "message", "degrade_reason")
_REPLAY_HINT: Final = "This call was already made, and this is its first result. Nothing ran again."


def serialize_result(result: Result) -> dict[str, Any]:
    """Return `result` as the JSON data for `Write.answer`."""
    return {name: getattr(result, name) for name in _STORED_FIELDS} | {"value": serialize_value(result.value)}


def build_replayed_result(tool: Tool, serialized_result: dict[str, Any]) -> Result:
    """Return the result for a repeated call of `tool`, from the output of `serialize_result`."""
    stored_fields = {name: serialized_result[name] for name in _STORED_FIELDS}
    result = Result(**stored_fields, idempotency_outcome="replayed")
    if serialized_result["value"] is None:
        result.hint = "This call was already made and nothing ran again, but its result could not be kept."
    else:
        result.value = deserialize_value(serialized_result["value"], tool.return_type)
        result.hint = f"{result.hint} {_REPLAY_HINT}" if result.hint else _REPLAY_HINT
    return result
