"""List the changes between two tool lists, and classify each as breaking or not."""

import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from toolgauge._gateway.tools.signature import IDEMPOTENCY_KEY_ARGUMENTS
from toolgauge.contracts._compatibility import find_incompatibilities
from toolgauge.contracts._normal_form import SchemaTooComplexError
from toolgauge.contracts._schema_graph import (
    ACCEPT_ALL,
    REJECT_ALL,
    InvalidSchemaError,
    Node,
    are_equal,
    build_schema_graph,
)
from toolgauge.contracts._tool_list import (
    FUNCTION_PLACEHOLDER,
    ContractError,
    ToolEntry,
    format_path,
    get_output_schema,
    get_side_effect,
    read_tools,
)
from toolgauge.event import SIDE_EFFECTS

_APPROVAL_RANKS: Final = {None: 0, "user": 1, "admin": 2}
_COMPOSITION_KEYWORDS: Final = {"$ref", "allOf", "anyOf", "oneOf"}
_NON_BREAKING_FIELDS: Final = ("description", "idempotencyKey", "businessKey", "timeout")


class Change(NamedTuple):
    """One difference between two tool lists.

    Attributes:
        tool: The tool's name.
        breaking: Whether a call that the old definition accepted may now be rejected.
        path: The argument's path, such as `lines[].sku`. Empty for a change to the whole tool.
        change: A description of the change.
    """

    tool: str
    breaking: bool
    path: str
    change: str


# The `breaking`, `path` and `change` fields of a `Change`.
_ChangeFields = tuple[bool, str, str]


def diff(old: object, new: object) -> list[Change]:
    """Compare two versions of a tool list.

    Args:
        old: A `Gateway`, or parsed JSON: `{"tools": [...]}`, a JSON-RPC response with that result,
            or an array of tools.
        new: The later version, in any of the same forms.

    Returns:
        The changes, with the breaking ones first and then by tool name.

    Raises:
        ContractError: If either argument is not a tool list, or a changed input schema is invalid.
    """
    old_tools, new_tools = read_tools(old, "the old list"), read_tools(new, "the new list")
    changes = [Change(name, False, "", "was added") for name in new_tools if name not in old_tools]
    for name, old_tool in old_tools.items():
        if name not in new_tools:
            changes.append(Change(name, True, "", "was removed"))
            continue
        for compare in (_compare_input_schemas, _compare_policies, _compare_non_breaking_fields):
            changes += [Change(name, *fields) for fields in compare(old_tool, new_tools[name])]
    return sorted(changes, key=lambda change: (not change.breaking, change.tool))


def _compare_input_schemas(old: ToolEntry, new: ToolEntry) -> Iterator[_ChangeFields]:
    if are_equal(old["inputSchema"], new["inputSchema"]):
        return
    try:
        old_graph, new_graph = _build_input_graph(old, "old"), _build_input_graph(new, "new")
        properties = new_graph.setdefault("properties", {})
        if new.get("refusesUnlisted"):
            removed_names = [name for name in old_graph.get("properties", ()) if name not in properties]
            properties |= dict.fromkeys(removed_names, REJECT_ALL)
        if new.get("idempotencyKey"):  # A tool with a key rule accepts and ignores a key argument.
            properties |= dict.fromkeys(IDEMPOTENCY_KEY_ARGUMENTS, ACCEPT_ALL)
        incompatibilities = find_incompatibilities(old_graph, new_graph)
    except (SchemaTooComplexError, RecursionError, re.error):
        yield True, "", "its arguments changed, and are too complex to compare"
        return
    changes = [(True, format_path(path), message) for path, message in incompatibilities]
    incompatible_names = {path[0] for path, _ in incompatibilities if path}
    changes += [
        (False, name, message)
        for name, message in _find_compatible_argument_changes(old, new)
        if name not in incompatible_names
    ]
    yield from changes or [(False, "", "its arguments changed, and old calls still fit")]


