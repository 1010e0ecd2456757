"""The canonical text of a value, in time and memory proportional to the value.

For JSON data it is compact JSON with sorted keys and 5 for 5.0. Digests and idempotency fingerprints
are hashes of this text and are stored, so the text of a value must never change.
"""

import json
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import partial
from hashlib import sha256
from itertools import pairwise
from json.encoder import encode_basestring as _quote_string
from operator import itemgetter
from typing import Any, Final

from toolgauge._core.digests.arrays import convert_array, convert_scalar
from toolgauge._core.redaction.secret_names import is_secret_name
from toolgauge._core.result_unwrapping import unwrap_result

# Standard types whose `str` represents the whole value. They are matched by name to avoid importing them.
_TEXT_TYPES: Final = frozenset(
    {"date", "time", "datetime", "timedelta", "UUID", "Decimal", "Fraction", "complex", "range"}
    | {"PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath", "IPv4Address", "IPv6Address"}
    | {"AnyUrl", "AnyHttpUrl", "HttpUrl", "Url"}
)
_TEXT_PACKAGES: Final = frozenset(
    {"builtins", "datetime", "uuid", "decimal", "fractions", "pathlib", "ipaddress"}
    | {"pydantic", "pydantic_core"}
)

_MAX_SMALL_JSON_LENGTH: Final = 1 << 20
# Subtracted from `max_length` for each level of nesting, so that the recursion ends on a cycle.
_NESTING_COST: Final = 1 << 14
# Shorter strings are not tracked: a reference to one expands by a bounded factor.
_MIN_TRACKED_LENGTH: Final = 256
# Shared objects may repeat this many characters, or this multiple of the size without repeats.
_MAX_REPEATED_LENGTH: Final = 8 << 20
_MAX_EXPANSION: Final = 32
# The escaped quote of a string inside eight levels of sets.
_DEEPLY_ESCAPED_QUOTE: Final = "\\" * 255 + '"'

# Caches the prefix (the quoted key and a colon) of each key that is not a secret's name.
_key_prefixes: dict[str, str] = {}
_MAX_CACHED_KEYS: Final = 4096

_dump_json = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, allow_nan=False, sort_keys=True, separators=(",", ":")
).encode


def encode_small_json(value: Any, max_length: int = _MAX_SMALL_JSON_LENGTH) -> str | None:
    """Return the canonical text of `value`, or None if it needs `CanonicalEncoder`.

    This is the fast path, for JSON data of up to `max_length` characters with no secret field. Strings and
    integers are encoded inline, because a recursive call for each is a measurable part of a tool call.
    """
    value_type = type(value)
    if value_type is dict or value_type is list or value_type is tuple:
        max_length -= _NESTING_COST
        if max_length < len(value):
            return None
        members = []
        text: str | None
        if value_type is not dict:
            for item in value:
                value_type = type(item)
                text = (
                    _quote_string(item)
                    if value_type is str
                    else repr(item)
                    if value_type is int
                    else encode_small_json(item, max_length)
                )
                if text is None or (max_length := max_length - len(text)) < 0:
                    return None
                members.append(text)
            return f"[{','.join(members)}]"
        try:
            keys = sorted(value)
        except TypeError:
            return None
        for key in keys:
            value_type = type(item := value[key])
            text = (
                _quote_string(item)
                if value_type is str
                else repr(item)
                if value_type is int
                else encode_small_json(item, max_length)
            )
            prefix = _key_prefixes.get(key) or _encode_key(key, item)
            if text is None or prefix is None or (max_length := max_length - len(text)) < 0:
                return None
            members.append(prefix + text)
        return f"{{{','.join(members)}}}"
    if value_type is str:
        return _quote_string(value)
    if value_type is int:
        return repr(value)
    if value_type is float:
        return repr(int(value) if value.is_integer() else value)
    if value_type is bool:
        return "true" if value else "false"
    return "null" if value is None else None


