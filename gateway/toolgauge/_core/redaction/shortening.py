"""Shortening an error message: removing its traceback, masking credentials and limiting its length."""

from collections.abc import Callable
from typing import Final

from toolgauge._core.redaction.credentials import mask_message_credentials
from toolgauge._core.redaction.rules import MASK

MAX_MESSAGE_LENGTH: Final = 300

_TRACEBACK_HEADER: Final = "Traceback (most recent call last):"
# Much longer than the result, so that a secret that crosses the truncation point is still matched.
_MAX_REDACTED_LENGTH: Final = 4096
# In redacted text that is longer than this, the truncation point is far from the end of the input.
_MIN_SAFE_REDACTED_LENGTH: Final = 1024


def shorten_message(text: str, redact: Callable[[str], str] = mask_message_credentials) -> str:
    """Return the error message `text` without its traceback, redacted, in at most 300 characters."""
    if _TRACEBACK_HEADER in text:
        text = _remove_traceback(text)
    text = text.strip()
    message = redact(text[:_MAX_REDACTED_LENGTH])
    is_input_truncated = len(text) > _MAX_REDACTED_LENGTH
    if not is_input_truncated and len(message) <= MAX_MESSAGE_LENGTH:
        return message
    if is_input_truncated and len(message) <= _MIN_SAFE_REDACTED_LENGTH and not message.endswith(MASK):
        # The last word may be a prefix of a secret, which matches no pattern.
        message = message.rpartition(" ")[0]
    return message[: MAX_MESSAGE_LENGTH - 1] + "…"


def _remove_traceback(text: str) -> str:
    """Return the text before the first traceback, and the exception at the end of the last one."""
    lines = text.rpartition(_TRACEBACK_HEADER)[2].splitlines()
    exception_index = next(
        (index for index, line in enumerate(lines) if line and not line[0].isspace()), len(lines)
    )
    return text.partition(_TRACEBACK_HEADER)[0] + "\n".join(lines[exception_index:])
