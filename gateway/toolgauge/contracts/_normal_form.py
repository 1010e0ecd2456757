"""Expand a schema to disjunctive normal form, and query the constraints of each conjunction.

A value is valid if it satisfies at least one conjunction. Only the top level is expanded: the schemas of
items and properties stay nodes until a caller expands them in turn.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Final, NamedTuple

from jsonschema import Draft202012Validator

from toolgauge.contracts._schema_graph import REJECT_ALL, EnumValues, Node

# These are disjoint: unlike in JSON Schema, "number" excludes the integers.
JSON_TYPES: Final = ("null", "boolean", "integer", "number", "string", "array", "object")
# JSON type -> the keywords for its minimum and maximum size.
SIZE_KEYWORDS: Final = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}
# The `sign` of a numeric bound.
LOWER: Final = -1
UPPER: Final = 1

_COMBINATOR_KEYWORDS: Final = ("allOf", "anyOf", "oneOf", "not", "if")
_UNEVALUATED_KEYWORDS: Final = {"unevaluatedItems", "unevaluatedProperties"}
_MAX_CONJUNCTIONS: Final = 4096
_MAX_ENUMERATED_NUMBERS: Final = 256


class SchemaTooComplexError(Exception):
    """The normal form has more than `_MAX_CONJUNCTIONS` conjunctions."""


class Bound(NamedTuple):
    """An upper bound, ordered so that the lesser is tighter. A lower bound is stored with `limit` negated."""

    limit: Fraction | float
    is_inclusive: bool


def _is_valid(node: Node, value: object, ignored_keywords: Collection[str] = ()) -> bool:
    if isinstance(enum := node.get("enum"), EnumValues) and not isinstance(value, dict | list):
        if not enum.has_scalar(value):
            return False
        ignored_keywords = [*ignored_keywords, "enum"]
    schema = {keyword: operand for keyword, operand in node.items() if keyword not in ignored_keywords}
    format_checker = Draft202012Validator.FORMAT_CHECKER
    return not schema or Draft202012Validator(schema, format_checker=format_checker).is_valid(value)


def to_fraction(number: float) -> Fraction:
    """Convert through the decimal text, so that 0.1 is exactly 1/10."""
    return Fraction(str(number))


@dataclass(frozen=True, eq=False)
class Conjunction:
    """The values that are valid under all of `atoms` and under none of `negated`."""

    atoms: tuple[Node, ...] = ()
    negated: tuple[Node, ...] = ()

    def __and__(self, other: "Conjunction") -> "Conjunction":
        return Conjunction(self.atoms + other.atoms, self.negated + other.negated)

    def get_keyword_values(self, keyword: str) -> list[Any]:
        """Return the value of `keyword` in each atom that has it."""
        return [atom[keyword] for atom in self.atoms if keyword in atom]

    def accepts_value(self, value: object) -> bool:
        # An atom's combinators are already expanded into other atoms, but `unevaluated*` depends on them.
        satisfies_atoms = all(
            _is_valid(atom, value, () if atom.keys() & _UNEVALUATED_KEYWORDS else _COMBINATOR_KEYWORDS)
            for atom in self.atoms
        )
        return satisfies_atoms and not any(_is_valid(node, value) for node in self.negated)

    @cached_property
    def json_types(self) -> list[str]:
        """The `JSON_TYPES` that the `type` and `enum` keywords allow."""
        allowed_types = set(JSON_TYPES)
        for declared in self.get_keyword_values("type"):
            declared_types = {declared} if isinstance(declared, str) else set(declared)
            allowed_types &= (declared_types | {"integer"}) if "number" in declared_types else declared_types
        for values in self.get_keyword_values("enum"):
            allowed_types &= set(map(_get_json_type, values))
        return [json_type for json_type in JSON_TYPES if json_type in allowed_types]

    def get_listed_values(self, json_type: str) -> list[Any] | None:
        """Return a superset of the valid values, from an enum or a finite type. None if there is neither."""
        if enums := self.get_keyword_values("enum"):
            return [value for value in min(enums, key=len) if _get_json_type(value) == json_type]
        finite_types: dict[str, list[Any]] = {"null": [None], "boolean": [True, False]}
        return finite_types.get(json_type)

    def enumerate_values(self, json_type: str) -> list[Any] | None:
        """Like `get_listed_values`, but also enumerate a small numeric range or a maximum size of zero."""
        if (listed_values := self.get_listed_values(json_type)) is not None or json_type == "object":
            return listed_values
        if json_type in SIZE_KEYWORDS:
            return None if self.get_size_range(json_type)[1] else [[] if json_type == "array" else ""]
        low = -self.compute_effective_bound(json_type, LOWER).limit
        high = self.compute_effective_bound(json_type, UPPER).limit
        step = self.compute_step(json_type)
        if low > high or (json_type == "number" and step is not None and step.denominator == 1):
            return []
        if low != high and (step is None or high - low > _MAX_ENUMERATED_NUMBERS * step):
            return None
        points = [low]
        if step is not None:
            points = [low + index * step for index in range(int((high - low) / step) + 1)]
        numbers = [int(point) if point == int(point) else float(point) for point in points]
        return [number for number in numbers if _get_json_type(number) == json_type]

    def compute_step(self, json_type: str) -> Fraction | None:
        """Return the least common multiple of the `multipleOf` values, including 1 for an integer."""
        steps = [to_fraction(multiple) for multiple in self.get_keyword_values("multipleOf")]
        if json_type == "integer":
            steps.append(Fraction(1))
        if not steps:
            return None
        numerator = math.lcm(*(step.numerator for step in steps))
        return Fraction(numerator, math.gcd(*(step.denominator for step in steps)))

    def get_declared_bound(self, sign: int) -> Bound:
        """Return the tightest `UPPER` or `LOWER` bound among the keywords."""
        inclusive, exclusive = (
            ("maximum", "exclusiveMaximum") if sign == UPPER else ("minimum", "exclusiveMinimum")
        )
        bounds = [Bound(sign * to_fraction(limit), True) for limit in self.get_keyword_values(inclusive)]
        bounds += [Bound(sign * to_fraction(limit), False) for limit in self.get_keyword_values(exclusive)]
        return min(bounds, default=Bound(math.inf, False))

    def compute_effective_bound(self, json_type: str, sign: int) -> Bound:
        """Return the declared bound, tightened to the nearest value that the type and the step allow."""
        limit, is_inclusive = self.get_declared_bound(sign)
        if limit == math.inf:
            return Bound(limit, False)
        if (step := self.compute_step(json_type)) is not None:
            step_count = math.floor(limit / step) if is_inclusive else math.ceil(limit / step) - 1
            limit, is_inclusive = step_count * step, True
        if json_type == "number" and limit == int(limit):
            return Bound(limit, False) if step is None or step.denominator == 1 else Bound(limit - step, True)
        return Bound(limit, is_inclusive)

    def get_size_range(self, json_type: str) -> tuple[float, float]:
        """Return the minimum and maximum number of characters, items or properties."""
        min_keyword, max_keyword = SIZE_KEYWORDS[json_type]
        min_sizes = [len(self.required_names) if json_type == "object" else 0]
        min_sizes += self.get_keyword_values(min_keyword)
        max_sizes = [math.inf, *self.get_keyword_values(max_keyword)]
        for atom in self.atoms:
            if json_type == "array" and atom.get("items") is REJECT_ALL:
                max_sizes.append(len(atom.get("prefixItems", ())))
            if json_type == "object" and _is_closed_object(atom):
                max_sizes.append(len(atom.get("properties", ())))
        return max(min_sizes), min(max_sizes)

    @property
    def prefix_length(self) -> int:
        """The number of leading array items that have a schema of their own."""
        return max(map(len, self.get_keyword_values("prefixItems")), default=0)

    def get_item_nodes(self, index: int) -> tuple[Node, ...]:
        """Return the nodes that constrain the array item at `index`."""
        nodes = []
        for atom in self.atoms:
            prefix_items = atom.get("prefixItems", ())
            nodes.append(prefix_items[index] if index < len(prefix_items) else atom.get("items"))
        return tuple(filter(None, nodes))

    @cached_property
    def required_names(self) -> dict[str, None]:
        """The names of the required properties, as an ordered set."""
        return dict.fromkeys(name for names in self.get_keyword_values("required") for name in names)

    @cached_property
    def property_names(self) -> dict[str, None]:
        """The names under `properties` and `required`, as an ordered set."""
        names = (name for properties in self.get_keyword_values("properties") for name in properties)
        return dict.fromkeys(names) | self.required_names

    @property
    def is_closed(self) -> bool:
        """Whether unlisted properties are rejected."""
        return any(map(_is_closed_object, self.atoms))

    def get_property_nodes(self, name: str) -> tuple[Node, ...]:
        """Return the nodes that constrain the property `name`."""
        nodes = []
        for atom in self.atoms:
            patterns = atom.get("patternProperties", {})
            matching_nodes = [node for pattern, node in patterns.items() if re.search(pattern, name)]
            if name in atom.get("properties", ()):
                matching_nodes.append(atom["properties"][name])
            nodes += matching_nodes or [atom.get("additionalProperties")]
        return tuple(filter(None, nodes))


def _is_closed_object(atom: Node) -> bool:
    return atom.get("additionalProperties") is REJECT_ALL and not atom.get("patternProperties")


def _get_json_type(value: object) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    json_types = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
    return json_types.get(type(value), "null")


def to_normal_form(nodes: Iterable[Node]) -> list[Conjunction]:
    """Return the disjunction for a value that must be valid under all of `nodes`."""
    return _intersect_disjunctions(_expand_node(node) for node in nodes)


def _expand_node(node: Node) -> list[Conjunction]:
    return _intersect_disjunctions(_iter_disjunctions(node))


def _iter_disjunctions(node: Node) -> Iterator[list[Conjunction]]:
    """Yield one disjunction for the node's own keywords, and one for each of its combinators."""
    yield [Conjunction((node,), (node["not"],) if "not" in node else ())]
    yield from map(_expand_node, node.get("allOf", ()))
    if "anyOf" in node:
        yield [conjunction for member in node["anyOf"] for conjunction in _expand_node(member)]
    if members := node.get("oneOf"):
        yield [
            conjunction & Conjunction(negated=(*members[:index], *members[index + 1 :]))
            for index, member in enumerate(members)
            for conjunction in _expand_node(member)
        ]
    if "if" in node:
        negated_condition = Conjunction(negated=(node["if"],))
        else_branch = [conjunction & negated_condition for conjunction in _expand_node(node.get("else", {}))]
        yield [*to_normal_form([node["if"], node.get("then", {})]), *else_branch]


