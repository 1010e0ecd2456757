"""`redact_key`, which replaces personal data in a key or label value with a digest."""

import pytest

from tests.support.redaction_cases import EMAIL, IBAN, ORDINARY_KEYS, format_digest
from toolgauge import redact_key


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (EMAIL, format_digest(EMAIL)),
        (f'["A1","{EMAIL}","{IBAN}"]', f'["A1","{format_digest(EMAIL)}","{format_digest(IBAN)}"]'),
        ("charge-4111111111111111-A1", f"charge-{format_digest('4111111111111111')}-A1"),
        ("verify:078-05-1120", f"verify:{format_digest('078-05-1120')}"),
        ("+14155550100", format_digest("+14155550100")),
        ("revoke:sk-abcdefgh12345678", format_digest("revoke:sk-abcdefgh12345678")),
        *((key, key) for key in ORDINARY_KEYS),
    ],
)
def test_redact_key_replaces_personal_data_with_a_digest(key, expected):
    assert redact_key(key) == expected


def test_redact_key_does_not_treat_a_numeric_digest_as_a_card_number():
    for key in ("[redacted:4111111111111111]", "x…4111111111111111"):
        assert redact_key(key) == key


@pytest.mark.parametrize(
    "repeated_text", ["a@", "a.", "@a.b", "a'", "%40", "4111 ", "+1", "DE89", "://a/", "=", "a@b.cc-"]
)
def test_redact_key_is_not_quadratic_on_repetitive_input(repeated_text):
    """Quadratic time would exceed the suite's timeout."""
    assert len(redact_key("@" + repeated_text * (200_000 // len(repeated_text)))) <= 512
