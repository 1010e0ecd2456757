"""The format of a redaction rule, and the function that applies a table of rules."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Final

MASK: Final = "[redacted]"

# (keywords, pattern, replacement). Any text that matches the pattern contains one of the lower-case
# keywords. Most messages contain none, so most patterns are never compiled.
RedactionRule = tuple[Sequence[str], str, str | Callable[[re.Match[str]], str]]


def apply_rules(text: str, rules: Iterable[RedactionRule]) -> str:
    """Apply, in order, each of `rules` that has a keyword in `text`."""
    folded_text = text.casefold()
    for keywords, pattern, replacement in rules:
        if any(map(folded_text.__contains__, keywords)):
            text = re.sub(pattern, replacement, text)
    return text
