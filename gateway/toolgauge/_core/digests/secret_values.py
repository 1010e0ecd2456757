"""Detecting a secret in canonical text, and keying its digest. An unkeyed digest would confirm a guess."""

import hmac
import os
import re
from typing import Final

from toolgauge._core.redaction.credentials import mask_message_credentials
from toolgauge._core.redaction.secret_names import is_secret_name

# Never stored or sent, so the digest of a guess can't be computed outside this process.
_PROCESS_KEY: Final = os.urandom(32)

# These match canonical text, in which a string's own quotes are escaped. Each scans a bounded length, and
# each alternative starts with a literal, so that `re` skips to it instead of trying every position.

# pin=1234, "Pin: 1234", and JSON or a Python dict inside a string. They match the reversed text, in which
# the separator comes first. A trailing backslash marks an escape such as \n before the name.
_REVERSED_ASSIGNMENTS: Final = tuple(
    re.compile(separator + r""" ?(?:"\\++|')?([\w-]{2,64}+)(\\?)""") for separator in "=:"
)
# --password x, ["--password","x"], ["pin","1234"] and {"name":"pin","value":"1234"}.
_LONG_OPTION: Final = re.compile(r'--([\w-]{2,64}+)(?: |",")')
_LIST_PAIR: Final = re.compile(r'\["([\w-]{2,64}+)",[^,\]]{1,256}+\]')
_OBJECT_PAIR: Final = re.compile(r'(?:name|Name|key|Key|field)":"([\w-]{2,64}+)","\w{0,64}[vV]alue":')
_URL_PASSWORD: Final = re.compile(r'://[^\s/:"]{0,256}+:[^\s/"@]{1,256}+@')
_XML_END_TAG: Final = re.compile(r"</([\w:-]{2,64}+)>")
# mysql -pX, curl -u user:X and the like, which depend on the program.
_SHORT_OPTION: Final = re.compile(r'-(?<=[ "]-)[apuwPU]')


def has_embedded_secret(text: str) -> bool:
    """Return whether canonical `text` names a secret in a string or a pair. Object keys are ignored."""
    names = _LIST_PAIR.findall(text) if '["' in text else []
    if 'alue":' in text:
        names += _OBJECT_PAIR.findall(text)
    if "=" in text or ": " in text or '\\":' in text or "':" in text:
        reversed_text = text[::-1]
        for pattern in _REVERSED_ASSIGNMENTS:
            for name, backslash in set(pattern.findall(reversed_text)):
                names.append(name[::-1][len(backslash) :])
    if "-" in text:
        if (
            (" -" in text or '"-' in text)
            and _SHORT_OPTION.search(text)
            and mask_message_credentials(text) != text
        ):
            return True
        if "--" in text:
            names += _LONG_OPTION.findall(text)
    if "<" in text:
        names += set(_XML_END_TAG.findall(text))
    for name in names:
        if is_secret_name(name):
            return True
    return "@" in text and _URL_PASSWORD.search(text) is not None


def compute_keyed_digest(content_digest: str | None, scope: str | None) -> str | None:
    """Return a digest that equals another only for the same content, `scope` and process.

    `scope` is the id of the run within which digests are compared. Returns None if either argument is None.
    """
    if content_digest is None or scope is None:
        return None
    message = f"{content_digest} {scope}".encode("utf-8", "surrogatepass")
    return hmac.digest(_PROCESS_KEY, message, "sha256").hex()[:16]
