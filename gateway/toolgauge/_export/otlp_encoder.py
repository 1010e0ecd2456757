"""Encoding spool lines as an OTLP request. OpenTelemetry's own encoder is several times slower."""

from functools import lru_cache
from typing import Any, Final

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, SpanFlags, Status
from pydantic_core import from_json

from toolgauge.event import SCOPE

_VALUE_FIELD_BY_TYPE: Final = {
    str: "string_value",
    bool: "bool_value",
    int: "int_value",
    float: "double_value",
}
_ENCODED_COMMON_FIELDS: Final = Span(
    kind=Span.SPAN_KIND_INTERNAL, flags=SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
).SerializeToString()
# A line that can't be encoded is skipped, or it would fail its whole batch on every retry.
_DAMAGED_LINE_ERRORS: Final = (ValueError, TypeError, AttributeError, LookupError, OverflowError)


def build_export_request(header: bytes, lines: list[bytes]) -> tuple[ExportTraceServiceRequest, list[bytes]]:
    """Return the request for a segment's `header` and `lines`, and the damaged lines that it omits."""
    request = ExportTraceServiceRequest()
    resource_spans = request.resource_spans.add()
    try:
        for key, value in from_json(header).items():
            _add_attribute(resource_spans.resource, key, value)
    except _DAMAGED_LINE_ERRORS:
        return ExportTraceServiceRequest(), lines
    scope_spans = resource_spans.scope_spans.add()
    scope_spans.scope.name = SCOPE
    spans = scope_spans.spans
    damaged_lines: list[bytes] = []
    for index, line in enumerate(lines):
        try:
            _populate_span(spans.add(), line)
        except _DAMAGED_LINE_ERRORS:
            del spans[index - len(damaged_lines)]
            damaged_lines.append(line)
    return request, damaged_lines


def _populate_span(span: Span, line: bytes) -> None:
    name, trace_id, span_id, parent_id, start_ns, end_ns, error, attributes = from_json(line)
    # Protobuf parses concatenated messages as one merged message, so cached encodings can be reused.
    encoded_attributes = b"".join(map(_encode_attribute, attributes, attributes.values()))
    span.MergeFromString(_ENCODED_COMMON_FIELDS + encoded_attributes)
    span.name = name
    span.trace_id = int(trace_id, 16).to_bytes(16)
    span.span_id = int(span_id, 16).to_bytes(8)
    if parent_id:
        span.parent_span_id = int(parent_id, 16).to_bytes(8)
    span.start_time_unix_nano = start_ns
    span.end_time_unix_nano = end_ns
    if error is not None:
        span.status.code = Status.STATUS_CODE_ERROR
        span.status.message = error


@lru_cache(maxsize=1024, typed=True)
def _encode_attribute(key: str, value: object) -> bytes:
    """Return an encoded span with only this attribute. Most attributes repeat across calls."""
    span = Span()
    _add_attribute(span, key, value)
    return span.SerializeToString()


def _add_attribute(message: Any, key: str, value: object) -> None:
    attribute = message.attributes.add()
    attribute.key = key
    try:
        setattr(attribute.value, _VALUE_FIELD_BY_TYPE[type(value)], value)
    except (KeyError, ValueError):  # Such as an id of more than 64 bits.
        attribute.value.string_value = str(value)
