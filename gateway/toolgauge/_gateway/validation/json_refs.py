"""Navigating a JSON Schema: looking up a `$ref` in the same document, and the schemas of a nested field."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

ROOT_REF: Final = "#"


def split_local_ref(reference: str) -> tuple[str, str]:
    """Return the section and the name in `#/section/name`, such as `("$defs", "Order")`."""
    section, _, name = reference.removeprefix("#/").partition("/")
    return section, name


def resolve_local_ref(root: Mapping[str, Any], reference: str) -> Any:
    """Return the target of `#` or `#/section/name` in `root`, or None for any other `reference`."""
    if reference == ROOT_REF:
        return root
    section, name = split_local_ref(reference)
    definitions = root.get(section)
    return definitions.get(name) if isinstance(definitions, Mapping) else None


def iter_field_schemas(
    schema: Any, path: Sequence[Sequence[str]], root: Any, visited_refs: tuple[str, ...] = ()
) -> Iterator[Any]:
    """Yield the schemas of the field at `path`, following references, unions and array items.

    Each segment of `path` lists the alternative names of one field. An empty last segment also yields
    the union members and array items of the field before it.
    """
    if not isinstance(schema, dict):
        return
    if not path or not path[0]:
        yield schema
    if (reference := schema.get("$ref")) and reference not in visited_refs:
        target = resolve_local_ref(root, reference)
        yield from iter_field_schemas(target, path, root, (*visited_refs, reference))
    if path:
        for name in path[0]:
            yield from iter_field_schemas(schema.get("properties", {}).get(name), path[1:], root)
        members = [member for keyword in ("anyOf", "oneOf", "allOf") for member in schema.get(keyword, ())]
        for subschema in (schema.get("items"), *members):
            yield from iter_field_schemas(subschema, path, root, visited_refs)
