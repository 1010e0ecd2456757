"""A frozen copy of how storage format 1 derived a file's rows. A row's key is the hash of this form.

The form is hashed and never stored. If it changed, every previously imported row would count as new.
It therefore shares no digest or status rule with the rest of the code, where those rules may change.
"""

import json
import re
from functools import partial
from hashlib import sha256
from typing import Any, Final

import msgspec
import polars as pl

from toolgauge._core.redaction.credentials import mask_credentials
from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._core.truncation import truncate_with_digest
from toolgauge_collector.schema.labels import map_labels
from toolgauge_collector.schema.sanitization import FORMAT_1_MAX_TEXT_LENGTH, map_messages, truncate_columns
from toolgauge_collector.schema.series import map_distinct

# A column named with this prefix holds the format 1 value of another. No file's header contains a NUL.
COLUMN_PREFIX: Final = "\0v1."
_TRANSCRIPT_COLUMNS: Final = tuple(
    COLUMN_PREFIX + name
    for name in ("result_status", "error_code", "error_message", "input_digest", "output_digest")
)

_ERROR_TEXT_PATTERN: Final = re.compile(
    r"\s*(\w{0,40}(Error|Exception)|ERROR|error)( (executing|running|calling|invoking) |: )"
    r"|An error occurred while running the tool"
)
_STATUS_PATTERNS: Final = {
    "error": r"(?i)(?:^|\.)(?:invalid|missing|unsupported)[^.]*$",
    "timeout": (
        r"(?i)(?:time[-_ ]?d?[-_ ]?out|deadline)(?:[-_ ]?(?:error|exception|expired|exceeded|reached)){0,2}$"
        r"|^(?:(?:http_)?(?:408|504)|-32001)$"
    ),
    "rate_limited": (
        r"Rate_?[Ll]imit|TooManyRequests|Throttl"
        r"|(?i:(?:^|[^a-z])(?:rate[-_ ]?limit|too[-_ ]?many[-_ ]?requests|throttl)"
        r"|(?:^|\.)resource_?exhausted$|^(?:http_)?429$)"
    ),
}
_HTTP_STATUSES: Final = {408: "timeout", 429: "rate_limited", 504: "timeout"}
_NO_ERROR_VALUES: Final = {"", "none", "null", "ok", "false", "0", "no error", "success"}
_ENVELOPE_KEYS: Final = frozenset({"isError", "is_error", "success", "ok", "error", "status"})

_decode_json = msgspec.json.Decoder().decode
_encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode
_search_whole_float = re.compile(r"\.0[,\]}]|\.0$|e\+\d").search
_encode_json_fast = msgspec.json.Encoder(order="sorted").encode
# The floats that msgspec writes differently from `digest_json`: whole, below 0.0001, or with an exponent.
_search_divergent_float = re.compile(rb"\.0(?:[,\]}]|$|000)|e[-+]?\d++(?:[,\]}]|$)").search
_shorten_message = partial(shorten_message, redact=mask_credentials)
_truncate_text = partial(truncate_with_digest, max_length=FORMAT_1_MAX_TEXT_LENGTH)

_FailureFields = tuple[str, str | None, str]  # status, error code, message


def convert_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the format 1 form of `rows`, which are observations with raw text."""
    overrides = {
        name.removeprefix(COLUMN_PREFIX): name for name in rows.columns if name.startswith(COLUMN_PREFIX)
    }
    # A transcript's call has all of its overrides, NULL included. A tabular row has only `input_digest`.
    is_transcript = pl.col(overrides.get("result_status", [])).is_not_null()
    rows = rows.with_columns(
        pl.when(pl.any_horizontal(pl.col(override).is_not_null(), is_transcript))
        .then(override)
        .otherwise(name if name in rows.columns else None)
        .alias(name)
        for name, override in overrides.items()
    ).drop(*overrides.values(), "arguments", strict=False)
    if "error_message" in rows.columns:
        rows = rows.with_columns(map_messages(rows["error_message"], _shorten_message))
    if "labels" in rows.columns:
        is_long = rows["labels"].str.len_bytes() > FORMAT_1_MAX_TEXT_LENGTH
        rows = rows.with_columns(map_labels(rows["labels"], is_long, _truncate_text, _truncate_text))
    return truncate_columns(rows, FORMAT_1_MAX_TEXT_LENGTH)


def digest_arguments(arguments: pl.Series) -> pl.Series:
    """Return the format 1 `input_digest` for each JSON text in `arguments`."""
    return map_distinct(arguments, lambda text: _digest_parsed_json(_parse_json_or_text(text), text))


def derive_call_columns(arguments: str | None, result: str, is_error: bool | None) -> dict[str, str | None]:
    """Return the format 1 columns of a transcript's call, from the text of its arguments and its result."""
    value = _parse_json_or_text(result)
    block = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(block, dict) and (block is not value or block.get("type") == "text"):
        if isinstance(block.get("text"), str) and block.keys() <= {"type", "text"}:
            result, value = block["text"], _parse_json_or_text(block["text"])
        elif block.keys() == {"json"}:
            value = block["json"]
    failure = _classify_result(value) or (("error", None, result) if is_error else ("success", None, None))
    input_digest = (
        None if arguments is None else _digest_parsed_json(_parse_json_or_text(arguments), arguments)
    )
    return dict(
        zip(_TRANSCRIPT_COLUMNS, (*failure, input_digest, _digest_parsed_json(value, result)), strict=True)
    )