def encode_result_text(text: str) -> str | None:
    """Return the canonical text of `unwrap_result(text)`, or None if that needs `CanonicalEncoder`.

    Parsed JSON has no cycles, shared objects or other types, so the C encoder of `json` can write it.
    """
    keys: set[str] = set()

    def collect_keys(members: dict[str, Any]) -> dict[str, Any]:
        keys.update(members)
        return members

    value = unwrap_result(text, partial(json.loads, object_hook=collect_keys, parse_float=_parse_number))
    try:
        return None if any(map(is_secret_name, keys)) else _dump_json(value)
    except (ValueError, RecursionError):  # NaN or infinity, or too deep.
        return None


def _parse_number(text: str) -> int | float:
    return int(number) if (number := float(text)).is_integer() else number


def _encode_key(key: object, item: object) -> str | None:
    """Return the prefix of `item` in an object, or None if `key` is long, not a str, or a secret's name."""
    if type(key) is not str or len(key) > _MIN_TRACKED_LENGTH:
        return None
    prefix = f"{_quote_string(key)}:"
    if is_secret_name(key):
        return prefix if _is_empty_or_flag(item) else None
    if len(_key_prefixes) >= _MAX_CACHED_KEYS:
        _key_prefixes.clear()
    _key_prefixes[key] = prefix
    return prefix


def _is_empty_or_flag(item: object) -> bool:
    """Return whether `item` can't be a secret, as in `password=None` or `has_pin=True`."""
    return item is None or type(item) is bool or (type(item) is str and not item)


