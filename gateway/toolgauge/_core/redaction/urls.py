"""Masking the generated path segments and the query values of a URL."""

import re
from typing import Final

from toolgauge._core.redaction.rules import MASK

URL_CHARACTERS: Final = r"""(?:[^\s"'<>\\]*[^\s"'<>\\.,;:)])"""
_ALPHANUMERIC_SEQUENCE: Final = r"[A-Za-z0-9]{16,}"
_UUID: Final = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# A page number, a flag or an API version.
_PUBLIC_QUERY_VALUE: Final = r"\d{0,3}|true|false|v?\d\.\d|\d{4}-\d\d-\d\d"


def is_random_token(segment: str) -> bool:
    """Return whether a URL's path `segment` looks generated, unlike `2027-01-31` or `GetOrderHistory`."""
    if len(segment) < 16:
        return False
    upper_count, lower_count = sum(map(str.isupper, segment)), sum(map(str.islower, segment))
    return (
        min(upper_count, lower_count) >= len(segment) / 4
        or any(
            not text.isalpha() and not text.isdigit() for text in re.findall(_ALPHANUMERIC_SEQUENCE, segment)
        )
        or re.search(_UUID, segment) is not None
    )


def mask_url(match: re.Match[str]) -> str:
    """Return group 1 of `match`, and group 2 with its generated path segments and query values masked."""

    def mask_parameter(parameter: re.Match[str]) -> str:
        name, separator, value = parameter[0].partition("=")
        if not separator:
            return MASK if is_random_token(name) else name
        return parameter[0] if re.fullmatch(_PUBLIC_QUERY_VALUE, value) else f"{name}={MASK}"

    path, *query = re.split(r"(?=[?#])", match[2], maxsplit=1)
    segments = (MASK if is_random_token(segment) else segment for segment in path.split("/"))
    return match[1] + "/".join(segments) + re.sub(r"[^?#&][^#&]*", mask_parameter, "".join(query))