def _intersect_disjunctions(disjunctions: Iterable[list[Conjunction]]) -> list[Conjunction]:
    product = [Conjunction()]
    for disjunction in disjunctions:
        if len(product) * len(disjunction) > _MAX_CONJUNCTIONS:
            raise SchemaTooComplexError
        combinations = (left & right for left in product for right in disjunction)
        product = [conjunction for conjunction in combinations if conjunction.json_types]
    return product


def is_unsatisfiable(conjunction: Conjunction, json_type: str, depth: int = 3) -> bool:
    """Return True only if no value of `json_type` is valid. It inspects required children to `depth`."""
    if json_type not in conjunction.json_types:
        return True
    if (values := conjunction.enumerate_values(json_type)) is not None:
        return not any(map(conjunction.accepts_value, values))
    if json_type not in SIZE_KEYWORDS:
        return False
    min_size, max_size = conjunction.get_size_range(json_type)
    if min_size > max_size:
        return True
    if json_type == "object":
        return any(
            are_unsatisfiable(conjunction.get_property_nodes(name), depth - 1)
            for name in conjunction.required_names
        )
    return (
        json_type == "array" and min_size > 0 and are_unsatisfiable(conjunction.get_item_nodes(0), depth - 1)
    )


def are_unsatisfiable(nodes: tuple[Node, ...], depth: int = 3) -> bool:
    """Return True only if no value is valid under all of `nodes`."""
    return depth > 0 and all(
        is_unsatisfiable(conjunction, json_type, depth)
        for conjunction in to_normal_form(nodes)
        for json_type in conjunction.json_types
    )
