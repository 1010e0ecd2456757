"""A span decodes to the same observation in either encoding and in any batch."""

import json

import polars as pl
import pytest

from tests.support.otlp_spans import (
    build_json_request,
    build_json_span,
    build_request,
    build_sdk_tool_span,
    convert_to_protobuf,
    load_captures,
)
from toolgauge_collector.ingest.otlp.decoder import decode_requests
from toolgauge_collector.ingest.otlp.json_decoder import convert_json_to_protobuf
from toolgauge_collector.schema.observations import conform_to_schema


def decode_observations(*bodies):
    return conform_to_schema(decode_requests(bodies).observations)


def convert_json_spans(*spans):
    return convert_json_to_protobuf(build_json_request(*spans).encode())


def test_batch_decodes_to_the_same_rows_as_its_requests_separately():
    bodies = [body for capture in load_captures().values() for body in capture.requests]
    bodies = [convert_to_protobuf(body) for body in bodies]
    assert decode_observations(*bodies).equals(pl.concat(map(decode_observations, bodies)))


def test_every_span_keeps_its_labels_when_there_are_many_label_names():
    label_sets = [{f"order-{index}": "open"} for index in range(300)] + [
        {},
        {"tenant": "eu", "tier": "2"},
        {},
    ]
    spans = [
        build_sdk_tool_span(
            1, "a", attributes={f"toolgauge.label.{name}": value for name, value in labels.items()}
        )
        for labels in label_sets
    ]
    actual = decode_observations(build_request(*spans[:300]), build_request(*spans[300:]))["labels"]
    assert [text and json.loads(text) for text in actual] == [labels or None for labels in label_sets]


@pytest.mark.parametrize(
    ("number", "expected"),
    [(3.0, "3"), (1.5, "1.5"), (12345678901234.0, "12345678901234"), ("NaN", None), ("Infinity", None)],
)
def test_double_has_the_same_text_in_protobuf_and_json(number, expected):
    key = "toolgauge.business_key"
    protobuf_body = build_request(build_sdk_tool_span(1, "a", attributes={key: float(number)}))
    json_body = convert_json_spans(build_json_span("a", attributes={key: {"doubleValue": number}}))
    assert decode_observations(protobuf_body, json_body)["business_key"].to_list() == [expected, expected]


def test_malformed_json_span_is_rejected_with_its_own_reason():
    wrong_time, wrong_id = decode_requests(
        [
            convert_json_spans(build_json_span("a", startTimeUnixNano="yesterday")),
            convert_json_spans(build_json_span("a", span="ab")),
        ]
    ).results
    assert "wrong type" in wrong_time.message
    assert "span id 8" in wrong_id.message