class CanonicalEncoder:
    """Encodes one value of any type, visiting each object once."""

    def __init__(self) -> None:
        self.has_secret = False  # A field has a secret's name, or a value has a secret type.
        self._parts: list[str] = []
        # id -> the object (so that the id is not reused) and the slice of parts that encodes it.
        # None while it is being encoded.
        self._visited: dict[int, tuple[object, list[str], int, int] | None] = {}
        self._repeated_length = 0
        self._max_repeated_length = _MAX_REPEATED_LENGTH

    def encode(self, value: object) -> str:
        """Return the canonical text of `value`.

        Raises ValueError if `value` is opaque, is circular, or is far larger as text than in memory.
        """
        self._write_value(value, self._parts)
        return "".join(self._parts)

    def _encode_member(self, value: object) -> str:
        parts: list[str] = []
        self._write_value(value, parts)
        return "".join(parts)

    def _write_value(self, value: Any, parts: list[str]) -> None:
        # Uses one stack frame per level of nesting, to maximize the depth within the recursion limit.
        value_type = type(value)
        append = parts.append
        if value_type is float or value_type is bool or value_type is int or value is None:
            append(encode_small_json(value) or "")
            return
        if id(value) in self._visited:
            self._write_repeated_value(value, parts)
            return
        self._visited[id(value)] = None
        start = len(parts)
        if value_type is str:
            append(_quote_string(value))
        elif value_type is dict or value_type is list or value_type is tuple:
            is_object = value_type is dict
            append("{" if is_object else "[")
            separator = prefix = ""
            item: Any
            for item in self._sort_members(value) if is_object else value:
                if is_object:
                    prefix, item = item
                value_type = type(item)
                if value_type is str and len(item) < _MIN_TRACKED_LENGTH:
                    append(f"{separator}{prefix}{_quote_string(item)}")
                elif value_type is int:
                    append(f"{separator}{prefix}{item}")
                elif value_type is float or value_type is bool or item is None:
                    append(f"{separator}{prefix}{encode_small_json(item)}")
                else:
                    append(separator + prefix)
                    self._write_value(item, parts)
                separator = ","
            append("}" if is_object else "]")
        else:
            type_name, content = self._convert_object(value, value_type)
            append(f"{type_name}(" if type_name else "")
            self._write_value(content, parts)
            append(")" if type_name else "")
        self._visited[id(value)] = value, parts, start, len(parts)

    def _write_repeated_value(self, value: object, parts: list[str]) -> None:
        if (entry := self._visited[id(value)]) is None:
            raise ValueError("value is circular")
        _, source_parts, start, end = entry
        text = "".join(source_parts[start:end])
        if self._repeated_length + len(text) > self._max_repeated_length:
            # Each part represents at least one 8-byte reference. The limit doubles, so this runs rarely.
            size = sum(map(len, self._parts)) + 8 * len(self._parts) - self._repeated_length
            self._max_repeated_length = 2 * _MAX_EXPANSION * size
            if self._repeated_length + len(text) > _MAX_EXPANSION * size:
                raise ValueError(f"shared objects expand value more than {_MAX_EXPANSION} times")
        self._repeated_length += len(text)
        parts.append(text)
        self._visited[id(value)] = value, parts, len(parts) - 1, len(parts)

    def _sort_members(self, value: dict[Any, Any]) -> list[tuple[str, Any]]:
        """Return each item of `value` with its prefix, in canonical order."""
        try:
            return [(_key_prefixes[key], value[key]) for key in sorted(value)]
        except (KeyError, TypeError):
            pass
        self._detect_secret_names(key for key, item in value.items() if not _is_empty_or_flag(item))
        if all(isinstance(key, str) for key in value):
            return [
                (_encode_key(key, None) or f"{self._encode_member(str.__str__(key))}:", value[key])
                for key in sorted(value)
            ]
        # Other keys stay unquoted, or 1 would equal "1".
        members = [(f"{self._encode_member(key)}:", item) for key, item in value.items()]
        members.sort(key=itemgetter(0))
        if any(first[0] == second[0] for first, second in pairwise(members)):  # Such as two NaNs.
            members.sort(key=lambda member: member[0] + self._encode_member(member[1]))
        return members

    def _detect_secret_names(self, names: Iterable[object]) -> None:
        self.has_secret = self.has_secret or any(
            isinstance(name, str) and is_secret_name(name) for name in names
        )

    def _convert_object(self, value: Any, value_type: type[Any]) -> tuple[str | None, object]:
        """Return a type name and content. The name distinguishes `Cat("a")` from `Dog("a")`."""
        content: object
        if isinstance(value, Enum):
            content = value.value
        elif hasattr(value_type, "__pydantic_validator__") and hasattr(value_type, "model_dump"):
            # Not model_dump(), which masks secrets, omits excluded fields and consumes iterators.
            content = [vars(value), value.__pydantic_extra__, value.__pydantic_private__]
        elif hasattr(value_type, "__dataclass_fields__"):
            content = {name: getattr(value, name, None) for name in value_type.__dataclass_fields__}
        elif hasattr(value_type, "get_secret_value"):
            content, self.has_secret = value.get_secret_value(), True
        elif isinstance(value, bytes | bytearray):
            content = sha256(value).hexdigest()
        elif isinstance(value, set | frozenset):
            content = members = sorted(map(self._encode_member, value))
            # Members are quoted as text, so each level of nested sets doubles the backslashes.
            if any(_DEEPLY_ESCAPED_QUOTE in member for member in members):
                raise ValueError("sets are nested too deeply")
        elif value_type.__name__ in _TEXT_TYPES and value_type.__module__.partition(".")[0] in _TEXT_PACKAGES:
            content = str(value)
        elif isinstance(value, str):
            return None, str.__str__(value)
        elif isinstance(value, dict):
            return None, dict(dict.items(value))
        elif isinstance(value, int | float):
            return None, int(value) if isinstance(value, int) else float(value)
        elif isinstance(value, list | tuple):
            self._detect_secret_names(getattr(value_type, "_fields", ()))
            content = list(value)
        elif value_type.__name__ == "mappingproxy" and isinstance(value, Mapping):
            return None, dict(value)
        elif (scalar := convert_scalar(value)) is not value:
            return None, scalar
        elif (array := convert_array(value)) is not None:
            self._detect_secret_names(array.labels)
            return array.type_name, array.content
        else:
            raise ValueError(f"{value_type.__name__} is opaque")
        return value_type.__name__, content
