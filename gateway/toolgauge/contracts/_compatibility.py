"""Find where a new schema rejects a value that an old schema accepted.

The check is conservative: it reports any change that it cannot prove compatible, such as a new `pattern`.
"""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, Final, NamedTuple

from toolgauge.contracts._normal_form import (
    LOWER,
    SIZE_KEYWORDS,
    UPPER,
    Conjunction,
    are_unsatisfiable,
    is_unsatisfiable,
    to_fraction,
    to_normal_form,
)
from toolgauge.contracts._schema_graph import ACCEPT_ALL, REJECT_ALL, Node, are_equal

# A value must be valid under all of these.
Nodes = tuple[Node, ...]

_MAX_INCOMPATIBILITIES: Final = 100
_MAX_VALUE_CHARACTERS: Final = 60
_MAX_LISTED_ITEMS: Final = 8
_STRING_NODE: Final[Node] = {"type": "string"}
_IRREGULAR_TYPE_PLURALS: Final = {"number": "fractions", "null": "null"}
_SIZE_UNITS: Final = {"string": "characters", "array": "items", "object": "fields"}
_BOUND_KEYWORDS: Final = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
# Keywords that are compatible only if unchanged: JSON type -> keyword -> the siblings that it depends on.
# None means that it depends on the whole schema.
_OPAQUE_KEYWORDS: Final[dict[str, dict[str, tuple[str, ...] | None]]] = {
    "string": {"pattern": (), "format": ()},
    "array": {"contains": ("minContains", "maxContains"), "unevaluatedItems": None},
    "object": {"dependentSchemas": (), "unevaluatedProperties": None},
}


class Incompatibility(NamedTuple):
    path: tuple[str, ...]
    message: str


def find_incompatibilities(old: Node, new: Node) -> list[Incompatibility]:
    """Compare two input schemas. Arguments are an object even if the schema has no `type`."""
    return _CompatibilityChecker(old).compare_nodes((old, {"type": "object"}), (new,))


