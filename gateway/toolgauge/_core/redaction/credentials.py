"""Masking credentials in text: tokens, API keys and passwords, in headers, URLs and command lines."""

from typing import Final

from toolgauge._core.redaction.rules import MASK, RedactionRule, apply_rules
from toolgauge._core.redaction.urls import URL_CHARACTERS, mask_url
from toolgauge._core.surrogates import replace_surrogates

_SECRET_NAME: Final = (
    r"pass(?:word|wd|phrase)|pwd|secret|token|credentials?|signature|(?<![a-z])(?:sig|pass|auth)"
    r"|(?:api|access|secret|private|account|subscription|signing|encryption)[-_ ]?key|session[-_]?id"
    r"|(?<=[?&])key"
)
_QUOTE: Final = r"""\\?["']"""
_QUOTED_STRING: Final = r"""b?"(?:[^"\\]|\\.)*+"?|b?'(?:[^'\\]|\\.)*+'?|\\"[^"]*+"?"""
# The two elements of a pair, as in ("password", "x") and {"name": "password", "value": "x"}.
_PAIR_NAME: Final = rf"b?{_QUOTE}[\w./:-]{{0,64}}?(?:{_SECRET_NAME}|authorization|cookie){_QUOTE}"
_PAIR_VALUE: Final = rf"(?>{_QUOTED_STRING}|\[[^\[\]]*+\]|[\w.+/-]++=*+)"
_ASSIGNMENT: Final = rf"(?:{_QUOTE})?\s{{0,4}}[:=]\s{{0,4}}"
_FIELD_NAME: Final = rf"(?:{_QUOTE}\w{{1,64}}+{_QUOTE}\s{{0,4}}:|\w{{1,64}}+=)"
# The text between two fields of one object.
_FIELD_GAP: Final = r"[^{}()]{0,200}?"
# Each pattern starts at a literal or at the start of a character sequence, and either consumes what it scans
# or scans a bounded length, so the time is linear.
# The identity of an imported row depends on this table's output, so new rules go in `_MESSAGE_RULES`.
CREDENTIAL_RULES: Final[tuple[RedactionRule, ...]] = (
    (
        ["private key"],
        r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,30}KEY-----|\Z)",
        MASK,
    ),
    (["input_value="], r"(?s)(input_value=).*?(?=, input_type=\w{1,80}\]|\Z)", rf"\1{MASK}"),
    (["@"], r"(://[^\s/:]{0,256}+:)(?!\d{1,5}(?:[/?#\s]|\Z))[^\s]{1,512}(?=@)", rf"\1{MASK}"),
    (["@"], r"(://)[\w-]{16,512}+(?=@)", rf"\1{MASK}"),
    (
        ["authorization", "cookie"],
        rf"(?i)((?:authorization|cookie)(?!{_QUOTE},\s{{0,64}}+{_FIELD_NAME})"
        r"""\\?["']?\s{0,4}[:=,]\s{0,4}b?\\?["']?)[^\r\n"']+""",
        rf"\1{MASK}",
    ),
    (
        ["bearer"],
        r"(?i)\b(bearer\s{1,4})(?!(?:token|auth[a-z]{0,12})s?(?![\w~+/=-]))[\w.~+/=-]+",
        rf"\1{MASK}",
    ),
    # Base64, not the next word of a sentence.
    (
        ["basic"],
        r"\b((?i:basic)\s{1,4})(?=[A-Za-z][a-z]{0,64}+[A-Z0-9+/=])[A-Za-z0-9+/]{8,}={0,2}",
        rf"\1{MASK}",
    ),
    (
        [":", "="],
        rf"""(?i)((?:{_SECRET_NAME})\\?["']?\s{{0,4}}(?:=>|[:=])\s{{0,4}})"""
        rf"(?:{_QUOTED_STRING}|[^\s&,;]+)",
        rf"\1{MASK}",
    ),
    (
        ['",', "',"],
        rf"(?i)([\[(]\s{{0,64}}+{_PAIR_NAME},\s{{0,64}}+){_PAIR_VALUE}(?=,?\s{{0,64}}+(?:[\])]|\Z))",
        rf"\1{MASK}",
    ),
    (
        ["value"],
        rf"(?i)((?:name|key){_ASSIGNMENT}{_PAIR_NAME}{_FIELD_GAP}value{_ASSIGNMENT}){_PAIR_VALUE}",
        rf"\1{MASK}",
    ),
    (
        ["value"],
        rf"(?i)(value{_ASSIGNMENT}){_PAIR_VALUE}(?={_FIELD_GAP}(?:name|key){_ASSIGNMENT}{_PAIR_NAME})",
        rf"\1{MASK}",
    ),
    (["eyj"], r"(?<![\w-])eyJ[\w-]{4,}+\.[\w-]{2,}+(?:\.[\w-]*+)*+", MASK),
    (
        ["-", "_", "aiza", "ya29.", "akia", "asia"],
        r"(?<![A-Za-z0-9])(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-"
        r"|hf_(?=[A-Za-z0-9]{20})|gsk_|xai-|AIza|ya29\.|(?:AKIA|ASIA)(?=[A-Z0-9]{16}))[\w-]{8,}",
        MASK,
    ),
)

