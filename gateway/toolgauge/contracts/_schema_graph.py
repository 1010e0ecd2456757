"""Convert a JSON Schema of any draft to a graph of 2020-12 keywords, without references or annotations."""

from functools import cached_property
from typing import Any, Final

from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator, SchemaError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT4, DRAFT6, DRAFT7, DRAFT202012, specification_with

# A schema whose subschemas are nodes too. A recursive schema is a cycle of nodes.
Node = dict[str, Any]

ACCEPT_ALL: Final[Node] = {}
REJECT_ALL: Final[Node] = {"enum": []}

_SUBSCHEMA_KEYWORDS: Final = {
    "items",
    "additionalProperties",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
}
_SUBSCHEMA_LIST_KEYWORDS: Final = {"allOf", "anyOf", "oneOf", "prefixItems"}
_SUBSCHEMA_MAP_KEYWORDS: Final = {"properties", "patternProperties", "dependentSchemas"}
_ASSERTION_KEYWORDS: Final = {
    "type",
    "enum",
    "required",
    "dependentRequired",
    "format",
    "pattern",
    "multipleOf",
    "uniqueItems",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
}
_REFERENCE_KEYWORDS: Final = ("$ref", "$dynamicRef", "$recursiveRef")
# Keywords that apply a subschema to the same value as their parent schema.
_SAME_VALUE_APPLICATORS: Final = {"allOf", "anyOf", "oneOf", "if", "dependentSchemas", *_REFERENCE_KEYWORDS}


class InvalidSchemaError(ValueError):
    """A schema is malformed. The message is a predicate, so that the caller can put its subject in front."""


def build_schema_graph(schema: dict[str, Any]) -> Node:
    """Return the root node for `schema`, or raise `InvalidSchemaError`."""
    _validate_against_metaschemas(schema)
    draft = specification_with(schema.get("$schema", ""), default=DRAFT202012)
    resolver = Registry().resolver_with_root(draft.create_resource(schema))
    return _GraphBuilder(draft).build_node(schema, resolver)


def _validate_against_metaschemas(schema: dict[str, Any]) -> None:
    """Accept any supported draft, since tool lists often use an older one without declaring `$schema`."""
    validator_classes: list[Any] = [Draft202012Validator, Draft7Validator, Draft4Validator]
    if isinstance(schema.get("$schema"), str):
        validator_classes.insert(0, validators.validator_for(schema, Draft202012Validator))
    errors = []
    for validator_class in validator_classes:
        try:
            validator_class.check_schema(schema, format_checker=None)
            return
        except SchemaError as error:
            errors.append(error)
    raise InvalidSchemaError(
        f"is not a valid JSON Schema, at {errors[0].json_path}: {errors[0].message[:200]}"
    )


class EnumValues(list[Any]):
    """An enum's values with a hash index. A validator searches linearly, and an enum may have thousands."""

    @cached_property
    def _scalar_index(self) -> frozenset[tuple[bool, object]]:
        # The flag distinguishes `true` from 1, which are equal in Python.
        scalars = (value for value in self if not isinstance(value, dict | list))
        return frozenset((isinstance(value, bool), value) for value in scalars)

    def has_scalar(self, value: object) -> bool:
        return (isinstance(value, bool), value) in self._scalar_index


class _GraphBuilder:
    def __init__(self, draft: Any) -> None:
        self._draft = draft
        self._nodes_by_schema_id: dict[int, Node] = {}

    def build_node(self, schema: Any, resolver: Any) -> Node:
        if isinstance(schema, bool):
            return ACCEPT_ALL if schema else REJECT_ALL
        if not isinstance(schema, dict):
            raise InvalidSchemaError(f"has a {type(schema).__name__} where a schema is expected")
        if id(schema) in self._nodes_by_schema_id:
            return self._nodes_by_schema_id[id(schema)]
        node = self._nodes_by_schema_id[id(schema)] = {}
        if "$ref" in schema and self._draft in (DRAFT4, DRAFT6, DRAFT7):
            schema = {"$ref": schema["$ref"]}  # These drafts ignore the siblings of `$ref`.
        resolver = resolver.in_subresource(self._draft.create_resource(schema))
        for keyword, value in _normalize_keywords(schema).items():
            if keyword in _SUBSCHEMA_KEYWORDS:
                node[keyword] = self.build_node(value, resolver)
            elif keyword in _SUBSCHEMA_LIST_KEYWORDS:
                node[keyword] = [self.build_node(subschema, resolver) for subschema in value]
            elif keyword in _SUBSCHEMA_MAP_KEYWORDS:
                node[keyword] = {
                    name: self.build_node(subschema, resolver) for name, subschema in value.items()
                }
            elif keyword in _ASSERTION_KEYWORDS:
                node[keyword] = value
        if "const" in schema:
            constant = schema["const"]
            node["enum"] = [value for value in schema.get("enum", [constant]) if are_equal(value, constant)]
        if "enum" in node:
            node["enum"] = EnumValues(node["enum"])
        for reference in (schema[keyword] for keyword in _REFERENCE_KEYWORDS if keyword in schema):
            try:
                target = resolver.lookup(reference)
            except (Unresolvable, TypeError, ValueError):
                raise InvalidSchemaError(f"refers to {reference}, which is not inside it") from None
            node.setdefault("allOf", []).append(self.build_node(target.contents, target.resolver))
        return node


def _normalize_keywords(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a copy in which older drafts' keywords, and some others, have their simplest 2020-12 form."""
    schema = dict(schema)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.get("additionalItems", True)
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and inclusive in schema:
            schema[exclusive] = schema.pop(inclusive)
    for name, dependency in schema.get("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(dependency, list) else "dependentSchemas"
        schema[keyword] = {**schema.get(keyword, {}), name: dependency}
    # The discriminator selects the member, so it is irrelevant whether another member would match too.
    if "discriminator" in schema and "oneOf" in schema and "anyOf" not in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if "unevaluatedProperties" in schema and not schema.keys() & _SAME_VALUE_APPLICATORS:
        schema.setdefault("additionalProperties", schema.pop("unevaluatedProperties"))
    if "unevaluatedItems" in schema and not schema.keys() & {*_SAME_VALUE_APPLICATORS, "contains"}:
        schema.setdefault("items", schema.pop("unevaluatedItems"))
    return schema


def are_equal(left: Any, right: Any) -> bool:
    """Compare JSON values or nodes. Unlike `==`, it terminates on cycles and distinguishes `true` from 1."""
    pending_pairs, visited_id_pairs = [(left, right)], set()
    while pending_pairs:
        left, right = pending_pairs.pop()
        if left is right or (id(left), id(right)) in visited_id_pairs:
            continue
        if isinstance(left, dict) and isinstance(right, dict) and left.keys() == right.keys():
            visited_id_pairs.add((id(left), id(right)))
            pending_pairs += [(left[key], right[key]) for key in left]
        elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
            pending_pairs += zip(left, right, strict=True)
        elif (
            isinstance(left, dict | list)
            or isinstance(left, bool) != isinstance(right, bool)
            or left != right
        ):
            return False
    return True