class _CompatibilityChecker:
    """A memoized check that the values of one schema are a subset of those of another.

    With `old_root`, it assumes that callers sent only the listed properties of an object that has no
    `additionalProperties`; otherwise every new optional property would be incompatible. With None, it
    follows JSON Schema exactly.
    """

    def __init__(self, old_root: Node | None) -> None:
        self._old_root = old_root
        self._exact_checker: _CompatibilityChecker = self if old_root is None else _CompatibilityChecker(None)
        self._results: dict[object, list[Incompatibility]] = {}
        self._assumed_compatible_keys: list[object] = []
        # Memo keys hold node ids, so temporary nodes must stay alive to keep their ids from being reused.
        self._retained_nodes: list[Nodes] = []
        self._union_nodes: dict[tuple[int, ...], Node] = {}

    def compare_nodes(self, old: Nodes, new: Nodes) -> list[Incompatibility]:
        key = frozenset(map(id, old)), frozenset(map(id, new))
        if key in self._results:
            return self._results[key]
        self._retained_nodes.append(old + new)
        # Coinduction: a recursive pair is assumed compatible while it is being compared.
        self._results[key], assumption_index = [], len(self._assumed_compatible_keys)
        self._assumed_compatible_keys.append(key)
        incompatibilities = list(dict.fromkeys(self._compare_normal_forms(old, new)))[:_MAX_INCOMPATIBILITIES]
        if incompatibilities:
            # The assumption was false, so discard the results that may depend on it.
            for dependent_key in self._assumed_compatible_keys[assumption_index:]:
                del self._results[dependent_key]
            del self._assumed_compatible_keys[assumption_index:]
            self._results[key] = incompatibilities
        return incompatibilities

    def _compare_normal_forms(self, old: Nodes, new: Nodes) -> Iterator[Incompatibility]:
        old, new = (tuple({id(node): node for node in nodes}.values()) for nodes in (old, new))
        new = tuple(node for node in new if node and not any(are_equal(node, old_node) for old_node in old))
        if not new:
            return
        targets = to_normal_form(new)
        rejected_values, rejected_types = [], []
        for source in to_normal_form(old):
            for json_type in source.json_types:
                if (values := source.get_listed_values(json_type)) is not None:
                    rejected_values += _find_rejected_values(values, source, targets)
                elif not (self._is_covered(source, json_type, targets) or self._is_empty(source, json_type)):
                    if candidates := [target for target in targets if json_type in target.json_types]:
                        yield from self._compare_with_closest(source, json_type, candidates)
                    else:
                        rejected_types.append(_IRREGULAR_TYPE_PLURALS.get(json_type, f"{json_type}s"))
        if rejected := [*dict.fromkeys(rejected_types), *dict.fromkeys(map(_format_value, rejected_values))]:
            message = f"no longer accepts {_format_list(rejected)}" if targets else "is no longer accepted"
            yield Incompatibility((), message)

    def _is_empty(self, conjunction: Conjunction, json_type: str) -> bool:
        """Like `is_unsatisfiable`, but also true if a negated node covers all that the atoms accept."""
        atoms_only = Conjunction(conjunction.atoms)
        return is_unsatisfiable(conjunction, json_type) or any(
            self._exact_checker._is_covered(atoms_only, json_type, to_normal_form([node]))
            for node in conjunction.negated
        )

    def _is_covered(self, source: Conjunction, json_type: str, targets: list[Conjunction]) -> bool:
        """Return whether the union of `targets` accepts every value of `json_type` that `source` does."""
        targets = [target for target in targets if json_type in target.json_types]
        if self._is_subset_of_any(source, json_type, targets):
            return True
        if (values := source.enumerate_values(json_type)) is not None:
            return not _find_rejected_values(values, source, targets)
        return len(targets) > 1 and any(
            all(
                is_unsatisfiable(case, json_type) or self._is_subset_of_any(case, json_type, targets)
                for case in (source & Conjunction((node,)) for node in partition)
            )
            for partition in _iter_partitions(source, json_type, targets)
        )

    def _is_subset_of_any(self, source: Conjunction, json_type: str, targets: list[Conjunction]) -> bool:
        return any(not any(self._compare_conjunctions(source, json_type, target)) for target in targets)

    def _compare_with_closest(
        self, source: Conjunction, json_type: str, targets: list[Conjunction]
    ) -> list[Incompatibility]:
        """Compare with the union member that overlaps `source`, as by a discriminator, and differs least."""
        if len(targets) > 1:
            overlapping = [target for target in targets if not is_unsatisfiable(source & target, json_type)]
            targets = overlapping or targets
        return min(
            (list(self._compare_conjunctions(source, json_type, target)) for target in targets), key=len
        )

    def _compare_conjunctions(
        self, old: Conjunction, json_type: str, new: Conjunction
    ) -> Iterator[Incompatibility]:
        if (values := old.get_listed_values(json_type)) is not None:
            if rejected_values := _find_rejected_values(values, old, [new]):
                yield Incompatibility((), f"no longer accepts {_format_values(rejected_values)}")
            return
        if (values := new.get_listed_values(json_type)) is not None:
            yield Incompatibility((), f"now accepts only {_format_values(values)}")
            return
        if json_type in SIZE_KEYWORDS:
            yield from _compare_sizes(old, json_type, new)
        else:
            yield from _compare_numeric_constraints(old, json_type, new)
        yield from _compare_opaque_keywords(old, json_type, new)
        if json_type == "array":
            yield from self._compare_arrays(old, new)
        elif json_type == "object":
            yield from self._compare_objects(old, new)
        if not all(self._is_disjoint(old, json_type, node) for node in new.negated):
            yield Incompatibility((), "may now be ruled out by a oneOf, not or if")

    def _is_disjoint(self, old: Conjunction, json_type: str, negated_node: Node) -> bool:
        """Return True only if `negated_node` matches no value of `json_type` that `old` accepts."""

        def has_no_overlap(other: Conjunction) -> bool:
            if json_type == "object" and any(self._is_never_sent(old, name) for name in other.required_names):
                return True
            return is_unsatisfiable(old & other, json_type)

        return (
            all(map(has_no_overlap, to_normal_form([negated_node])))
            or any(are_equal(negated_node, node) for node in old.negated)
            or any(not self._exact_checker.compare_nodes((negated_node,), (node,)) for node in old.negated)
        )

    def _compare_arrays(self, old: Conjunction, new: Conjunction) -> Iterator[Incompatibility]:
        max_size = old.get_size_range("array")[1]
        was_unique = any(old.get_keyword_values("uniqueItems"))
        if any(new.get_keyword_values("uniqueItems")) and not was_unique and max_size > 1:
            yield Incompatibility((), "must now have unique items")
        prefix_length = (old & new).prefix_length
        for index in range(int(min(prefix_length + 1, max_size))):
            segment = f"[{index}]" if index < prefix_length else "[]"
            yield from self._compare_children(segment, old.get_item_nodes(index), new.get_item_nodes(index))

    def _compare_objects(self, old: Conjunction, new: Conjunction) -> Iterator[Incompatibility]:
        for name in new.required_names:
            if name not in old.required_names:
                message = "is now required" if name in old.property_names else "is new and required"
                yield Incompatibility((name,), message)
        for name in old.property_names | new.property_names:
            if not self._is_never_sent(old, name):
                yield from self._compare_children(
                    name, old.get_property_nodes(name), new.get_property_nodes(name)
                )
        for atom in new.atoms:
            yield from self._compare_unlisted_properties(old, atom)
        for node in new.get_keyword_values("propertyNames"):
            old_names = {"enum": [*old.property_names]} if old.is_closed else _STRING_NODE
            old_nodes = (old_names, *old.get_keyword_values("propertyNames"))
            yield from self._compare_children("(names)", old_nodes, (node,))
        yield from self._compare_dependent_required(old, new)

    def _compare_unlisted_properties(self, old: Conjunction, new_atom: Node) -> Iterator[Incompatibility]:
        patterns = new_atom.get("patternProperties", {})
        for pattern, node in patterns.items():
            old_nodes = self._get_unlisted_property_nodes(old, pattern, ())
            yield from self._compare_children(f"/{pattern}/", old_nodes, (node,))
        if additional_node := new_atom.get("additionalProperties"):
            old_nodes = self._get_unlisted_property_nodes(old, None, patterns)
            incompatibilities = list(self._compare_children("*", old_nodes, (additional_node,)))
            if incompatibilities and additional_node is REJECT_ALL:
                yield Incompatibility((), "no longer accepts unlisted fields")
            else:
                yield from incompatibilities

    def _compare_dependent_required(self, old: Conjunction, new: Conjunction) -> Iterator[Incompatibility]:
        old_rules = old.get_keyword_values("dependentRequired")
        for new_rule in new.get_keyword_values("dependentRequired"):
            for name, dependencies in new_rule.items():
                guaranteed_names = {name, *old.required_names}.union(
                    *(old_rule.get(name, ()) for old_rule in old_rules)
                )
                added_names = [
                    dependency for dependency in dependencies if dependency not in guaranteed_names
                ]
                if (
                    added_names
                    and not self._is_never_sent(old, name)
                    and not are_unsatisfiable(old.get_property_nodes(name))
                ):
                    yield Incompatibility((name,), f"now needs {_format_list(added_names)} beside it")

    def _get_unlisted_property_nodes(
        self, old: Conjunction, matched_pattern: str | None, unmatched_patterns: Iterable[str]
    ) -> Nodes:
        """Return what `old` allowed in a property that neither schema lists, given its name's patterns."""
        nodes = []
        for atom in old.atoms:
            patterns = atom.get("patternProperties", {})
            members = [node for pattern, node in patterns.items() if pattern not in unmatched_patterns]
            members.append(atom.get("additionalProperties", ACCEPT_ALL))
            if matched_pattern in patterns or len(members) == 1:
                nodes.append(patterns.get(matched_pattern, members[0]))
            else:
                nodes.append(self._union_nodes.setdefault(tuple(map(id, members)), {"anyOf": members}))
        return tuple(filter(None, nodes))

    def _is_never_sent(self, old: Conjunction, name: str) -> bool:
        """Return whether callers of the old schema are assumed to omit the property `name`."""
        if self._old_root is None or name in old.property_names:
            return False
        if old.get_keyword_values("additionalProperties") or old.get_keyword_values("patternProperties"):
            return False
        return any(atom.get("properties") or atom is self._old_root for atom in old.atoms)

    def _compare_children(self, path_segment: str, old: Nodes, new: Nodes) -> Iterator[Incompatibility]:
        for path, message in self.compare_nodes(old, new) if new else ():
            yield Incompatibility((path_segment, *path), message)


