"""Decoding a batch of OTLP protobuf requests to observations, with a result for each request."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from toolgauge_collector.ingest.otlp.descriptors import MALFORMED_SPAN_KIND
from toolgauge_collector.ingest.otlp.span_conversion import REQUIRED_ATTRIBUTES, convert_spans
from toolgauge_collector.ingest.otlp.span_frame import build_span_frame
from toolgauge_collector.schema.observations import (
    KIND_AGENT,
    KIND_CALL,
    KIND_DROP_COUNT,
    KIND_GRADE,
    OBSERVATION_SCHEMA,
    conform_to_schema,
)

# Callers stop adding requests to a batch at this total size.
MAX_BATCH_BYTES = 8 << 20

# These texts are also the keys of stored counters.
_NOT_PROTOBUF_MESSAGE = "the body is not an OTLP trace request in protobuf"
_INVALID_IDS_MESSAGE = "a span's trace id must be 16 bytes and its span id 8, neither all zeros"
_MALFORMED_JSON_MESSAGE = "a span has an id that is not hex, or another field of the wrong type"
_NO_TOOL_NAME_MESSAGE = "a tool span names no tool"
_COUNTER_NAMES = {KIND_CALL: "tool spans", KIND_AGENT: "agent spans", KIND_GRADE: "grades"}

_HAS_VALID_IDS = pl.all_horizontal(
    (pl.col(name).bin.size() == size) & (pl.col(name) != bytes(size))
    for name, size in (("trace_id", 16), ("span_id", 8))
)


class RequestResult(NamedTuple):
    """What to report to the sender of one request.

    Attributes:
        rejected_spans: The number of spans that were rejected.
        message: The reason for a rejection, or an empty string.
        is_malformed: Whether the whole request could not be parsed.
    """

    rejected_spans: int = 0
    message: str = ""
    is_malformed: bool = False


class DecodedBatch(NamedTuple):
    """The output of `decode_requests`.

    Attributes:
        observations: The accepted spans, with a subset of the columns of `OBSERVATION_SCHEMA`.
        results: One result for each request, in order.
        counts: Span counts by disposition (received, ignored or rejected) and reason.
    """

    observations: pl.DataFrame
    results: list[RequestResult]
    counts: Counter[tuple[str, str]]


def decode_requests(requests: Sequence[bytes]) -> DecodedBatch:
    """Decode OTLP trace requests. An invalid request or span does not affect the others.

    Args:
        requests: Uncompressed protobuf bodies. For JSON, see `convert_json_to_protobuf`.

    Returns:
        The observations, the result of each request, and the increments for the ingest counters.
    """
    try:
        spans = build_span_frame(requests, REQUIRED_ATTRIBUTES)
    except ValueError:
        return _isolate_malformed_requests(requests)

    has_valid_ids = spans.select(_HAS_VALID_IDS).to_series()
    observations = convert_spans(spans if has_valid_ids.all() else spans.filter(has_valid_ids))
    lacks_tool_name = (observations["kind"] == KIND_CALL) & observations["tool_name"].is_null()
    is_placeholder = spans["span_kind"] == MALFORMED_SPAN_KIND
    request_indices_by_reason = {
        _INVALID_IDS_MESSAGE: spans["request_index"].filter(~has_valid_ids & ~is_placeholder),
        _MALFORMED_JSON_MESSAGE: spans["request_index"].filter(~has_valid_ids & is_placeholder),
        _NO_TOOL_NAME_MESSAGE: observations["request_index"].filter(lacks_tool_name),
    }
    if lacks_tool_name.any():
        observations = observations.filter(~lacks_tool_name)

    results, counts = [RequestResult()] * len(requests), _count_accepted_spans(observations)
    for reason, request_indices in request_indices_by_reason.items():
        counts["rejected", f"spans: {reason}"] += len(request_indices)
        for index, span_count in Counter(request_indices.to_list()).items():
            results[index] = RequestResult(results[index].rejected_spans + span_count, reason)
    stored_columns = [name for name in observations.columns if name in OBSERVATION_SCHEMA]
    return DecodedBatch(observations[stored_columns], results, counts)


def _isolate_malformed_requests(requests: Sequence[bytes]) -> DecodedBatch:
    """Bisect a batch that failed to parse, so that only its malformed requests are rejected."""
    if len(requests) == 1:
        result = RequestResult(0, _NOT_PROTOBUF_MESSAGE, is_malformed=True)
        return DecodedBatch(OBSERVATION_SCHEMA.to_frame(), [result], Counter())
    middle = len(requests) // 2
    first, second = decode_requests(requests[:middle]), decode_requests(requests[middle:])
    observations = pl.concat([conform_to_schema(first.observations), conform_to_schema(second.observations)])
    return DecodedBatch(observations, first.results + second.results, first.counts + second.counts)


def _count_accepted_spans(observations: pl.DataFrame) -> Counter[tuple[str, str]]:
    counts: Counter[tuple[str, str]] = Counter()
    for kind, scope, span_count in observations.group_by("kind", "scope").len().iter_rows():
        if kind in _COUNTER_NAMES:
            counts["received", _COUNTER_NAMES[kind]] += span_count
        elif kind != KIND_DROP_COUNT:
            reason = f"spans of {scope[:100] or 'an unnamed scope'}: not a tool call or a run"
            counts["ignored", reason] += span_count
    return counts
