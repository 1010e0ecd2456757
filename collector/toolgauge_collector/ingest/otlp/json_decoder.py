"""Conversion of OTLP's JSON encoding to protobuf, so that one decoder handles both.

Protobuf's own JSON parser is unsuitable: OTLP encodes ids in hexadecimal, which it would read as base64.
"""

from collections.abc import Callable
from functools import cache
from math import isfinite
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1 import trace_pb2

from toolgauge.event import LABEL_PREFIX
from toolgauge_collector.ingest.otlp.descriptors import MALFORMED_SPAN_KIND, AttributeMessage, RequestMessage
from toolgauge_collector.ingest.otlp.span_conversion import REQUIRED_ATTRIBUTES
from toolgauge_collector.schema.json_text import convert_to_text, replace_lone_surrogates

_AttributeEncoder = Callable[[str, bytes], bytes]
_JsonInteger = int | float | str | None  # Protobuf's JSON mapping allows 3, 3.0 and "3".


class _JsonMessage(msgspec.Struct, rename="camel", gc=False):
    pass


class _AnyValue(_JsonMessage):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: _JsonInteger = None
    double_value: float | str | None = None
    array_value: "_ArrayValue | None" = None
    kvlist_value: "_KeyValueList | None" = None
    bytes_value: str | None = None


class _ArrayValue(_JsonMessage):
    values: list[_AnyValue] | None = None


class _KeyValue(_JsonMessage):
    key: str = ""
    value: _AnyValue | None = None


class _KeyValueList(_JsonMessage):
    values: list[_KeyValue] | None = None


class _RawAttribute(_JsonMessage):
    key: str = ""
    value: msgspec.Raw = msgspec.Raw(b"{}")  # parsed only if `key` is required


class _AttributeOwner(_JsonMessage):
    """A resource, a scope, a span or an event."""

    name: str | None = None
    attributes: list[_RawAttribute] | None = None


class _SpanStatus(_JsonMessage):
    code: _JsonInteger = None
    message: str | None = None


class _JsonSpan(_AttributeOwner):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    kind: _JsonInteger = None
    start_time_unix_nano: _JsonInteger = None
    end_time_unix_nano: _JsonInteger = None
    events: list[_AttributeOwner] | None = None
    status: _SpanStatus | None = None


class _ScopeSpans(_JsonMessage):
    scope: _AttributeOwner | None = None
    spans: list[msgspec.Raw] | None = None  # parsed separately, so that a malformed span rejects only itself


class _ResourceSpans(_JsonMessage):
    resource: _AttributeOwner | None = None
    scope_spans: list[_ScopeSpans] | None = None


class _JsonRequest(_JsonMessage):
    resource_spans: list[_ResourceSpans] | None = None
    snake_case_resource_spans: msgspec.Raw = msgspec.field(default=msgspec.Raw(), name="resource_spans")


_decode_span = msgspec.json.Decoder(_JsonSpan).decode
_decode_value = msgspec.json.Decoder(_AnyValue).decode
_REQUIRED_KEYS = {column_name.rsplit(":", 1)[1] for column_name in REQUIRED_ATTRIBUTES}


def convert_json_to_protobuf(body: bytes) -> bytes:
    """Convert an OTLP JSON trace request to protobuf, keeping only the attributes that ingest reads.

    Args:
        body: The uncompressed request body.

    Returns:
        A body for `decode_requests`. A malformed span becomes a placeholder, which that function rejects.

    Raises:
        DecodeError: If `body` is not an OTLP trace request.
    """
    text = replace_lone_surrogates(body.decode("utf-8-sig", "replace"))
    try:
        json_request = msgspec.json.decode(text or "{}", type=_JsonRequest)
    except msgspec.DecodeError as error:
        raise DecodeError(f"the body is not an OTLP trace request in JSON: {error}") from None
    except RecursionError:
        raise DecodeError("the body is nested too deeply") from None
    if len(json_request.snake_case_resource_spans):
        raise DecodeError(
            "OTLP JSON keys must be in lowerCamelCase: expected resourceSpans, got resource_spans"
        )

    request, encode_attribute = RequestMessage(), cache(_encode_attribute)
    for resource_spans in json_request.resource_spans or ():
        resource = request.resource_spans.add(
            resource={"attributes": _encode_attributes(resource_spans.resource, encode_attribute)}
        )
        for scope_spans in resource_spans.scope_spans or ():
            spans = resource.scope_spans.add(scope={"name": _encode_name(scope_spans.scope)}).spans
            for raw_span in scope_spans.spans or ():
                span_count = len(spans)
                try:
                    spans.add(**_convert_span(_decode_span(raw_span), encode_attribute))
                except (ValueError, OverflowError, msgspec.DecodeError):
                    del spans[span_count:]
                    spans.add(kind=MALFORMED_SPAN_KIND)
    return bytes(request.SerializeToString())


def _convert_span(span: _JsonSpan, encode_attribute: _AttributeEncoder) -> dict[str, Any]:
    status = span.status or _SpanStatus()
    return {
        "trace_id": bytes.fromhex(span.trace_id),
        "span_id": bytes.fromhex(span.span_id),
        "parent_span_id": bytes.fromhex(span.parent_span_id or ""),
        "name": _encode_name(span),
        "kind": _parse_enum(span.kind, trace_pb2.Span.SpanKind),
        "start_time_unix_nano": int(span.start_time_unix_nano or 0),
        "end_time_unix_nano": int(span.end_time_unix_nano or 0),
        "attributes": _encode_attributes(span, encode_attribute),
        "events": [
            {"name": _encode_name(event), "attributes": _encode_attributes(event, encode_attribute)}
            for event in span.events or ()
        ],
        "status": {
            "code": _parse_enum(status.code, trace_pb2.Status.StatusCode),
            "message": (status.message or "").encode(),
        },
    }


def _parse_enum(value: _JsonInteger, enum_type: Any) -> int:
    """Accept a number, which OTLP requires, or a name, which generic protobuf encoders write."""
    return int(enum_type.Value(value) if isinstance(value, str) and not value.isdigit() else value or 0)


def _encode_name(owner: _AttributeOwner | None) -> bytes:
    return (owner.name or "").encode() if owner else b""


def _encode_attributes(owner: _AttributeOwner | None, encode_attribute: _AttributeEncoder) -> list[bytes]:
    return [
        encode_attribute(attribute.key, bytes(attribute.value))
        for attribute in (owner and owner.attributes) or ()
        if attribute.key in _REQUIRED_KEYS or attribute.key.startswith(LABEL_PREFIX)
    ]


def _encode_attribute(key: str, raw_value: bytes) -> bytes:
    """Serialize an attribute with its value as text. An invalid value drops the attribute, not its span."""
    try:
        value = _decode_value(raw_value)
        text = value.string_value or convert_to_text(_convert_to_python(value)) or ""
        return bytes(
            AttributeMessage(key=key.encode(), value={"string_value": text.encode()}).SerializeToString()
        )
    except (ValueError, msgspec.DecodeError, RecursionError):
        return b""


def _convert_to_python(value: _AnyValue | None) -> object:
    if value is None:
        return None
    if value.int_value is not None:
        return int(value.int_value)
    if value.double_value is not None:
        return number if isfinite(number := float(value.double_value)) else None
    if value.array_value:
        return [_convert_to_python(item) for item in value.array_value.values or ()]
    if value.kvlist_value:
        return {pair.key: _convert_to_python(pair.value) for pair in value.kvlist_value.values or ()}
    scalars = (value.string_value, value.bool_value, value.bytes_value)
    return next((scalar for scalar in scalars if scalar is not None), None)
