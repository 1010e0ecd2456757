"""Making text encodable as UTF-8."""

import re
from typing import Final

_SURROGATE_PATTERN: Final = re.compile("[\ud800-\udfff]")


def replace_surrogates(text: str) -> str:
    """Replace each lone surrogate, which UTF-8 can't encode, with U+FFFD."""
    return text if text.isascii() else _SURROGATE_PATTERN.sub("\ufffd", text)
