"""Converting a tool's result to JSON data: masked for a model, or with its type for a later replay."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Final

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from toolgauge._core.digests.hashing import to_canonical_text
from toolgauge._core.redaction.credentials import mask_credentials
from toolgauge._core.redaction.rules import MASK

# Pagination tokens are not masked, because the model needs them to request the next page.
_PAGINATION_FIELD_PATTERN: Final = re.compile(r"(?i)page|next|cursor|continu|sync")
# A name such as X-Api-Key, /prod/db/password or "API key", and not a sentence that ends in one.
_LABEL_PATTERN: Final = re.compile(r"(?i)[\w./:-]{1,256}(?: key)?")


def to_jsonable(value: Any) -> Any:
    """Return `value` as JSON data, or as its `str` if it has no JSON form."""
    if not isinstance(value, Iterator):  # Serializing an iterator would exhaust it.
        for mode in ("utf8", "base64"):
            with suppress(Exception):  # A circular reference, or bytes that are not UTF-8.
                return to_jsonable_python(value, serialize_unknown=True, inf_nan_mode="null", bytes_mode=mode)
    return str(value)


def mask_secrets(value: Any) -> Any:
    """Return a copy of the JSON data `value` with its secrets masked. Any other object is returned as is."""
    if type(value) is str:
        return mask_credentials(value)
    if type(value) in (list, tuple):
        if len(value) == 2 and _is_secret_label(value[0]):
            return type(value)((mask_secrets(value[0]), _mask_value(value[1])))
        return type(value)(map(mask_secrets, value))
    if type(value) is dict:
        return {
            name: _mask_value(item)
            if _is_secret_name(name) or _is_value_of_secret_pair(name, value)
            else mask_secrets(item)
            for name, item in value.items()
        }
    return value


def _mask_value(value: object) -> object:
    """Return the mask, unless `value` is empty or a boolean and so holds no secret."""
    return MASK if value and value is not True else value


def _is_value_of_secret_pair(field: object, pair: dict[Any, Any]) -> bool:
    """Return whether `field` is the value in an object such as {"name": "password", "value": "x"}."""
    if type(field) is not str or field[-5:].lower() != "value":
        return False
    prefixes = {"", field[:-5]}  # As in ParameterKey and ParameterValue.
    labels = (pair.get(prefix + suffix) for prefix in prefixes for suffix in ("name", "Name", "key", "Key"))
    return any(map(_is_secret_label, labels))


def _is_secret_label(text: object) -> bool:
    return type(text) is str and _LABEL_PATTERN.fullmatch(text) is not None and _is_secret_name(text)


@lru_cache(maxsize=4096)
def _is_secret_name(name: object) -> bool:
    return mask_credentials(f"{name}=x").endswith(MASK) and not _PAGINATION_FIELD_PATTERN.search(str(name))


def serialize_value(value: Any) -> dict[str, Any] | None:
    """Return `value` as JSON data, with its class if JSON loses that, or None if it is not serializable.

    Pickle is not an option: anyone with write access to the store could then execute code.
    """
    if to_canonical_text(value) is None:  # An opaque object, or an iterator that reading would exhaust.
        return None
    with suppress(TypeError, ValueError):
        data = json.loads(json.dumps(value))
        if to_canonical_text(data) == to_canonical_text(value) and data == value:
            return {"data": data}
    with suppress(Exception):
        data = to_jsonable_python(value, by_alias=True, round_trip=True)
        return {"data": data, "type": [type(value).__module__, type(value).__qualname__]}
    return None


def deserialize_value(serialized: dict[str, Any], return_type: Any) -> Any:
    """Reverse `serialize_value`: to the original pydantic class, else to `return_type`, else to JSON data."""
    if "type" in serialized:
        module_name, class_name = serialized["type"]
        original_class: Any = getattr(sys.modules.get(module_name), class_name, None)
        is_model = isinstance(original_class, type) and issubclass(original_class, BaseModel)
        for target_type in (original_class, return_type) if is_model else (return_type,):
            with suppress(Exception):
                return TypeAdapter(target_type).validate_json(json.dumps(serialized["data"]))
    return serialized["data"]