def _find_rejected_values(values: list[Any], source: Conjunction, targets: list[Conjunction]) -> list[Any]:
    """Return the `values` that `source` accepts and no target does."""
    return [
        value
        for value in values
        if source.accepts_value(value) and not any(target.accepts_value(value) for target in targets)
    ]


def _compare_numeric_constraints(
    old: Conjunction, json_type: str, new: Conjunction
) -> Iterator[Incompatibility]:
    for sign, exclusive_text, inclusive_text in ((LOWER, "above", "at least"), (UPPER, "below", "at most")):
        if (bound := new.get_declared_bound(sign)) < old.compute_effective_bound(json_type, sign):
            limit = sign * bound.limit
            number = int(limit) if limit == int(limit) else float(limit)
            relation = inclusive_text if bound.is_inclusive else exclusive_text
            yield Incompatibility((), f"must now be {relation} {number}")
    for multiple in new.get_keyword_values("multipleOf"):
        if (step := old.compute_step(json_type)) is None or step % to_fraction(multiple):
            yield Incompatibility((), f"must now be a multiple of {multiple}")


def _compare_sizes(old: Conjunction, json_type: str, new: Conjunction) -> Iterator[Incompatibility]:
    old_min_size, old_max_size = old.get_size_range(json_type)
    min_keyword, max_keyword = SIZE_KEYWORDS[json_type]
    if (limit := max(new.get_keyword_values(min_keyword), default=0)) > old_min_size:
        yield Incompatibility((), f"must now have {limit} or more {_SIZE_UNITS[json_type]}")
    if (limit := min(new.get_keyword_values(max_keyword), default=math.inf)) < old_max_size:
        yield Incompatibility((), f"must now have {limit} or fewer {_SIZE_UNITS[json_type]}")


