"""The stored form of labels: a JSON object with sorted keys and non-empty text values."""

from collections.abc import Callable, Mapping

import msgspec
import polars as pl

from toolgauge_collector.schema.json_text import convert_to_text
from toolgauge_collector.schema.series import map_distinct, map_selected

_MAX_LABEL_COUNT = 64


def encode_labels(labels: Mapping[str, object]) -> str | None:
    """Return the stored form of the first 64 `labels` by name, or None if none has a value."""
    pairs = sorted((name, text) for name, value in labels.items() if (text := convert_to_text(value)))
    return msgspec.json.encode(dict(pairs[:_MAX_LABEL_COUNT])).decode() if pairs else None


def encode_label_columns(columns: Mapping[str, pl.Series]) -> pl.Series:
    """Return each row's labels in stored form, from `columns`, which has a text series per label name."""
    json_objects = pl.DataFrame(columns).to_struct().struct.json_encode()
    return map_distinct(json_objects, lambda text: encode_labels(msgspec.json.decode(text)))


def merge_labels(*layers: pl.Expr) -> pl.Expr:
    """Return the union of the JSON objects `layers`. A later layer overrides an earlier one."""

    def merge_objects(joined_objects: str) -> str | None:
        objects = msgspec.json.decode(f"[{joined_objects}]")
        return encode_labels({name: value for labels in objects for name, value in labels.items()})

    joined = pl.concat_str(layers, separator=",", ignore_nulls=True)
    return joined.map_batches(lambda values: map_distinct(values, merge_objects), return_dtype=pl.String)


def map_labels(
    labels: pl.Series,
    is_selected: pl.Series,
    convert_name: Callable[[str], str],
    convert_value: Callable[[str], str],
) -> pl.Series:
    """Return `labels` with each name and value converted in the rows where `is_selected` is true."""

    def convert_object(text: str) -> str | None:
        pairs = msgspec.json.decode(text).items()
        return encode_labels({convert_name(name): convert_value(value) for name, value in pairs})

    return map_selected(labels, is_selected, convert_object)
