"""How pydantic renames, generates and coerces arguments during validation, read from its core schema."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Final

from toolgauge._core.digests.normalization import get_members, map_members

_CONSTANT_FACTORIES: Final = (None, list, dict, set, frozenset, tuple, str)


class CoreSchemaInfo:
    """The properties of a pydantic core schema, collected at every depth. It is empty for a JSON Schema."""

    def __init__(self, core_schema: object = None) -> None:
        self.aliases: dict[str, list[str]] = {}  # Field name -> its validation aliases.
        self.field_names: set[str] = set()
        self.classes: list[type] = []
        # Fields whose default differs between calls, such as a new id.
        self.generated_fields: set[str] = set()
        self.is_strict = False
        # Whether a type has several representations of one value, as Decimal 5.00 and 5 are.
        self.needs_normalization = False
        self._visit_node(core_schema)

    def _visit_node(self, node: object) -> None:
        if isinstance(node, list | tuple):
            for item in node:
                self._visit_node(item)
        if not isinstance(node, dict):
            return
        if isinstance(node.get("cls"), type):
            self.classes.append(node["cls"])
        self.is_strict |= node.get("strict") is True
        self.needs_normalization |= node.get("type") in ("decimal", "datetime")
        if node.get("type") in ("model-fields", "typed-dict", "dataclass-args"):
            self._record_fields(node["fields"])
        for key, child in node.items():
            if not (key == "default" and node.get("type") == "default"):
                self._visit_node(child)

    def _record_fields(self, fields: dict[str, Any] | list[Any]) -> None:
        if not isinstance(fields, dict):
            fields = {field["name"]: field for field in fields}
        for name, field in fields.items():
            self.field_names.add(name)
            self.aliases.setdefault(name, []).extend(_list_alias_keys(field.get("validation_alias")))
            if field["schema"].get("default_factory") not in _CONSTANT_FACTORIES:
                self.generated_fields.add(name)

    def _find_input_key(self, raw: Mapping[str, Any], field_name: str) -> str | None:
        """Return the name or alias under which the unvalidated input `raw` holds a field."""
        for alias in self.aliases.get(field_name, ()):
            if alias in raw:
                return alias
        return field_name if field_name in raw else None

    def find_invalid_coercions(
        self, validated: Any, raw: Any, path: tuple[Any, ...] = ()
    ) -> Iterator[tuple[Any, ...]]:
        """Yield the paths where a boolean became a number, or a number is NaN or infinite.

        pydantic accepts both, but `true` is not an amount of 1, and NaN passes every limit check.
        """
        if isinstance(raw, dict):
            for name, item in get_members(validated).items():
                if type(item) is not str and (key := self._find_input_key(raw, name)) is not None:
                    yield from self.find_invalid_coercions(item, raw[key], (*path, key))
        elif isinstance(raw, list) and isinstance(validated, list | tuple):
            for index, (item, raw_item) in enumerate(zip(validated, raw, strict=False)):
                yield from self.find_invalid_coercions(item, raw_item, (*path, index))
        elif isinstance(raw, list) and isinstance(validated, set | frozenset):
            if any(isinstance(item, float) and not math.isfinite(item) for item in validated):
                yield path
        elif (type(raw) is bool and type(validated) in (int, float)) or (
            type(validated) is float and not math.isfinite(validated)
        ):
            yield path

    def clear_generated_defaults(self, validated: Any, raw: Any) -> Any:
        """Return `validated` with None for each generated default, so that repeated calls compare equal."""
        if isinstance(raw, str) and not isinstance(validated, str):
            with suppress(ValueError):  # Validation decoded JSON text.
                raw = json.loads(raw)
        if type(validated) in (list, tuple):
            raw_items = raw if isinstance(raw, list | tuple) and len(raw) == len(validated) else validated
            return type(validated)(map(self.clear_generated_defaults, validated, raw_items))

        def clear_member(name: str, item: Any) -> Any:
            key = self._find_input_key(raw, name) if isinstance(raw, dict) else None
            is_in_input = key is not None or not isinstance(raw, dict)
            if name in self.generated_fields and not (
                is_in_input or name in getattr(validated, "model_fields_set", ())
            ):
                return None
            return self.clear_generated_defaults(item, item if key is None else raw[key])

        return map_members(validated, clear_member)


def _list_alias_keys(alias: Any) -> list[str]:
    """Return the top-level input keys of `alias`, which is a name, a path or a list of paths."""
    if alias is None:
        return []
    if isinstance(alias, str):
        return [alias]
    return [path[0] for path in alias] if isinstance(alias[0], list) else [alias[0]]
