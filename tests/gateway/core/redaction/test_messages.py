"""What `redact_message` masks in an error message, and what it preserves."""

import pytest

from tests.support.redaction_cases import EMAIL, MARKED_MESSAGES, ORDINARY_MESSAGES, split_marked_message
from toolgauge._core.redaction.messages import redact_message
from toolgauge._core.redaction.shortening import shorten_message


@pytest.mark.parametrize("marked_message", MARKED_MESSAGES)
def test_redact_message_masks_personal_data_and_credentials(marked_message):
    raw_message, expected = split_marked_message(marked_message)
    assert redact_message(raw_message) == expected


@pytest.mark.parametrize("message", ORDINARY_MESSAGES)
def test_redact_message_preserves_ordinary_message(message):
    assert redact_message(message) == message


@pytest.mark.parametrize(
    "sensitive_value", [EMAIL, "4111 1111 1111 1111", "GB82 WEST 1234 5698 7654 32", "078-05-1120"]
)
def test_truncation_leaves_no_prefix_of_a_sensitive_value(sensitive_value):
    """Classification truncates a message for the model before the event's redaction sees it."""
    for padding_length in range(270, 300):
        message = redact_message(
            shorten_message(f"{'x' * padding_length} {sensitive_value} was refused by the service")
        )
        assert sensitive_value[:3] not in message and len(message) <= 300
