"""Convert input schemas for strict mode, in which a provider enforces a subset of JSON Schema.

Keywords outside that subset move into the descriptions. The gateway still validates the original schema.
"""

import json
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from toolgauge._gateway.validation.json_refs import ROOT_REF, resolve_local_ref, split_local_ref

Schema = dict[str, Any]


class StrictModeRules(NamedTuple):
    """The subset of JSON Schema that a provider supports in strict mode."""

    constraint_keywords: frozenset[str]  # In addition to the structural keywords.
    formats: frozenset[str]
    requires_all_properties: bool  # If so, the model sends null for an omitted argument.
    allows_recursion: bool
    requires_type_with_literals: bool  # Whether `enum` and `const` are accompanied by `type`.


_COMMON_FORMATS: Final = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)
_BOUND_KEYWORDS: Final = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"}
)
OPENAI_STRICT_RULES: Final = StrictModeRules(
    constraint_keywords=_BOUND_KEYWORDS | {"pattern"},
    formats=_COMMON_FORMATS,
    requires_all_properties=True,
    allows_recursion=True,
    requires_type_with_literals=True,
)
ANTHROPIC_STRICT_RULES: Final = StrictModeRules(
    constraint_keywords=frozenset(),
    formats=_COMMON_FORMATS | {"uri"},
    requires_all_properties=False,
    allows_recursion=False,
    requires_type_with_literals=False,
)

_DEFINITION_SECTIONS: Final = ("$defs", "definitions")
_COMBINATOR_KEYWORDS: Final = ("anyOf", "oneOf", "allOf")
_DROPPED_KEYWORDS: Final = {"title", "discriminator", "$schema", "$id", "$comment", *_DEFINITION_SECTIONS}
_STRUCTURAL_KEYWORDS: Final = {"properties", "required", "additionalProperties", "items"}
_UNSUPPORTED_KEYWORDS: Final = {
    "prefixItems",
    "patternProperties",
    "unevaluatedProperties",
    "if",
    "dependentSchemas",
    "$dynamicRef",
}
_JSON_TYPES: Final = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class StrictModeUnsupportedError(Exception):
    """Strict mode would prevent the model from sending some valid arguments."""


def to_strict_schema(schema: Schema, rules: StrictModeRules) -> Schema:
    """Return the strict form of `schema`, or raise `StrictModeUnsupportedError`."""
    return _StrictSchemaConverter(schema, rules).convert_root()


class _StrictSchemaConverter:
    """Each `_convert_*` method that takes `remaining` removes from it the keywords that it converts."""

    def __init__(self, root: Schema, rules: StrictModeRules) -> None:
        self._root, self._rules = root, rules
        # Section -> name -> the converted definition, or None while it is being converted.
        self._definitions: dict[str, dict[str, Schema | None]] = {}

    def convert_root(self) -> Schema:
        return self._convert_schema(self._root) | self._definitions

    def _convert_schema(self, schema: Any) -> Schema:
        if not isinstance(schema, dict):
            raise StrictModeUnsupportedError("a value has no type")
        if unsupported_keywords := sorted(schema.keys() & _UNSUPPORTED_KEYWORDS):
            raise StrictModeUnsupportedError(f"it uses {unsupported_keywords[0]}")
        remaining = {keyword: value for keyword, value in schema.items() if keyword not in _DROPPED_KEYWORDS}
        description = remaining.pop("description", "")
        converted = self._convert_composition(remaining) or self._convert_typed_schema(
            remaining, is_root=schema is self._root
        )
        if remaining.get("default", ...) is None:
            del remaining["default"]
        description = (
            f"{description} {json.dumps(remaining, ensure_ascii=False) if remaining else ''}".strip()
        )
        if not description:
            return converted
        # In strict mode, `$ref` may have no siblings.
        return ({"anyOf": [converted]} if "$ref" in converted else converted) | {"description": description}

    def _convert_composition(self, remaining: Schema) -> Schema | None:
        """Convert a `$ref` or a combinator. Return None if there is neither."""
        keywords = [keyword for keyword in ("$ref", *_COMBINATOR_KEYWORDS) if keyword in remaining]
        if not keywords:
            return None
        if (
            len(keywords) > 1
            or remaining.keys() & _STRUCTURAL_KEYWORDS
            or len(remaining.get("allOf", ())) > 1
        ):
            raise StrictModeUnsupportedError("it combines schemas")
        remaining.pop("type", None)
        operand = remaining.pop(keywords[0])
        if keywords[0] == "$ref":
            return self._convert_reference(operand)
        members = [self._convert_schema(member) for member in operand]
        return members[0] if keywords[0] == "allOf" else {"anyOf": members}

    def _convert_reference(self, reference: str) -> Schema:
        is_recursive = reference == ROOT_REF
        if not is_recursive:
            section, name = split_local_ref(reference)
            if (
                section not in _DEFINITION_SECTIONS
                or (target := resolve_local_ref(self._root, reference)) is None
            ):
                raise StrictModeUnsupportedError(f"it refers to {reference}")
            definitions = self._definitions.setdefault(section, {})
            if name not in definitions:
                definitions[name] = None
                definitions[name] = self._convert_schema(target)
            is_recursive = definitions[name] is None
        if is_recursive and not self._rules.allows_recursion:
            raise StrictModeUnsupportedError("it is recursive")
        return {"$ref": reference}

    def _convert_typed_schema(self, remaining: Schema, *, is_root: bool) -> Schema:
        supported_keywords = ("type", "enum", "const", *sorted(self._rules.constraint_keywords))
        converted = {
            keyword: remaining.pop(keyword) for keyword in supported_keywords if keyword in remaining
        }
        literals = [converted["const"]] if "const" in converted else converted.get("enum")
        if literals and any(isinstance(literal, dict | list) for literal in literals):
            raise StrictModeUnsupportedError("it has a constant that is an object or an array")
        if literals and not self._rules.requires_type_with_literals:
            return {keyword: value for keyword, value in converted.items() if keyword != "type"}
        if "type" not in converted:
            if not literals:
                raise StrictModeUnsupportedError("a value has no type")
            literal_types = sorted({_JSON_TYPES[type(literal)] for literal in literals})
            converted["type"] = literal_types[0] if len(literal_types) == 1 else literal_types
        json_types = _get_types(converted)
        if remaining.get("format") in self._rules.formats:
            converted["format"] = remaining.pop("format")
        if "array" in json_types:
            converted["items"] = self._convert_schema(remaining.pop("items", None))
        if "object" in json_types:
            converted |= self._convert_object(remaining, is_root)
        return converted

    def _convert_object(self, remaining: Schema, is_root: bool) -> Schema:
        properties, required_names = remaining.pop("properties", {}), remaining.pop("required", [])
        is_open = remaining.pop("additionalProperties", not (properties or is_root)) is not False
        if is_open or {*required_names} - {*properties}:
            raise StrictModeUnsupportedError("an object accepts properties of any name")
        converted = {name: self._convert_schema(schema) for name, schema in properties.items()}
        if self._rules.requires_all_properties:
            for name in properties.keys() - {*required_names}:
                if not _accepts_null(properties[name], self._root):
                    converted[name] = _make_nullable(converted[name])
                elif "default" not in properties[name]:
                    raise StrictModeUnsupportedError(f"{name} can be null or omitted, and the two may differ")
            required_names = list(properties)
        return {"properties": converted, "required": required_names, "additionalProperties": False}