def _digest_parsed_json(value: object, text: str) -> str | None:
    """Return `digest_json` of the parsed `value`, or of its source `text` if it is nested too deeply."""
    try:
        encoded = _encode_json_fast(value)  # Several times as fast as `_encode_json`.
        if not _search_divergent_float(encoded):
            return sha256(encoded).hexdigest()[:16]
    except RecursionError:
        pass
    return digest_json(value) or digest_json(text)


def digest_json(value: object) -> str | None:
    """Return the digest of JSON data: compact, with sorted keys and 5 for 5.0. None if too deeply nested."""
    try:
        text = _encode_json(value)
        if _search_whole_float(text):
            text = _encode_json(json.loads(text, parse_float=_parse_number))
    except (RecursionError, ValueError):
        return None
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]


def _parse_number(text: str) -> int | float:
    return int(number) if (number := float(text)).is_integer() else number


def _parse_json_or_text(text: str) -> Any:
    try:
        return _decode_json(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def _classify_result(value: Any) -> _FailureFields | None:
    if isinstance(value, str):
        if _ERROR_TEXT_PATTERN.match(value):
            return "error", None, value
        try:
            value = json.loads(value) if value[:1] == "{" and len(value) <= 16_384 else None
        except (RecursionError, ValueError):
            return None
    return _classify_envelope(value) if isinstance(value, dict) else None


def _classify_envelope(result: dict[str, Any]) -> _FailureFields | None:
    if _ENVELOPE_KEYS.isdisjoint(result):
        return None
    if result.get("isError") is True or result.get("is_error") is True:
        content = result.get("content")
        blocks = content if isinstance(content, list) else [content]
        texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
        return (
            "error",
            "tool_error",
            _shorten_message(next((text for text in texts if isinstance(text, str)), "")),
        )
    succeeded, error = result.get("success", result.get("ok")), result.get("error")
    if succeeded is True or result.get("resultType") == "input_required":
        return None
    has_error = (
        error.strip().lower() not in _NO_ERROR_VALUES
        if isinstance(error, str)
        else error is True or (isinstance(error, dict) and any(error.values()))
    )
    if not (has_error or succeeded is False or result.get("status") in ("error", "ERROR")):
        return None

    details = result | error if isinstance(error, dict) else result
    messages = (error, details.get("message"), details.get("error_message"), details.get("detail"))
    message = _shorten_message(next((text for text in messages if isinstance(text, str) and text), ""))
    codes = [details.get(name) for name in ("error_code", "errorCode", "code", "status_code", "status")]
    if http_status := next((code for code in codes if isinstance(code, int) and 400 <= code <= 599), None):
        return _HTTP_STATUSES.get(http_status, "error"), f"http_{http_status}", message
    code_candidates = (*codes[:3], error.get("type") if isinstance(error, dict) else error)
    code = next(
        (name for name in code_candidates if isinstance(name, str) and _is_error_code(name)), "tool_error"
    )
    statuses = (status for status, pattern in _STATUS_PATTERNS.items() if re.search(pattern, code))
    return next(statuses, "error"), code, message


def _is_error_code(text: str) -> bool:
    return re.fullmatch(r"[A-Za-z][\w.-]{0,47}", text) is not None and _shorten_message(text) == text
