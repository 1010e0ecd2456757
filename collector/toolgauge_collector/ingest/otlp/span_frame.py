"""Decoding protobuf requests to a frame with one row per span and one text column per required attribute.

The work is vectorized in Arrow and numpy, and each distinct attribute is decoded only once.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
import ptars
import pyarrow as pa
from numpy.typing import NDArray

from toolgauge.event import LABEL_PREFIX
from toolgauge_collector.ingest.otlp.attribute_values import NULL_TEXT, convert_values_to_text, decode_utf8
from toolgauge_collector.ingest.otlp.descriptors import AttributeMessage, RequestMessage
from toolgauge_collector.schema.labels import encode_labels
from toolgauge_collector.schema.series import map_distinct

_handler_pool = ptars.HandlerPool([RequestMessage.DESCRIPTOR.file])
_request_handler = _handler_pool.get_for_message(RequestMessage.DESCRIPTOR)
_attribute_handler = _handler_pool.get_for_message(AttributeMessage.DESCRIPTOR)
_Indices = NDArray[np.integer[Any]]


class _AttributeTable(NamedTuple):
    """The attributes of many owners (spans, resources or events), flattened and dictionary-encoded.

    The three index arrays have one element per attribute occurrence.
    """

    keys: list[str]
    values: pa.StructArray  # one per distinct key-value pair
    key_indices: _Indices
    value_indices: _Indices
    owner_indices: _Indices
    owner_count: int

    @classmethod
    def from_owners(cls, owners: pa.StructArray) -> "_AttributeTable":
        encoded, owner_indices = _flatten_lists(owners.field("attributes"))
        distinct_encoded, value_indices = _dictionary_encode(encoded)
        pairs = _attribute_handler.array_to_record_batch(distinct_encoded)
        keys, key_index_by_pair = _dictionary_encode(pairs["key"])
        key_indices = key_index_by_pair[value_indices]
        return cls(
            _decode_names(keys), pairs["value"], key_indices, value_indices, owner_indices, len(owners)
        )

    def pivot_columns(self, prefix: str, required_columns: frozenset[str]) -> list[pl.Series]:
        """Return a text column `PREFIX:KEY`, with a row per owner, for each key that is required."""
        names_by_key_index = {
            index: name
            for index, key in enumerate(self.keys)
            if (name := f"{prefix}:{key}") in required_columns
        }
        if not names_by_key_index:
            return []
        column_count, row_count = len(names_by_key_index), self.owner_count
        column_index_by_key = np.full(len(self.keys), -1, np.int32)
        column_index_by_key[list(names_by_key_index)] = np.arange(column_count)
        column_indices = column_index_by_key[self.key_indices]
        occurrences = np.flatnonzero(column_indices >= 0)
        texts, text_indices = self.decode_texts(occurrences)
        # Each cell is an index into `texts`. The default refers to the NULL that is appended to it.
        cells = np.full((column_count, row_count), len(texts), np.uint32)
        cells[column_indices[occurrences], self.owner_indices[occurrences]] = text_indices
        cell_texts = texts.append(NULL_TEXT).rechunk()[cells.ravel()]
        return [
            cell_texts.slice(index * row_count, row_count).alias(name)
            for index, name in enumerate(names_by_key_index.values())
        ]

    def decode_texts(self, occurrences: _Indices) -> tuple[pl.Series, _Indices]:
        """Return the distinct values of `occurrences` as text, and each occurrence's index into them."""
        value_indices = self.value_indices[occurrences]
        is_used = np.zeros(len(self.values), np.bool_)
        is_used[value_indices] = True
        values = (
            self.values if is_used.all() else self.values.take(_convert_to_arrow(np.flatnonzero(is_used)))
        )
        return convert_values_to_text(values), (is_used.cumsum(dtype=np.uint32) - 1)[value_indices]


