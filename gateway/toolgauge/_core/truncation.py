"""Converting identifiers and labels to text of a bounded length, identically in the SDK and at ingest."""

from hashlib import sha256
from json.encoder import encode_basestring
from typing import Final

from toolgauge._core.surrogates import replace_surrogates

# Idempotency stores hold key names that were truncated here, so the limit and the digest must not change.
MAX_TEXT_LENGTH: Final = 512


def truncate_with_digest(text: str, max_length: int = MAX_TEXT_LENGTH) -> str:
    """Return at most `max_length` characters. Truncated text ends in a digest, so it stays distinct."""
    if len(text) <= max_length:
        return text
    digest = sha256(encode_basestring(text).encode("utf-8", "surrogatepass")).hexdigest()[:16]
    return f"{text[: max_length - 17]}…{digest}"


def convert_to_text(value: object) -> str:
    """Return `str(value)`, or the text of an enum member's value."""
    return value if type(value) is str else str(getattr(value, "_value_", value))


def to_bounded_text(value: object) -> str:
    """Return `value` as valid Unicode text of at most `MAX_TEXT_LENGTH` characters."""
    text = value if type(value) is str else convert_to_text(value)
    if len(text) > MAX_TEXT_LENGTH:
        text = truncate_with_digest(text)
    return text if text.isascii() else replace_surrogates(text)
