"""The stored form of a key or label value: a stable digest in place of each item of personal data."""

import re
from hashlib import sha256
from typing import Final

from toolgauge._core.redaction.credentials import TOKEN_PREFIXES, mask_credentials
from toolgauge._core.redaction.personal_data import PERSONAL_DATA_PREFILTER, replace_personal_data
from toolgauge._core.redaction.urls import is_random_token
from toolgauge._core.surrogates import replace_surrogates
from toolgauge._core.truncation import MAX_TEXT_LENGTH, convert_to_text, to_bounded_text

KEY_COLUMNS: Final = ("business_key", "idempotency_key", "error_code")

# Not `name:value`, which is how ordinary keys such as `reset_password:42` are written.
_CREDENTIAL_INDICATOR: Final = rf"=|://|Bearer |{TOKEN_PREFIXES}"
# Matches every key of up to `MAX_TEXT_LENGTH` characters that `redact_key` changes. polars can run it.
KEY_PREFILTER: Final = f"{PERSONAL_DATA_PREFILTER}|{_CREDENTIAL_INDICATOR}"
_search_prefilter: Final = re.compile(KEY_PREFILTER).search
# A replacement can expose a neighboring match. The bound keeps the time linear for any input.
_MAX_PASSES: Final = 8


def digest_key(text: str) -> str:
    """Return the placeholder for `text`. Stored keys are compared by it, so it must not change."""
    return f"[redacted:{sha256(replace_surrogates(text).encode()).hexdigest()[:16]}]"


def redact_key(key: object) -> str:
    """Convert a business key, idempotency key or label value to the form that the tables store.

    Use it to look up a key in SQL. Email addresses and card, bank, identity and phone numbers are replaced
    by digests, as is a whole key that contains a credential. Equal keys stay equal, distinct keys stay
    distinct, and a key that is already in the stored form is unchanged. The function given to
    `setup(redact=)` is not applied.

    Args:
        key: The key or label value. It is converted with `str`; an enum member is converted by its value.

    Returns:
        Text of at most 512 characters.
    """
    text = key if type(key) is str else convert_to_text(key)
    if len(text) <= MAX_TEXT_LENGTH and text.isascii() and not _search_prefilter(text):
        return text
    for _ in range(_MAX_PASSES):
        if _contains_credential(text):
            break
        previous_text, text = text, to_bounded_text(replace_personal_data(text, digest_key))
        if text == previous_text:
            return text
    return digest_key(text)


def _contains_credential(text: str) -> bool:
    if not re.search(_CREDENTIAL_INDICATOR, text):
        return False
    url_parts = re.split(r"[/?&=#]", re.sub(r"\[redacted:\w*|…\w*", "", text.partition("://")[2]))
    return mask_credentials(text) != replace_surrogates(text) or any(map(is_random_token, url_parts))
