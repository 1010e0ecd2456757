"""Shortening of the error message that a model receives."""

from tests.support.redaction_cases import EMAIL
from toolgauge._core.redaction.shortening import shorten_message


def test_message_for_model_masks_command_line_password_but_preserves_links_and_emails():
    assert shorten_message("['mysql', '-phunter2'] failed") == "['mysql', '-p[redacted]'] failed"
    message = f"ask {EMAIL} to pay at https://pay.example.com/a1B2c3D4e5F6g7H8i9?step=confirm"
    assert shorten_message(message) == message


def test_message_is_stripped_of_its_traceback_and_truncated_with_an_ellipsis():
    text = 'failed: Traceback (most recent call last):\n  File "a.py", line 1\n    pay(card)\nValueError: no'
    assert shorten_message(text) == "failed: ValueError: no"
    assert shorten_message("x" * 301) == shorten_message("x" * 9000) == "x" * 299 + "…"