# A command line is shell text or the repr of a list, in which each argument is quoted.
_ARGUMENT_SEPARATOR: Final = rf"(?:{_QUOTE},\s?{_QUOTE}|[ =])"
_ARGUMENT: Final = (
    r"""(?:(?<=')[^']++|(?<=")[^"]++|(?<='-p)[^']++|\\?'[^\s',\]][^']*+'?|\\?"[^\s",\]][^"]*+"?|[^\s"']++)"""
)
_NOT_AN_ARGUMENT: Final = r"(?!-|(?:is|was|to|or|and|must|requires|flag|option|argument)\b)"
# Programs, and the short option with which each takes a password.
_PASSWORD_OPTIONS: Final = (
    (("mysql", "mariadb", "7z", "unrar", "sshpass", "login", "mongo", "cqlsh"), rf"-p{_ARGUMENT_SEPARATOR}?"),
    (("redis-cli", "valkey-cli"), rf"-a{_ARGUMENT_SEPARATOR}"),
    (("sqlcmd", "bcp", "zip", "mosquitto", "ipmitool"), rf"-P{_ARGUMENT_SEPARATOR}?"),
    (("ldap",), rf"-w{_ARGUMENT_SEPARATOR}"),
)
_MESSAGE_RULES: Final[tuple[RedactionRule, ...]] = (
    # How requests, urllib3, httpx and aiohttp quote a request. Other URLs may be intended for the model.
    (
        ["url"],
        rf"""(\b(?:(?:for|with) url:? '?|url=(?:URL\()?')(?:https?://[^\s/?#"']++|(?=/)))({URL_CHARACTERS})""",
        mask_url,
    ),
    (
        ["pass", "pwd", "secret", "token", "key"],
        r"((?<![\w-])--?[a-z-]{0,32}(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:api|access|secret)-?key)"
        rf"{_ARGUMENT_SEPARATOR}){_NOT_AN_ARGUMENT}{_ARGUMENT}",
        rf"\1{MASK}",
    ),
    (
        ["-u", "--proxy-user", "--auth"],
        rf"""((?<![\w-])(?:(?:--(?:proxy-)?user|--auth){_ARGUMENT_SEPARATOR}|-[uU]{_ARGUMENT_SEPARATOR}?)"""
        r"""["']?[^\s:"']{0,128}+:)(?!//)[^\s"']++""",
        rf"\1{MASK}",
    ),
    *(
        (
            programs,
            rf"(?:(?<![A-Za-z])|(?<=un))((?:{'|'.join(programs)})[^\n]{{0,200}}?(?:\s|{_QUOTE}){option})"
            rf"(?!,){_NOT_AN_ARGUMENT}{_ARGUMENT}",
            rf"\1{MASK}",
        )
        for programs, option in _PASSWORD_OPTIONS
    ),
)
TOKEN_PREFIXES: Final = (
    r"eyJ|sk-|k_live_|k_test_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|gsk_|xai-|AIza|ya29\."
    r"|A[KS]IA"
)
# Matches all text that `mask_message_credentials` changes. It has no look-around, so that polars can run it.
CREDENTIAL_PREFILTER: Final = (
    r"""(?i:private key|input_value=|@|authorization|cookie|bearer\s|basic\s|url[:= ]"""
    r"""|(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|sig(?:nature)?|auth|key|session[-_]?id)"""
    r"""(?:[\\"']|\s*[:=]))|(?:^|[^\w-])--?[A-Za-z]"""
    f"|{TOKEN_PREFIXES}"
)


def mask_credentials(text: str) -> str:
    """Mask tokens, API keys, passwords and the input that pydantic quotes in its errors."""
    return apply_rules(replace_surrogates(text), CREDENTIAL_RULES)


def mask_message_credentials(message: str) -> str:
    """Apply `mask_credentials`, and mask secrets on a command line or in the URL of a failed request."""
    return apply_rules(mask_credentials(message), _MESSAGE_RULES)
