"""Corrupted input is either read or rejected with a message. It never crashes a reader or the resolver."""

import io
import json
import os
import random
from contextlib import suppress

import polars as pl
from google.protobuf.message import DecodeError

from tests.support.chat_transcripts import ANTHROPIC_MESSAGES, OPENAI_MESSAGES
from tests.support.file_imports import SAMPLE_FILES
from tests.support.otlp_spans import (
    build_grade_span,
    build_json_request,
    build_json_span,
    build_request,
    build_sdk_run_span,
    build_sdk_tool_span,
    load_captures,
)
from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.ingest.files import format_detection
from toolgauge_collector.ingest.files.import_state import FileImportState, ImportOptions
from toolgauge_collector.ingest.otlp.decoder import decode_requests
from toolgauge_collector.ingest.otlp.json_decoder import convert_json_to_protobuf
from toolgauge_collector.resolver.observation_deduplication import deduplicate_observations
from toolgauge_collector.resolver.pipeline import resolve_observations
from toolgauge_collector.schema.observations import conform_to_schema

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", 60))
INSERTIONS = [
    b'"',
    b",",
    b"\n",
    b"\0",
    b"\xff",
    b"null",
    b"1e999",
    b"-1",
    b"[]",
    b"{}",
    b"\\ud800",
    b"9" * 30,
    b"true",
]


def corrupt_bytes(original, rng, *, keep_length=False):
    content = bytearray(original)
    for _ in range(rng.randint(1, 3)):
        offset = rng.randrange(len(content))
        if keep_length:
            content[offset] = rng.choice([0, 255, rng.randrange(256)])
        else:
            content[offset : offset + rng.choice([0, 1, 5])] = rng.choice(
                [*INSERTIONS, b"", content[:offset][-20:]]
            )
    return bytes(content)


def assert_resolves(observations):
    rows = conform_to_schema(observations).with_columns(
        id=pl.int_range(pl.len()), received_at=pl.datetime(2027, 1, 1, time_zone="UTC")
    )
    resolved = resolve_observations(deduplicate_observations(rows), {})
    assert resolved.calls.height <= rows.filter(kind="call").height
    assert resolved.calls.select("tool_name", "result_status", "release").null_count().row(0) == (0, 0, 0)
    assert resolved.runs["run_key"].is_unique().all()


def test_corrupted_protobuf_does_not_affect_other_requests():
    attributes = {
        "toolgauge.label.a": "b",
        "toolgauge.retry_count": 1,
        "gen_ai.tool.call.result": {"a": [1.5]},
    }
    sdk_request = build_request(
        build_sdk_tool_span(2, "a", "r", attributes=attributes, parent=1),
        build_sdk_run_span(1, "r"),
        build_grade_span(3, "r", "failure"),
    )
    originals, rng = [sdk_request, sdk_request, load_captures()["main/fastmcp"].requests[0]], random.Random(1)
    for _ in range(ROUND_COUNT):
        bodies = [corrupt_bytes(rng.choice(originals), rng, keep_length=True) for _ in range(4)]
        decoded = decode_requests([*bodies, build_request(build_sdk_tool_span(1, "intact", trace=77))])
        assert "intact" in decoded.observations["tool_name"]
        assert_resolves(decoded.observations)


def test_corrupted_otlp_json_is_rejected_or_converted_to_valid_protobuf():
    attributes = {
        "toolgauge.retry_count": {"intValue": "1"},
        "gen_ai.tool.call.result": {"arrayValue": {"values": [{}]}},
    }
    original, rng = (
        build_json_request(build_json_span("a", kind=1, status={"code": 2}, attributes=attributes)).encode(),
        random.Random(2),
    )
    for _ in range(ROUND_COUNT):
        converted_bodies = []
        for _ in range(30):
            with suppress(DecodeError):
                converted_bodies.append(convert_json_to_protobuf(corrupt_bytes(original, rng)))
        decoded = decode_requests([*converted_bodies, convert_json_to_protobuf(original)])
        assert not any(result.is_malformed for result in decoded.results)
        assert_resolves(decoded.observations)


def test_corrupted_file_is_rejected_or_resolves():
    originals = [
        *SAMPLE_FILES.values(),
        json.dumps({"id": 1, "messages": OPENAI_MESSAGES}),
        json.dumps(ANTHROPIC_MESSAGES),
    ]
    rng, batch_count = random.Random(3), 0
    for _ in range(ROUND_COUNT * 4):
        content = corrupt_bytes(rng.choice(originals).encode(), rng)
        with suppress(ToolgaugeError):
            for batch in format_detection.read_file(
                io.BytesIO(content), FileImportState("file", ImportOptions())
            ):
                assert_resolves(batch.observations.with_columns(trace_key=pl.int_range(pl.len()), span_key=0))
                batch_count += 1
    assert batch_count > ROUND_COUNT