def _get_types(schema: Schema) -> list[str]:
    declared_types = schema.get("type", [])
    return [declared_types] if isinstance(declared_types, str) else list(declared_types)


def _make_nullable(schema: Schema) -> Schema:
    annotations = {"description": schema.pop("description")} if "description" in schema else {}
    return {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]} | annotations


def _iter_alternatives(schema: Schema, root: Schema, visited_ids: set[int] | None = None) -> Iterator[Schema]:
    """Yield the schemas that the references and combinators of a convertible `schema` resolve to."""
    visited_ids = set() if visited_ids is None else visited_ids
    if id(schema) in visited_ids:
        return
    visited_ids.add(id(schema))
    members = [member for keyword in _COMBINATOR_KEYWORDS for member in schema.get(keyword, ())]
    if reference := schema.get("$ref"):
        members = [resolve_local_ref(root, reference)]
    for member in members:
        yield from _iter_alternatives(member, root, visited_ids)
    if not members:
        yield schema


def _matches_literals(schema: Schema, value: object) -> bool:
    """Return whether `value` satisfies the schema's `enum` or `const`, if it has one."""
    return value in schema.get("enum", [schema.get("const", value)])


def _accepts_null(schema: Schema, root: Schema) -> bool:
    return any(
        ("type" not in alternative or "null" in _get_types(alternative))
        and _matches_literals(alternative, None)
        for alternative in _iter_alternatives(schema, root)
    )


def remove_null_placeholders(value: Any, schemas: list[Schema], root: Schema) -> Any:
    """Return `value` without the nulls that represent omitted arguments, so that their defaults apply."""
    alternatives = [alternative for schema in schemas for alternative in _iter_alternatives(schema, root)]
    if isinstance(value, list):
        item_schemas = [schema["items"] for schema in alternatives if "array" in _get_types(schema)]
        return (
            [remove_null_placeholders(item, item_schemas, root) for item in value] if item_schemas else value
        )
    if not isinstance(value, dict):
        return value
    object_schemas = [
        schema for schema in alternatives if "object" in _get_types(schema) and "properties" in schema
    ]
    matching_schemas = [
        schema for schema in object_schemas if _matches_properties(value, schema["properties"])
    ]
    cleaned_value = {}
    for name, item in value.items():
        parent_schemas = [
            schema for schema in matching_schemas or object_schemas if name in schema["properties"]
        ]
        item_schemas = [schema["properties"][name] for schema in parent_schemas]
        is_optional = any(name not in schema.get("required", ()) for schema in parent_schemas)
        if item is not None or not is_optional or any(_accepts_null(schema, root) for schema in item_schemas):
            cleaned_value[name] = remove_null_placeholders(item, item_schemas, root) if item_schemas else item
    return cleaned_value


def _matches_properties(value: dict[str, Any], properties: dict[str, Schema]) -> bool:
    """Return whether `value` has exactly these properties and their literals, as a union's member would."""
    return value.keys() == properties.keys() and all(
        item is None or _matches_literals(properties[name], item) for name, item in value.items()
    )