def _find_compatible_argument_changes(old: ToolEntry, new: ToolEntry) -> Iterator[tuple[str, str]]:
    """Yield (argument name, message) for changes that pass validation but may alter behaviour."""
    old_properties, new_properties = (tool["inputSchema"].get("properties", {}) for tool in (old, new))
    if not (isinstance(old_properties, dict) and isinstance(new_properties, dict)):
        return
    if old_properties or not old["inputSchema"].keys() & _COMPOSITION_KEYWORDS:
        yield from ((name, "is new and optional") for name in new_properties if name not in old_properties)
    for name, schema in old_properties.items():
        if name not in new_properties:
            if not new["inputSchema"].keys() & _COMPOSITION_KEYWORDS:
                yield name, "is no longer listed, and may be ignored"
        elif not are_equal(_get_default(schema), _get_default(new_properties[name])):
            yield name, "has another default"


def _get_default(schema: object) -> object:
    return schema.get("default") if isinstance(schema, dict) else None


def _build_input_graph(tool: ToolEntry, list_name: str) -> Node:
    try:
        return build_schema_graph(tool["inputSchema"])
    except InvalidSchemaError as error:
        raise ContractError(f"the inputSchema of {tool['name']} in the {list_name} list {error}") from None


def _compare_policies(old: ToolEntry, new: ToolEntry) -> Iterator[_ChangeFields]:
    # In MCP, a tool without annotations is a destructive write.
    old_effect, new_effect = (get_side_effect(tool) or "write_high" for tool in (old, new))
    if old_effect != new_effect:
        is_higher = SIDE_EFFECTS.index(new_effect) > SIDE_EFFECTS.index(old_effect)
        direction = "rose" if is_higher else "fell"
        yield is_higher, "", f"its side effect {direction} from {old_effect} to {new_effect}"
    for field, label in (("scopes", "the scope"), ("inject", "the run's")):
        old_names, new_names = set(old.get(field, ())), set(new.get(field, ()))
        yield from ((True, "", f"now needs {label} {name}") for name in sorted(new_names - old_names))
        yield from ((False, "", f"no longer needs {label} {name}") for name in sorted(old_names - new_names))
    if (old_approval := old.get("approval")) != (new_approval := new.get("approval")):
        # An approval function is opaque, so assume the lowest rank before and the highest after.
        is_higher = _APPROVAL_RANKS.get(new_approval, 2) > _APPROVAL_RANKS.get(old_approval, 0)
        yield is_higher, "", f"its approval went from {old_approval or 'none'} to {new_approval or 'none'}"
    for path, new_rule in new.get("fieldRules", {}).items():
        if not are_equal(new_rule, old_rule := old.get("fieldRules", {}).get(path)):
            yield _compare_field_rules(path, old_rule, new_rule, old)


def _compare_field_rules(path: str, old_rule: object, new_rule: object, old_tool: ToolEntry) -> _ChangeFields:
    old_rule, new_rule = (rule if isinstance(rule, dict) else {} for rule in (old_rule, new_rule))
    old_properties = old_tool["inputSchema"].get("properties")
    was_accepted = not isinstance(old_properties, dict) or path.partition(".")[0] in old_properties
    if "scope" in new_rule:
        scope = new_rule["scope"]
        return was_accepted and scope not in old_tool["scopes"], path, f"now needs the scope {scope}"
    old_values, new_values = old_rule.get("values"), new_rule.get("values")
    if (
        isinstance(old_values, list)
        and isinstance(new_values, list)
        and all(value in new_values for value in old_values)
    ):
        return False, path, "permits more values"
    message = "permits fewer values" if "values" in new_rule else f"has a new rule {FUNCTION_PLACEHOLDER}"
    return was_accepted, path, message


def _compare_non_breaking_fields(old: ToolEntry, new: ToolEntry) -> Iterator[_ChangeFields]:
    if not are_equal(get_output_schema(old), get_output_schema(new)):
        yield False, "", "its output schema changed"
    for field in _NON_BREAKING_FIELDS:
        if old.get(field) != new.get(field):
            yield False, "", f"its {field} changed"
