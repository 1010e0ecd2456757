"""Redacting an error message or other free text for storage."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Final

from toolgauge._core.redaction.arguments import find_text_ranges, mask_ranges
from toolgauge._core.redaction.credentials import CREDENTIAL_PREFILTER, mask_message_credentials
from toolgauge._core.redaction.personal_data import PERSONAL_DATA_PREFILTER, replace_personal_data
from toolgauge._core.redaction.rules import MASK, RedactionRule, apply_rules
from toolgauge._core.redaction.shortening import MAX_MESSAGE_LENGTH, shorten_message
from toolgauge._core.redaction.urls import URL_CHARACTERS, mask_url

FREE_TEXT_COLUMNS: Final = ("reason", "degrade_reason")

# Names of fields that hold a private number.
_NUMBER_NAME: Final = (
    r"pin|t?otp|cv[vc]2?|ssn|iban|passcode|passport|dob|date.of.birth|(?:national|tax).?id|phone"
    r"|(?:card|account|routing|licen[sc]e|security|insurance).?(?:number|num|no)"
    r"|(?:security|verification|access|recovery).?code"
)
# Formats that an order number may also have. They are masked in messages, but keys must stay readable.
_AMBIGUOUS_NUMBER: Final = (
    r"\([0-9]{3}\) ?[0-9]{3}-[0-9]{4}|[0-9]{3}-[0-9]{3}-[0-9]{4}|[0-9]{3} [0-9]{2} [0-9]{4}"
    r"|[0-9]{4}(?:-[0-9]{4}){3}|[0-9]{4}(?: [0-9]{4}){2,3}|[A-Z]{2}(?: ?[0-9]{2}){3} ?[A-D]"
    r"|[0-9]{3}\.[0-9]{3}\.[0-9]{4}|[0-9]{4}(?:[.\u00a0\u202f][0-9]{4}){3}"
    r"|[A-Z]{2}[0-9]{2}-[A-Z0-9]{4}(?:-[0-9]{4}){2,6}(?:-[0-9]{1,3})?"
)
# The API keys of SendGrid, npm, PyPI, Shopify, DigitalOcean, Databricks, Linear, Notion and Slack apps.
_VENDOR_TOKEN: Final = (
    r"(?:SG\.[A-Za-z0-9_-]{22}\.|pypi-AgE|xapp-[0-9]-)[A-Za-z0-9_-]{32,}"
    r"|(?:npm_|shp(?:at|ca|pa|ss)_|do[opr]_v1_|dapi|lin_api_|ntn_)[A-Za-z0-9]{32,}"
)
_SECRET_XML_TAG: Final = (
    rf"(?i:(?:pass(?:word|wd|phrase)|secret|token|api.?key|[<:](?:{_NUMBER_NAME}))(?: [^<>]{{0,200}})?>)"
)
_TEXT_RULES: Final[tuple[RedactionRule, ...]] = (
    (["://"], rf"""(://[^\s/?#"']*+)({URL_CHARACTERS})""", mask_url),
    (["sg.", "pypi-", "xapp-", "dapi", "_"], rf"(?<![A-Za-z0-9])(?:{_VENDOR_TOKEN})", MASK),
    (["</"], rf"({_SECRET_XML_TAG})[^<>\s][^<>]{{0,1024}}+(?=</)", rf"\1{MASK}"),
    # The row values that PostgreSQL, MySQL, DuckDB and SQLAlchemy quote.
    ([")=("], r"(Key \([^=\n]{1,200}\)=\().*?(?=\) (?:already|is|conflicts)|\)\.?$|$)", rf"\1{MASK}"),
    (["failing row"], r"(Failing row contains \().*?(?=\)\.?(?:\n|$)|\n|$)", rf"\1{MASK}"),
    (["duplicate "], r"""(Duplicate (?:entry '|key ")).*?(?=' for key|" violates|\n|$)""", rf"\1{MASK}"),
    (["[parameters: "], r"(\[parameters: ).*", rf"\1{MASK}]"),
)
_NUMBER_RULES: Final[tuple[RedactionRule, ...]] = (
    (
        ["pin", "otp", "cv", "ssn", "iban", "pass", "dob", "birth", "id", "phone", "num", "no", "code"],
        rf"""((?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:(?:{_NUMBER_NAME})(?:.?(?:number|code))?(?: is)?)"""
        r"""[\\"':=# ]{1,6})[A-Z]{0,3}\d[\dA-Z/-]{2,}(?: \d{2,})*(?<![/-])""",
        rf"\1{MASK}",
    ),
    (list("0123456789"), rf"(?<![A-Za-z0-9-])(?:{_AMBIGUOUS_NUMBER})(?![A-Za-z0-9-])", MASK),
)
# Matches all text of under `MAX_MESSAGE_LENGTH` characters that `redact_message` changes by its patterns.
# It has no look-around, so that polars can run it.
MESSAGE_PREFILTER: Final = (
    rf"{CREDENTIAL_PREFILTER}|{PERSONAL_DATA_PREFILTER}|{_AMBIGUOUS_NUMBER}|(?i:{_NUMBER_NAME}).{{1,20}}\d"
    rf"|{_VENDOR_TOKEN}|</"
    r"|://|\)=\(|Failing row|Duplicate |\[parameters: |Traceback|^[\s\x1c-\x1f]|[\s\x1c-\x1f]$"
)
# The start of an email, a number or a mask, of which truncation removed the rest.
_TRUNCATED_ITEM: Final = (
    r"(?<![\w.+%@\[-])(?:[A-Z]{2}\d\d (?:[A-Z]{4} )?)?(?:\+?\d{1,6} ){0,7}[\w.+%@\[-]{0,64}…$"
)
# A replacement can expose a neighboring match. The bound keeps the time linear for any input.
_MAX_PASSES: Final = 8


def redact_message(
    text: str, argument_texts: Iterable[str] = (), matched_texts: set[str] | None = None
) -> str:
    """Return `text` without credentials, personal data and `argument_texts`, in at most 300 characters.

    The result is unchanged by a second call. Each argument text found is added to `matched_texts`.
    """

    def mask_patterns_and_arguments(original: str) -> str:
        # Patterns are applied first: masking an argument inside an email would hide the rest of it from them.
        message = _mask_patterns(original)
        ranges = find_text_ranges(
            message, _iter_with_masked_forms(argument_texts) if MASK in message else argument_texts
        )
        if matched_texts is not None:
            matched_texts.update(message[start:end] for start, end in ranges)
        return mask_ranges(message, ranges) if ranges else message

    is_truncated = _is_truncated(text)
    message = shorten_message(text, mask_patterns_and_arguments)
    for _ in range(_MAX_PASSES):
        if is_truncated or _is_truncated(message):
            message = re.sub(_TRUNCATED_ITEM, "…", message)
        if message == text:
            return message
        is_truncated = False
        text, message = message, shorten_message(message, _mask_patterns)
    return MASK


def _is_truncated(text: str) -> bool:
    return len(text) == MAX_MESSAGE_LENGTH and text.endswith("…")


@lru_cache(maxsize=256)  # An outage repeats one message.
def _mask_patterns(text: str) -> str:
    text = replace_personal_data(apply_rules(mask_message_credentials(text), _TEXT_RULES), lambda _: MASK)
    return apply_rules(text, _NUMBER_RULES)


def _iter_with_masked_forms(texts: Iterable[str]) -> Iterator[str]:
    """Yield `texts`, and the form that each has in a message after `_mask_patterns`."""
    for text in texts:
        yield text
        if " " in text and (masked_text := _mask_patterns(text[:MAX_MESSAGE_LENGTH])) != text:
            yield masked_text
