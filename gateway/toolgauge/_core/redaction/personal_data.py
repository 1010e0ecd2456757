"""Patterns for personal data with a recognizable format: emails, and card, bank and identity numbers."""

import re
from collections.abc import Callable
from functools import partial
from typing import Final

# A digest that follows `[redacted:` or `…` may consist of digits, and a number before `…` is incomplete.
# JSON and `repr` escape a line break or a tab as a letter, which is not part of the item after it.
_ITEM_START: Final = r"(?:(?<![A-Za-z0-9…])|(?<=\\[nrt]))(?<!\[redacted:)"
_ITEM_END: Final = r"(?![A-Za-z0-9…])"
_CARD_PREFIX_AND_LENGTH: Final = (
    r"4(?:\d{12}|\d{15}|\d{18})|(?:5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:35|6\d)\d{14,17}"
)
_IBAN_COUNTRIES: Final = (
    "A[DELTZ]|B[AEGHIRY]|C[HRYZ]|D[EJKO]|E[EGS]|F[IKOR]|G[BEILRT]|H[NRU]|I[ELQST]|JO|K[WZ]|L[BCITUVY]"
    "|M[CDEKNRTU]|N[ILO]|OM|P[KLST]|QA|R[OSU]|S[ACDEIKMOTV]|T[LNR]|UA|V[AG]|XK|YE"
)


def _is_card_number(text: str) -> bool:
    digits = re.sub(r"\D", "", text)
    if " " in text:  # Grouped as on a card. A mistyped number fails the checksum, but is still private.
        return True
    weighted_digits = (int(digit) * (1 + index % 2) for index, digit in enumerate(reversed(digits)))
    is_luhn_valid = sum(value // 10 + value % 10 for value in weighted_digits) % 10 == 0
    return is_luhn_valid and re.fullmatch(_CARD_PREFIX_AND_LENGTH, digits) is not None


def _is_iban(text: str) -> bool:
    if " " in text:
        return sum(map(str.isdigit, text)) >= 10
    return int("".join(str(int(character, 36)) for character in text[4:] + text[:4])) % 97 == 1


# Each pattern, and the check that a match must pass. A pattern starts only at the start of a character
# sequence, or scans a bounded length, so the time is linear.
_FORMATS: Final[tuple[tuple[str, Callable[[str], bool]], ...]] = (
    (r"(?<![\w.+%@-])(?<!\w')(?:[\w.+%@-]|(?<=\w)'(?=\w))+(?:@|%40)(?:[\w-]++\.)+[^\W\d_]{2,}", bool),
    (
        rf"(?a){_ITEM_START}(?i:{_IBAN_COUNTRIES})\d\d"
        rf"(?:[A-Za-z0-9]{{11,30}}|(?: [A-Z0-9]{{4}}){{2,7}}(?: [A-Z0-9]{{0,2}}\d)?){_ITEM_END}",
        _is_iban,
    ),
    (
        rf"(?a){_ITEM_START}(?<!\d\.)[2-6]\d{{3}}"
        rf"(?:\d{{9,15}}|(?: \d{{4}}){{3,4}}|(?:-\d{{4}}){{3}}|[ -]\d{{6}}[ -]\d{{4,5}}){_ITEM_END}",
        _is_card_number,
    ),
    # A US social security number, a Brazilian CPF, a Chinese resident id, an international phone number.
    (
        rf"(?a){_ITEM_START}(?:\d{{3}}-\d\d-\d{{4}}|\d{{3}}\.\d{{3}}\.\d{{3}}-\d\d"
        r"|[1-8]\d{5}(?:19|20)\d\d(?:0\d|1[0-2])[0-3]\d{4}[\dX]"
        rf"|\+[1-9](?:[ ()-]{{0,2}}\d){{8,14}}){_ITEM_END}",
        bool,
    ),
)
# Matches all text that `replace_personal_data` changes. It has no look-around, so that polars can run it.
PERSONAL_DATA_PREFILTER: Final = (
    r"@|%40|\+[1-9]|[0-9]{3}(?:[0-9]{10}|[0-9][ -][0-9]{4}[ 0-9-][0-9]|-[0-9]{2}-[0-9]{4}|\.[0-9]{3}-)"
    r"|(?:^|[^A-Za-z0-9]|\\[nrt])[A-Za-z]{2}[0-9]{2}(?:[A-Za-z0-9]{11}| [A-Z0-9]{4} )"
)
_search_prefilter: Final = re.compile(PERSONAL_DATA_PREFILTER).search


def replace_personal_data(text: str, replace: Callable[[str], str]) -> str:
    """Return `text` with `replace(item)` in place of each item of personal data."""
    if _search_prefilter(text):
        for pattern, is_valid in _FORMATS:
            text = re.sub(pattern, partial(_replace_if_valid, is_valid, replace), text)
    return text


def _replace_if_valid(
    is_valid: Callable[[str], bool], replace: Callable[[str], str], match: re.Match[str]
) -> str:
    return replace(match[0]) if is_valid(match[0]) else match[0]
