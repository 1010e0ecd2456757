"""Recognizing the name of an argument or field that holds a secret."""

import re
from functools import lru_cache
from typing import Final

_WORD_BOUNDARY: Final = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W_]+"
# Matched against the end of a snake_case name: `password_policy` and `token_count` hold no secret.
_SECRET_NAME_SUFFIX: Final = (
    r"(?:pass_?(?:word|wd|phrase|code)|secret|credential|(?:^|_)(?:"
    r"pass|pwd|pw|m?pin|[th]?otp|cv[vcn]|csc|ssn|sin|nino|[ie]?tin|pan|iban|dob|mfa|2fa|jwt|token|cookie"
    r"|auth|authorization|mnemonic|seed_phrase|security_answer|date_of_birth|birth_?date|social_security"
    r"|(?:api|access|secret|private|signing|encryption|license)_?key|(?:access|auth|refresh|api)token"
    r"|(?:security|verification|verify|auth|authorization|access|recovery|backup|reset|sms|login|one_time)_?code"
    r"|(?:credit|debit)_?card|(?:card|cc|account|passport|license|national_insurance)_?(?:number|num|no)"
    r"|(?:national|tax)_?id|last_?(?:4|four)"
    r"))s?(?:_?(?:code|number|num|no|value|digits|confirm|confirmation|\d+))*$"
)
# Tokens that are not secrets, such as a pagination cursor.
_PUBLIC_TOKEN_NAME: Final = (
    r"(?:^|_)(?:page|paging|pagination|next|prev|previous|cursor|continuation|sync|resume|idempotency|client"
    r"|request|from|to|start|stop|eos|bos)_token$|(?:^|_)(?<!access_)(?<!auth_)(?<!api_)tokens$"
)


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Return whether an argument or field called `name` holds a credential, a PIN or an identity number."""
    snake_case_name = re.sub(_WORD_BOUNDARY, "_", name[-128:]).strip("_").lower()
    return (
        re.search(_SECRET_NAME_SUFFIX, snake_case_name) is not None
        and re.search(_PUBLIC_TOKEN_NAME, snake_case_name) is None
    )
