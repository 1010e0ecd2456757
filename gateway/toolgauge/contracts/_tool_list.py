"""Write and read the contract format: an MCP `tools/list` result with extra fields for gateway options."""

import reprlib
from collections.abc import Mapping
from typing import Any, Final

from toolgauge._gateway.gateway import Gateway
from toolgauge._gateway.serialization import to_jsonable
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.json_definition import SIDE_EFFECT_ALIASES
from toolgauge._gateway.tools.options import FieldRule
from toolgauge._gateway.validation.validators import JsonSchemaValidator
from toolgauge._introspection.business_keys import BusinessKey, list_key_paths
from toolgauge.event import SIDE_EFFECTS
from toolgauge.providers import mcp_definition
from toolgauge.providers._mcp import infer_side_effect_from_hints

# One element of the `tools` array.
ToolEntry = dict[str, Any]

# Replaces a rule that is a Python function, which JSON cannot represent.
FUNCTION_PLACEHOLDER: Final = "(function)"
_FIELD_TYPES: Final = {
    **dict.fromkeys(("inputSchema", "outputSchema", "annotations", "errors", "fieldRules"), dict),
    **dict.fromkeys(("description", "sideEffect", "approval"), str),
    **dict.fromkeys(("scopes", "inject"), list),
}
_TYPE_DESCRIPTIONS: Final = {dict: "an object", str: "a string", list: "a list of strings"}


class ContractError(ValueError):
    """An argument of `diff` or `lint` is not a valid tool list, or names an unknown rule."""


def export(gateway: Gateway) -> dict[str, Any]:
    """Describe a gateway's tools as JSON data.

    Args:
        gateway: The gateway whose tools to export.

    Returns:
        `{"tools": [...]}` with the default version of each tool, sorted by name.
    """
    return {"tools": [_build_entry(gateway.tools[name]) for name in sorted(gateway.tools)]}


def _build_entry(tool: Tool) -> ToolEntry:
    entry = mcp_definition(tool) | {
        "version": tool.version,
        "sideEffect": tool.side_effect,
        "sideEffectDeclared": "side_effect" in tool.options,
        "scopes": sorted(tool.scopes),
        "fieldRules": {path: _serialize_field_rule(rule) for path, rule in sorted(tool.field_rules.items())},
        "inject": sorted(set(tool.signature.injected.values())),
        "approval": FUNCTION_PLACEHOLDER if callable(tool.approval) else tool.approval,
        "idempotencyKey": _serialize_key_rule(tool.key_rule),
        "businessKey": _serialize_key_rule(tool.business_key),
        "idempotent": tool.idempotent,
        "timeout": tool.timeout,
        "errors": dict(tool.errors),
    }
    if (
        isinstance(tool.signature.validator, JsonSchemaValidator)
        and not tool.signature.parameters.takes_any_keyword
    ):
        entry["refusesUnlisted"] = True  # The function rejects them even if the schema allows them.
    if "outputSchema" not in entry and (output_schema := tool.output_schema) is not None:
        entry["resultSchema"] = output_schema
    return entry


def _serialize_key_rule(rule: BusinessKey | None) -> list[str] | str | None:
    if rule is None:
        return None
    return FUNCTION_PLACEHOLDER if callable(rule) else list(list_key_paths(rule))


def _serialize_field_rule(rule: FieldRule) -> dict[str, Any] | str:
    if callable(rule):
        return FUNCTION_PLACEHOLDER
    return {"scope": rule} if isinstance(rule, str) else {"values": sorted(to_jsonable(list(rule)), key=repr)}


def read_tools(source: object, source_name: str) -> dict[str, ToolEntry]:
    """Return the validated entries by tool name. Error messages call the source `source_name`.

    `source` is a `Gateway`, `{"tools": [...]}`, a JSON-RPC response with that result, or an array of tools.
    """
    if isinstance(source, Gateway):
        source = export(source)
    if isinstance(source, Mapping):
        source = result if isinstance(result := source.get("result"), Mapping) else source
        if source.get("nextCursor"):
            raise ContractError(
                f"{source_name} has a nextCursor, so it is only one page. Join all pages into one list."
            )
        source = source.get("tools")
    if not isinstance(source, list):
        raise ContractError(f'{source_name} is not a list of tools: expected {{"tools": [...]}}')
    tools: dict[str, ToolEntry] = {}
    for position, raw_entry in enumerate(source, 1):
        if not isinstance(raw_entry, Mapping) or not isinstance(name := raw_entry.get("name"), str):
            raise ContractError(f"tool {position} of {source_name} has no name")
        if name in tools:
            raise ContractError(f"{source_name} has two tools named {name}")
        tools[name] = _parse_entry(raw_entry, f"{name} in {source_name}")
    return tools


def _parse_entry(raw_entry: Mapping[str, Any], entry_name: str) -> ToolEntry:
    tool = {field: value for field, value in raw_entry.items() if value is not None}
    for field, alias in (("inputSchema", "input_schema"), ("outputSchema", "output_schema")):
        if alias in tool:
            tool.setdefault(field, tool[alias])
    if "inputSchema" not in tool:
        raise ContractError(f"{entry_name} has no inputSchema")
    scopes = tool.get("scopes", tool.get("permission", []))
    tool["scopes"] = [scopes] if isinstance(scopes, str) else scopes
    for field, field_type in _FIELD_TYPES.items():
        value = tool.get(field, field_type())
        if not isinstance(value, field_type) or (isinstance(value, list) and {*map(type, value)} - {str}):
            expected = _TYPE_DESCRIPTIONS[field_type]
            raise ContractError(f"the {field} of {entry_name} must be {expected}, got {reprlib.repr(value)}")
    if "sideEffect" in tool:
        tool["sideEffect"] = SIDE_EFFECT_ALIASES.get(tool["sideEffect"], tool["sideEffect"])
        if tool["sideEffect"] not in SIDE_EFFECTS:
            raise ContractError(
                f"the sideEffect of {entry_name} must be one of {', '.join(SIDE_EFFECTS)}, "
                f"got {tool['sideEffect']!r}"
            )
    return tool


def get_side_effect(tool: ToolEntry) -> str | None:
    """Return the side effect from `sideEffect` or the MCP annotations, or None if neither states it."""
    if "sideEffect" in tool:
        return str(tool["sideEffect"])
    return infer_side_effect_from_hints(tool.get("annotations", {}))


def get_output_schema(tool: ToolEntry) -> dict[str, Any] | None:
    schema: dict[str, Any] | None = tool.get("outputSchema", tool.get("resultSchema"))
    return schema


def format_path(path: tuple[str, ...]) -> str:
    """Join path segments, as in `lines[].sku`."""
    return "".join(segment if segment.startswith("[") else f".{segment}" for segment in path).removeprefix(
        "."
    )
