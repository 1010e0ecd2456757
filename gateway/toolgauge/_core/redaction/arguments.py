"""Finding the values of a call's arguments in its error message."""

import html
import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from itertools import takewhile
from operator import eq
from typing import Any, Final
from urllib.parse import quote, quote_plus

from toolgauge._core.redaction.rules import MASK
from toolgauge._core.redaction.secret_names import is_secret_name

# A shorter value, such as 404 or "to", is more likely to be part of the message's fixed text.
_MIN_VALUE_LENGTH: Final = 4
_SEARCH_PREFIX_LENGTH: Final = 8
# A prefix of this length counts as a match, because libraries truncate the values that they quote.
_MIN_PARTIAL_LENGTH: Final = 24
_MAX_VALUE_LENGTH: Final = 4096
_SCALAR_MODULES: Final = frozenset(
    {"builtins", "datetime", "decimal", "ipaddress", "numpy", "pathlib", "pydantic", "pydantic_core", "uuid"}
)


def iter_argument_texts(arguments: object) -> Iterator[str]:
    """Yield the text of each scalar in `arguments`, in each encoding that a message may use."""
    for text, is_secret in _iter_scalars(arguments):
        text = text[:_MAX_VALUE_LENGTH].strip()
        if len(text) < _MIN_VALUE_LENGTH and not _is_short_private_value(text, is_secret):
            if len(text) > 1:
                yield from (f"'{text}'", f'"{text}"')
        elif text.isascii() and text.isalnum():
            yield text
        else:
            encoded = text.encode("utf-8", "replace")
            escaped = repr(text)[1:-1], json.dumps(text)[1:-1], quote(encoded), quote_plus(encoded)
            yield from {text, *escaped, html.escape(text)}
            if not text.isascii():
                yield from (ascii(text)[1:-1], repr(encoded)[2:-1])


def _is_short_private_value(text: str, is_secret: bool) -> bool:
    """Return whether `text` may be a CVV or a name. Most Chinese and Korean names have 2 or 3 characters."""
    is_uncased_word = text.isalpha() and text.lower() == text.upper()
    return (len(text) == 3 and (is_secret or text.istitle())) or (len(text) > 1 and is_uncased_word)


def _iter_scalars(arguments: object) -> Iterator[tuple[str, bool]]:
    """Yield each scalar's text, and whether its name looks secret. Iterators are not consumed."""
    stack: list[tuple[Any, bool]] = [(arguments, False)]
    visited: dict[int, object] = {}  # References each container, so that its id is not reused.
    while stack:
        value, is_secret = stack.pop()
        if isinstance(value, Enum):
            value = value.value
        if value is None or isinstance(value, bool) or id(value) in visited:
            continue
        with suppress(Exception):  # Invalid JSON, or a container that another thread is modifying.
            if isinstance(value, str):
                yield value, is_secret
                if value.lstrip()[:1] in ("{", "["):
                    stack.append((json.loads(value), is_secret))
            elif isinstance(value, bytes | bytearray):
                yield value[:_MAX_VALUE_LENGTH].decode("utf-8", "replace"), is_secret
            elif isinstance(value, int | float):
                yield from ((text, is_secret) for text in {str(value), str(value).removesuffix(".0")})
            elif (children := _list_children(value)) is not None:
                visited[id(value)] = value
                for name, child in children:
                    if type(name) is str and not name.replace("-", "_").isidentifier():
                        yield name, is_secret  # Data, such as a person's name, and not a field's name.
                    stack.append((child, is_secret or (type(name) is str and is_secret_name(name))))
            elif type(value).__module__.partition(".")[0] in _SCALAR_MODULES:
                yield str(value), is_secret


def _list_children(value: Any) -> list[tuple[object, object]] | None:
    value_type = type(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return [(None, item) for item in value]
    if hasattr(value_type, "get_secret_value"):
        return [("secret", value.get_secret_value())]
    if hasattr(value_type, "__dataclass_fields__"):
        return [(name, getattr(value, name, None)) for name in value_type.__dataclass_fields__]
    if hasattr(value_type, "__pydantic_validator__"):
        return [*vars(value).items(), (None, getattr(value, "__pydantic_extra__", None))]
    return None


def find_text_ranges(message: str, texts: Iterable[str]) -> list[tuple[int, int]]:
    """Return the start and end of each occurrence in `message` of one of `texts`, ignoring case."""
    lower_message, ranges = _convert_to_lower_case(message), []
    # Grouped, so that thousands of ids with one prefix cost one search of the message.
    texts_by_prefix: defaultdict[str, set[str]] = defaultdict(set)
    for text in map(_convert_to_lower_case, texts):
        if (prefix := text[:_SEARCH_PREFIX_LENGTH]) in texts_by_prefix or prefix in lower_message:
            texts_by_prefix[prefix].add(text)
    for prefix, group in texts_by_prefix.items():
        sorted_texts, start = sorted(group), -1
        while (start := lower_message.find(prefix, start + 1)) >= 0:
            if not _is_inside_word(lower_message, start) and (
                end := _find_match_end(lower_message, start, sorted_texts, group)
            ):
                ranges.append((start, end))
    return ranges


def _find_match_end(message: str, start: int, sorted_texts: list[str], texts: set[str]) -> int | None:
    """Return the end of the longest complete or truncated member of `texts` at `start` in `message`."""
    suffix = message[start:]
    index = bisect_left(sorted_texts, suffix)  # The longest common prefix is with a neighbor in sort order.
    neighbors = sorted_texts[max(index - 1, 0) : index + 1]
    length = max(sum(takewhile(bool, map(eq, text, suffix))) for text in neighbors)
    if length >= _MIN_PARTIAL_LENGTH or suffix.startswith(("…", "..."), length):
        return start + length
    for end in range(start + length, start, -1):
        if message[start:end] in texts and not _is_inside_word(message, end):
            return end
    return None


def _convert_to_lower_case(text: str) -> str:
    # U+0130 is the only character whose lower case is longer, which would shift the offsets.
    return text.replace("\u0130", "i").lower()


def _is_inside_word(text: str, index: int) -> bool:
    """Return whether `index` splits a sequence of ASCII letters or digits. Other scripts may lack spaces."""
    pair = text[max(index - 1, 0) : index + 1]
    is_after_escape = text[max(index - 2, 0) : index] in ("\\n", "\\t", "\\r")
    return len(pair) == 2 and pair.isascii() and (pair.isalpha() or pair.isdigit()) and not is_after_escape


def mask_ranges(message: str, ranges: list[tuple[int, int]]) -> str:
    """Replace `ranges` with the mask, merging those that overlap each other or an existing mask."""
    parts, position = [], 0
    for start, end in sorted([*ranges, *(mask.span() for mask in re.finditer(re.escape(MASK), message))]):
        if start >= position:
            parts += [message[position:start], MASK]
        position = max(position, end)
    return "".join(parts) + message[position:]
