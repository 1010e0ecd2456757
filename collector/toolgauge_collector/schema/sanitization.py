"""Redaction and truncation of the text in observations, before they are stored."""

from collections.abc import Callable
from functools import partial

import polars as pl

from toolgauge._core.redaction.arguments import iter_argument_texts
from toolgauge._core.redaction.keys import KEY_COLUMNS, KEY_PREFILTER, digest_key, redact_key
from toolgauge._core.redaction.messages import FREE_TEXT_COLUMNS, MESSAGE_PREFILTER, redact_message
from toolgauge._core.redaction.shortening import MAX_MESSAGE_LENGTH
from toolgauge._core.truncation import MAX_TEXT_LENGTH, truncate_with_digest
from toolgauge_collector.schema.labels import map_labels
from toolgauge_collector.schema.series import map_selected

FORMAT_1_MAX_TEXT_LENGTH = 1024


def sanitize_observations(observations: pl.DataFrame) -> pl.DataFrame:
    """Return `observations` redacted and truncated. Every source passes through this function.

    An `arguments` column holds raw JSON text. Its values are masked in `error_message`, and it is dropped.
    """
    populated = {column.name: column for column in observations if column.null_count() < len(column)}
    redacted = [
        map_messages(populated[name], redact_message) for name in FREE_TEXT_COLUMNS if name in populated
    ]
    if "error_message" in populated:
        redacted.append(_redact_error_messages(populated["error_message"], populated.get("arguments")))
    for name in KEY_COLUMNS:
        if name in populated:
            redacted.append(map_selected(populated[name], _may_need_redaction(populated[name]), redact_key))
    if (labels := populated.get("labels")) is not None:
        # JSON escapes a control character as letters, so the prefilter misses a word boundary after it.
        is_selected = _may_need_redaction(labels) | labels.str.contains("\\", literal=True)
        redacted.append(map_labels(labels, is_selected, truncate_with_digest, redact_key))
    return truncate_columns(
        observations.with_columns(redacted).drop("arguments", strict=False), MAX_TEXT_LENGTH
    )


def list_stored_key_forms(key: str) -> tuple[str, ...]:
    """Return each form in which the tables may hold the raw `key`, for an exact match."""
    redacted = redact_key(key)
    # Format 1 stored keys unredacted, and `setup(redact=)` replaces a key that it changes with its digest.
    unredacted = (truncate_with_digest(key, length) for length in (MAX_TEXT_LENGTH, FORMAT_1_MAX_TEXT_LENGTH))
    return tuple(dict.fromkeys([key, redacted, digest_key(redacted), *unredacted]))


def map_messages(messages: pl.Series, redact: Callable[[str], str]) -> pl.Series:
    """Return `messages` with `redact` applied to those that it could change. Empty ones become NULL."""
    if messages.null_count() == len(messages):
        return messages
    is_empty_or_long = ~messages.str.len_bytes().is_between(1, MAX_MESSAGE_LENGTH - 1)
    is_selected = messages.str.contains(MESSAGE_PREFILTER) | is_empty_or_long
    return map_selected(messages, is_selected, lambda message: redact(message) or None)


def truncate_columns(frame: pl.DataFrame, max_length: int) -> pl.DataFrame:
    """Return `frame` with each text column, except `labels`, truncated to `max_length` characters."""
    column_lengths = frame.select(pl.col(pl.String).str.len_bytes().max()).row(0, named=True)
    truncate = partial(truncate_with_digest, max_length=max_length)
    return frame.with_columns(
        map_selected(frame[name], frame[name].str.len_bytes() > max_length, truncate)
        for name, length in column_lengths.items()
        if name != "labels" and (length or 0) > max_length
    )


def _may_need_redaction(keys: pl.Series) -> pl.Series:
    return keys.str.contains(KEY_PREFILTER) | (keys.str.len_bytes() > MAX_TEXT_LENGTH)


def _redact_error_messages(messages: pl.Series, arguments: pl.Series | None) -> pl.Series:
    """Redact each message, and mask in it the values of the same row's `arguments`."""
    if arguments is None:
        return map_messages(messages, redact_message)
    has_both = messages.is_not_null() & arguments.is_not_null()
    pairs = pl.DataFrame({"message": messages, "arguments": arguments}).filter(has_both)
    distinct_pairs = pairs.unique()
    results = [
        redact_message(message, iter_argument_texts(raw_arguments)) or None
        for message, raw_arguments in distinct_pairs.iter_rows()
    ]
    distinct_pairs = distinct_pairs.with_columns(result=pl.Series(results, dtype=pl.String))
    with_arguments = pairs.join(distinct_pairs, on=pairs.columns, how="left", maintain_order="left")["result"]
    without_arguments = map_messages(messages.set(has_both, None), redact_message)
    return without_arguments.scatter(has_both.arg_true(), with_arguments)