def _compare_opaque_keywords(old: Conjunction, json_type: str, new: Conjunction) -> Iterator[Incompatibility]:
    for keyword, siblings in _OPAQUE_KEYWORDS.get(json_type, {}).items():
        compared_keywords = None if siblings is None else (keyword, *siblings)
        for new_atom in (atom for atom in new.atoms if keyword in atom):
            if any(_has_equal_keywords(new_atom, old_atom, compared_keywords) for old_atom in old.atoms):
                continue
            if json_type == "string":
                yield Incompatibility((), f"must now fit the {keyword} {new_atom[keyword]}")
            else:
                yield Incompatibility((), f"has a new {keyword}")


def _has_equal_keywords(node: Node, other: Node, keywords: Iterable[str] | None) -> bool:
    """Compare the values of `keywords`, or the whole nodes if it is None."""
    if keywords is None:
        return are_equal(node, other)
    return all(are_equal(node.get(keyword), other.get(keyword)) for keyword in keywords)


def _iter_partitions(source: Conjunction, json_type: str, targets: list[Conjunction]) -> Iterator[list[Node]]:
    """Yield partitions of `source` into cases, each of which may be a subset of a different target."""
    all_targets = Conjunction(tuple(atom for target in targets for atom in target.atoms))
    if json_type in SIZE_KEYWORDS:
        min_keyword, max_keyword = SIZE_KEYWORDS[json_type]
        sizes_above_maximum = (size + 1 for size in all_targets.get_keyword_values(max_keyword))
        starts = sorted({0, *all_targets.get_keyword_values(min_keyword), *sizes_above_maximum})
        ranges = [{min_keyword: start, max_keyword: end - 1} for start, end in pairwise(starts)]
        yield [*ranges, {min_keyword: starts[-1]}]
    elif limits := sorted(
        {limit for keyword in _BOUND_KEYWORDS for limit in all_targets.get_keyword_values(keyword)}
    ):
        intervals = [{"exclusiveMinimum": low, "exclusiveMaximum": high} for low, high in pairwise(limits)]
        intervals += [{"exclusiveMaximum": limits[0]}, {"exclusiveMinimum": limits[-1]}]
        yield [*intervals, *({"enum": [limit]} for limit in limits)]
    for name in source.required_names if json_type == "object" else ():
        value_lists = [
            conjunction.get_listed_values(property_type)
            for conjunction in to_normal_form(source.get_property_nodes(name))
            for property_type in conjunction.json_types
        ]
        if None not in value_lists:
            yield [
                {"properties": {name: {"enum": [value]}}} for values in value_lists for value in values or ()
            ]


def _format_value(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_CHARACTERS else f"{text[: _MAX_VALUE_CHARACTERS - 1]}…"


def _format_values(values: list[Any]) -> str:
    return _format_list([_format_value(value) for value in values])


def _format_list(texts: list[str]) -> str:
    omitted_count = len(texts) - _MAX_LISTED_ITEMS
    return ", ".join(texts[:_MAX_LISTED_ITEMS]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
