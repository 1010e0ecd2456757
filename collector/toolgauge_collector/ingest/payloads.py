"""Digests and error classification of raw tool arguments and results, which are never stored.

The rules are the SDK's, so that a call has the same status and digests whichever source reports it.
"""

from typing import NamedTuple

import msgspec
import polars as pl

from toolgauge._core.classification.results import classify_value
from toolgauge._core.digests.call_digests import compute_content_digest, compute_output_digest
from toolgauge._core.digests.secret_values import compute_keyed_digest
from toolgauge._core.result_unwrapping import unwrap_result

_decode_json = msgspec.json.Decoder().decode


class ResultClassification(NamedTuple):
    """The columns that are derived from a call's result."""

    status: str
    error_code: str | None = None
    error_message: str | None = None
    output_digest: str | None = None


def digest_arguments(text: str | None, run_id: str | None) -> tuple[str | None, bool]:
    """Return the input digest of the arguments `text` in the run `run_id`, and whether they hold a secret."""
    if text is None:
        return None, False
    digest, has_secret = _digest_content(text)
    return compute_keyed_digest(digest, run_id) if has_secret else digest, has_secret


def digest_argument_column(arguments: pl.Series, run_ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return both results of `digest_arguments` for each row, parsing each distinct text once."""
    encoded = arguments.cast(pl.String).to_arrow().dictionary_encode()
    results = [_digest_content(text) for text in encoded.dictionary.to_pylist()]
    if not results:
        return pl.Series(dtype=pl.String).clear(len(arguments)), arguments.is_not_null()
    indices = pl.Series(encoded.indices.cast("uint32"))
    digests = pl.Series([digest for digest, _ in results], dtype=pl.String)[indices]
    has_secret = pl.Series([has_secret for _, has_secret in results])[indices].fill_null(False)
    if len(secret_rows := has_secret.arg_true()):
        keyed_digests = map(compute_keyed_digest, digests[secret_rows], run_ids[secret_rows])
        digests = digests.scatter(secret_rows, pl.Series(list(keyed_digests), dtype=pl.String))
    return digests, has_secret


def classify_result(text: str, is_error: bool = False) -> ResultClassification:
    """Classify and digest the result `text`. `is_error` is whether its source marks it as an error."""
    value = unwrap_result(_parse_json_or_text(text))
    if (failure := classify_value(value)) is not None:
        return ResultClassification(failure.status, failure.code, failure.message or None)
    if is_error:
        return ResultClassification("error", "tool_error", value if isinstance(value, str) else text)
    return ResultClassification("success", output_digest=compute_output_digest(value, has_secret=False))


def _parse_json_or_text(text: str) -> object:
    try:
        return _decode_json(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def _digest_content(text: str) -> tuple[str | None, bool]:
    """Return the unkeyed digest of `text`, and whether it holds a secret. JSON is digested by value."""
    value = _parse_json_or_text(text)
    digest, has_secret, _ = compute_content_digest(unwrap_result(value) if isinstance(value, str) else value)
    return (digest, has_secret) if digest else compute_content_digest(text)[:2]
