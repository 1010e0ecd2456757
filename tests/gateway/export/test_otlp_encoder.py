"""Encoding of spooled events as an OTLP request, compared with OpenTelemetry's encoder."""

from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode

from tests.support.otlp_receiver import decode_attributes
from toolgauge._core.span_record import SpanRecord
from toolgauge._export.otlp_encoder import build_export_request
from toolgauge._export.segment_lines import encode_json_line, encode_span_record
from toolgauge.event import SCOPE

RESOURCE = {"service.name": "shöp"}
UINT64_VALUES = st.integers(1, 2**64 - 1)
ATTRIBUTE_VALUES = (
    st.sampled_from([1, 1.0, True, "1"]) | st.text() | st.integers(-(2**63), 2**63 - 1) | st.floats(1, 1e300)
)
ATTRIBUTES = st.dictionaries(st.sampled_from(["a", "b", "é"]), ATTRIBUTE_VALUES)
EVENTS = st.builds(
    SpanRecord,
    st.text(),
    st.integers(1, 2**128 - 1),
    UINT64_VALUES,
    st.none() | UINT64_VALUES,
    UINT64_VALUES,
    UINT64_VALUES,
    st.none() | st.text(),
    ATTRIBUTES,
)


def to_opentelemetry_span(event):
    return ReadableSpan(
        event.name,
        SpanContext(event.trace_id, event.span_id, False),
        event.parent_id and SpanContext(event.trace_id, event.parent_id, False),
        Resource(RESOURCE),
        event.attributes,
        status=Status() if event.error is None else Status(StatusCode.ERROR, event.error),
        start_time=event.start_ns,
        end_time=event.end_ns,
        instrumentation_scope=InstrumentationScope(SCOPE),
    )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(EVENTS, min_size=1, max_size=4))
def test_request_equals_that_of_the_opentelemetry_encoder(batch):
    lines = b"".join(map(encode_span_record, batch)).splitlines(keepends=True)
    request, damaged_lines = build_export_request(encode_json_line(RESOURCE), lines)
    for span in request.resource_spans[0].scope_spans[0].spans:
        span.status.SetInParent()  # OpenTelemetry encodes an empty status, which toolgauge omits.
    assert (request, damaged_lines) == (encode_spans([to_opentelemetry_span(event) for event in batch]), [])


def test_encoder_skips_damaged_lines_and_converts_out_of_range_values():
    valid_event = SpanRecord("good", 1, 2, None, 3, 4, None, {"id": 2**70, "text": "a\ud800"})
    invalid_lines = [
        b"\x00\xff\n",
        b"[1]\n",
        encode_span_record(valid_event._replace(span_id=-1)),
        encode_span_record(valid_event._replace(attributes=[1])),
    ]
    request, damaged_lines = build_export_request(
        encode_json_line(RESOURCE),
        [
            invalid_lines[0],
            encode_span_record(valid_event),
            *invalid_lines[1:],
            encode_span_record(valid_event),
        ],
    )
    spans = request.resource_spans[0].scope_spans[0].spans
    attributes = [decode_attributes(span.attributes) for span in spans]
    assert attributes == ([{"id": str(2**70), "text": "a\ufffd"}] * 2)
    assert damaged_lines == invalid_lines
