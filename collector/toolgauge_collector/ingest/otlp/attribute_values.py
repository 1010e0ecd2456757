"""Conversion of Arrow arrays of OTLP strings and attribute values (`AnyValue`) to text."""

import math
from collections.abc import Callable
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValueList

from toolgauge_collector.schema.json_text import convert_to_text
from toolgauge_collector.schema.series import map_distinct

NULL_TEXT = pl.Series([None], dtype=pl.String)


def decode_utf8(encoded: pa.Array) -> pa.Array:
    """Return the binary array `encoded` as strings, with U+FFFD for invalid bytes."""
    try:
        return encoded.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([item and item.decode(errors="replace") for item in encoded.to_pylist()], pa.string())


def convert_values_to_text(values: pa.StructArray) -> pl.Series:
    """Return each of `values` as text, with arrays and maps as JSON. An empty string becomes NULL."""
    texts_by_field = [decode_utf8(values.field("string_value"))]
    for name in ("int_value", "bool_value", "double_value", "array_value", "kvlist_value"):
        if (field := values.field(name)).null_count == len(values):
            continue
        if name in _FORMATTERS:
            field = map_distinct(pl.Series(field), _FORMATTERS[name]).to_arrow()
        texts_by_field.append(field.cast(pa.string()))
    texts = pl.Series(pc.coalesce(*reversed(texts_by_field)))
    return texts.zip_with(texts != "", NULL_TEXT)


def _format_double(number: float) -> str | None:
    return convert_to_text(number) if math.isfinite(number) else None


def _create_json_formatter(field_name: str, message_class: Any) -> Callable[[bytes], str | None]:
    def format_as_json(encoded: bytes) -> str | None:
        try:
            return convert_to_text(
                _convert_to_python(AnyValue(**{field_name: message_class.FromString(encoded)}))
            )
        except (DecodeError, msgspec.EncodeError):
            return None  # It exceeds protobuf's nesting limit. Drop the attribute, not its span.

    return format_as_json


_FORMATTERS: dict[str, Callable[[Any], str | None]] = {
    "double_value": _format_double,
    "array_value": _create_json_formatter("array_value", ArrayValue),
    "kvlist_value": _create_json_formatter("kvlist_value", KeyValueList),
}


def _convert_to_python(value: AnyValue) -> object:
    match value.WhichOneof("value"):
        case "array_value":
            return [_convert_to_python(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _convert_to_python(pair.value) for pair in value.kvlist_value.values}
        case field_name:
            return field_name and getattr(value, field_name)
