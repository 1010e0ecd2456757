"""Conversion between JSON values and the text that is stored."""

import re

import msgspec

# Matches an escaped backslash or a surrogate pair, which are valid, or captures a lone surrogate.
_ESCAPE_PATTERN = re.compile(r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(\\u[dD][89a-fA-F]\w\w)")


def convert_to_text(value: object) -> str | None:
    """Return a string unchanged, None for None or NaN, and any other value as JSON, with 7.0 as 7."""
    if value is None or isinstance(value, str):
        return value
    if value != value:  # NaN, as a float or a Decimal
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return msgspec.json.encode(value).decode()


def replace_lone_surrogates(json_text: str) -> str:
    """Return `json_text` with U+FFFD for each escaped lone surrogate, which UTF-8 cannot encode."""
    if "\\ud" not in json_text and "\\uD" not in json_text:
        return json_text
    return _ESCAPE_PATTERN.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], json_text)