def build_span_frame(requests: Sequence[bytes], required_columns: frozenset[str]) -> pl.DataFrame:
    """Decode the spans of `requests`.

    Args:
        requests: OTLP trace requests in protobuf.
        required_columns: The attribute columns to decode (see `span_columns`).

    Returns:
        One row per span. An attribute column, or `labels`, is present only if some span has it.

    Raises:
        ValueError: If any request is not valid protobuf.
    """
    resources, request_indices = _flatten_lists(
        _request_handler.list_to_record_batch(list(requests))["resource_spans"]
    )
    scopes, resource_index_by_scope = _flatten_lists(resources.field("scope_spans"))
    spans, scope_indices = _flatten_lists(scopes.field("spans"))
    resource_indices = resource_index_by_scope[scope_indices]
    status = spans.field("status")
    span_attributes = _AttributeTable.from_owners(spans)
    resource_attributes = _AttributeTable.from_owners(resources.field("resource"))

    return pl.DataFrame(
        [
            pl.Series("request_index", request_indices[resource_indices]),
            pl.Series("scope", decode_utf8(scopes.field("scope").field("name")))[scope_indices],
            pl.Series("name", decode_utf8(spans.field("name"))),
            pl.Series("status_message", decode_utf8(status.field("message"))),
            pl.Series("status_code", status.field("code")),
            pl.Series("span_kind", spans.field("kind")),
            pl.Series("start_ns", spans.field("start_time_unix_nano")),
            pl.Series("end_ns", spans.field("end_time_unix_nano")),
            *(pl.Series(name, spans.field(name)) for name in ("trace_id", "span_id", "parent_span_id")),
            *span_attributes.pivot_columns("span", required_columns),
            *_build_label_columns(span_attributes),
            *(
                column[resource_indices]
                for column in resource_attributes.pivot_columns("resource", required_columns)
            ),
            *_collect_event_attributes(spans).pivot_columns("event", required_columns),
        ]
    )


def _flatten_lists(lists: pa.ListArray) -> tuple[pa.StructArray, _Indices]:
    """Return the items of all `lists`, and the index of each item's list."""
    lengths = np.diff(np.from_dlpack(lists.offsets))
    return lists.flatten(), np.repeat(np.arange(len(lists), dtype=np.uint32), lengths)


def _dictionary_encode(items: pa.Array) -> tuple[pa.Array, _Indices]:
    """Return the distinct `items`, and each item's index into them."""
    encoded = items.dictionary_encode()
    return encoded.dictionary, cast(_Indices, np.from_dlpack(encoded.indices))


def _decode_names(encoded: pa.Array) -> list[str]:
    return [name.decode(errors="replace") for name in encoded.to_pylist()]


def _convert_to_arrow(indices: _Indices) -> pa.Array:
    # `pa.array` imports pandas, which would add about 0.3 seconds to the first request.
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(indices.dtype), len(indices), [None, pa.py_buffer(indices)]
    )


def _collect_event_attributes(spans: pa.StructArray) -> _AttributeTable:
    """Return the attributes of span events, with the span as owner and `EVENT_NAME:KEY` as key."""
    events, span_indices = _flatten_lists(spans.field("events"))
    attributes = _AttributeTable.from_owners(events)
    encoded_names, name_indices = _dictionary_encode(events.field("name"))
    event_names, key_count = _decode_names(encoded_names), len(attributes.keys)
    pair_ids = name_indices.astype(np.int64)[attributes.owner_indices] * key_count + attributes.key_indices
    distinct_pair_ids, key_indices = np.unique(pair_ids, return_inverse=True)
    return attributes._replace(
        keys=[
            f"{event_names[pair_id // key_count]}:{attributes.keys[pair_id % key_count]}"
            for pair_id in distinct_pair_ids
        ],
        key_indices=key_indices,
        owner_indices=span_indices[attributes.owner_indices],
        owner_count=len(spans),
    )


def _build_label_columns(attributes: _AttributeTable) -> list[pl.Series]:
    """Return the JSON column `labels`, or nothing if there are no labels.

    A column per label name is not an option, since a sender may use any number of names.
    """
    is_label = np.array([key.startswith(LABEL_PREFIX) for key in attributes.keys], np.bool_)
    if not is_label.any():
        return []
    occurrences = np.flatnonzero(is_label[attributes.key_indices])
    texts, text_indices = attributes.decode_texts(occurrences)
    key_index_by_text = np.empty(len(texts), np.uint32)
    key_index_by_text[text_indices] = attributes.key_indices[occurrences]
    names = (attributes.keys[index].removeprefix(LABEL_PREFIX) for index in key_index_by_text.tolist())
    pairs = list(zip(names, texts.to_list(), strict=True))

    def encode_label_set(packed_indices: bytes) -> str | None:
        return encode_labels(dict(pairs[index] for index in memoryview(packed_indices).cast("I")))

    # A span's indices into `pairs` form one binary value, so that each distinct label set is encoded once.
    label_counts = np.bincount(
        attributes.owner_indices[occurrences] + 1, minlength=attributes.owner_count + 1
    )
    offsets = label_counts.cumsum() * text_indices.itemsize
    label_sets = pa.Array.from_buffers(
        pa.large_binary(), attributes.owner_count, [None, pa.py_buffer(offsets), pa.py_buffer(text_indices)]
    )
    return [map_distinct(pl.Series("labels", label_sets), encode_label_set)]
