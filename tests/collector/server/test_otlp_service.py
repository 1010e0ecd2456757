"""Conformance to the OTLP specification over HTTP and gRPC, against a running collector."""

import gzip
import zlib

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_exporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_exporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.support.commands import CollectorProcess, require_external_data
from tests.support.otlp_spans import (
    build_json_request,
    build_json_span,
    build_request,
    build_sdk_tool_span,
    build_tool_span,
)
from toolgauge_collector import read_status

JSON_MEDIA_TYPE = "application/json"
TRACE_EXPORT_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with CollectorProcess(tmp_path_factory.mktemp("protocol") / "db.duckdb") as collector_process:
        yield collector_process


def query_calls(collector, name):
    return collector.sql(
        "FROM tool_calls WHERE tool_name = $name ORDER BY span_id", {"name": name}
    ).to_dicts()


def send_grpc_request(collector, body, method=TRACE_EXPORT_METHOD):
    with grpc.insecure_channel(
        collector.grpc_url.removeprefix("http://"), [("grpc.enable_http_proxy", 0)]
    ) as channel:
        return channel.unary_unary(method)(body, timeout=60)


@pytest.mark.parametrize("variant", ["http", "http-gzip", "http-deflate", "grpc", "grpc-gzip"])
def test_spans_from_the_opentelemetry_exporters_are_stored(collector, variant):
    transport, _, compression = variant.partition("-")
    if transport == "http":
        exporter = http_exporter.OTLPSpanExporter(
            f"{collector.url}/v1/traces", compression=Compression(compression or "none")
        )
    else:
        exporter = grpc_exporter.OTLPSpanExporter(
            collector.grpc_url, compression=grpc.Compression.Gzip if compression else None
        )
    provider = TracerProvider(resource=Resource({"service.name": "shop", "service.version": "2"}))
    provider.add_span_processor(BatchSpanProcessor(exporter))
    # Together the spans exceed gRPC's default limit of 4 MiB.
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": variant,
        "prompt": "x" * 20_000,
    }
    for _ in range(300):
        provider.get_tracer("app").start_span("call", attributes=attributes).end()
    provider.shutdown()
    assert [call["release"] for call in query_calls(collector, variant)] == ["2"] * 300


def test_json_accepts_hex_ids_and_integers_as_strings_or_numbers(collector):
    body = build_json_request(
        build_json_span("json", attributes={"toolgauge.retry_count": {"intValue": "25"}}, status={"code": 2}),
        build_json_span("json", span="ef" * 8, attributes={"toolgauge.retry_count": {"intValue": 3}}),
    )
    response = collector.post(body, "application/json; charset=utf-8")
    assert (response.status_code, response.headers["content-type"], response.json()) == (
        200,
        JSON_MEDIA_TYPE,
        {},
    )
    fields = ("trace_id", "span_id", "retry_count", "latency_ms", "result_status")
    assert [tuple(call[name] for name in fields) for call in query_calls(collector, "json")] == [
        ("ab" * 16, "cd" * 8, 25, 2.5, "error"),
        ("ab" * 16, "ef" * 8, 3, 2.5, "success"),
    ]


def test_chunked_body_with_several_gzip_members_is_accepted(collector):
    members = [
        gzip.compress(build_request(build_tool_span(span_id, "chunked", trace=20))) for span_id in (1, 2)
    ]
    response = collector.post(iter(members), headers={"Content-Encoding": "gzip"})
    assert (response.status_code, response.content) == (200, b"")
    assert response.headers["content-type"] == "application/x-protobuf"
    assert len(query_calls(collector, "chunked")) == 2


def test_invalid_spans_give_a_partial_success(collector):
    body = build_request(
        build_tool_span(1, "partial", trace=30),
        build_tool_span(0, "partial", trace=30),
        build_tool_span(2, "partial", trace=0),
    )
    for response_body in (collector.post(body).content, send_grpc_request(collector, body)):
        partial_success = ExportTraceServiceResponse.FromString(response_body).partial_success
        assert partial_success.rejected_spans == 2
        assert "trace id" in partial_success.error_message
    json_body = build_json_request(
        build_json_span("partial", "31" * 16), build_json_span("partial", "not hex"), {"name": 7}
    )
    assert collector.post(json_body, JSON_MEDIA_TYPE).json()["partialSuccess"]["rejectedSpans"] == "2"
    assert len(query_calls(collector, "partial")) == 2


@pytest.mark.parametrize(
    ("body", "content_type", "headers", "expected_status", "expected_message"),
    [
        (b"\xff\xff\xff", "application/x-protobuf", {}, 400, "protobuf"),
        (build_request(build_tool_span(1, "truncated"))[:-5], "application/x-protobuf", {}, 400, "protobuf"),
        (b"{", JSON_MEDIA_TYPE, {}, 400, "JSON"),
        (b"[]", JSON_MEDIA_TYPE, {}, 400, "JSON"),
        (b'{"resource_spans": []}', JSON_MEDIA_TYPE, {}, 400, "lowerCamelCase"),
        (b'{"x":' + b"[" * 200_000 + b"]" * 200_000 + b"}", JSON_MEDIA_TYPE, {}, 400, "nested"),
        (b"plain", JSON_MEDIA_TYPE, {"Content-Encoding": "gzip"}, 400, "gzip"),
        (gzip.compress(b"{}")[:-6], JSON_MEDIA_TYPE, {"Content-Encoding": "gzip"}, 400, "truncated"),
        (b"{}", JSON_MEDIA_TYPE, {"Content-Encoding": "br"}, 415, "encoding"),
        (b"{}", "text/plain", {}, 415, "content type"),
    ],
    ids=range(10),
)
def test_malformed_request_gets_a_status_in_its_own_encoding(
    collector, body, content_type, headers, expected_status, expected_message
):
    response = collector.post(body, content_type, headers=headers)
    assert response.status_code == expected_status
    assert expected_message in (
        response.json()["message"]
        if content_type == JSON_MEDIA_TYPE
        else Status.FromString(response.content).message
    )


def test_body_over_the_size_limit_is_rejected(collector):
    oversized_body = bytes((64 << 20) + 1)
    assert collector.post(oversized_body).status_code == 413
    assert collector.post(iter([oversized_body])).status_code == 413
    assert (
        collector.post(zlib.compress(oversized_body), headers={"Content-Encoding": "deflate"}).status_code
        == 413
    )
    with pytest.raises(grpc.RpcError) as error_info:
        send_grpc_request(collector, oversized_body)
    assert error_info.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_malformed_grpc_request_gets_invalid_argument(collector):
    with pytest.raises(grpc.RpcError) as error_info:
        send_grpc_request(collector, b"\xff\xff")
    assert error_info.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_empty_requests_succeed(collector):
    assert [
        collector.post(*arguments).status_code
        for arguments in [(b"",), (b"{}", JSON_MEDIA_TYPE), (b"", JSON_MEDIA_TYPE)]
    ] == [200] * 3


def test_invalid_unicode_is_replaced_and_nul_is_kept(collector):
    invalid_utf8_request = build_request(
        build_tool_span(1, "bytes", {"gen_ai.tool.call.id": "<XX>"}, trace=40)
    ).replace(b"<XX>", b"<\xed\xa0>")
    assert collector.post(invalid_utf8_request).status_code == 200
    assert query_calls(collector, "bytes")[0]["tool_call_id"] == "<\ufffd\ufffd>"
    lone_surrogate_span = build_json_span(
        "escapes", "41" * 16, attributes={"gen_ai.tool.call.id": {"stringValue": "a\0b\ud800😀"}}
    )
    assert collector.post(build_json_request(lone_surrogate_span), JSON_MEDIA_TYPE).status_code == 200
    assert query_calls(collector, "escapes")[0]["tool_call_id"] == "a\0b\ufffd😀"


def test_calls_with_very_long_or_deeply_nested_attributes_are_stored(collector):
    long_text = "k" * 3_000_000
    spans = [
        build_sdk_tool_span(
            span_id,
            "long",
            attributes={"toolgauge.business_key": long_text + str(span_id)},
            trace=50,
            status="error",
            error=long_text,
        )
        for span_id in (1, 2)
    ]
    spans.append(
        build_tool_span(3, "long", {"gen_ai.tool.call.arguments": "[" * 100_000 + "]" * 100_000}, trace=50)
    )
    assert collector.post(build_request(*spans)).status_code == 200
    first, second, third = query_calls(collector, "long")
    assert first["business_key"] != second["business_key"]
    assert len(first["business_key"]) <= 1024 and len(first["error_message"]) <= 300
    assert len(third["input_digest"]) == 16


def test_logs_and_metrics_are_acknowledged_and_counted(collector):
    assert collector.post(b"{}", JSON_MEDIA_TYPE, "/v1/logs").json() == {}
    assert collector.post(b"", path="/v1/metrics").status_code == 200
    assert (
        send_grpc_request(collector, b"", "/opentelemetry.proto.collector.logs.v1.LogsService/Export") == b""
    )
    assert collector.post(b"", path="/v1/traces/v1/traces").status_code == 404
    counters = read_status(collector.connection).counters
    counts = {
        (disposition, description.split(":")[0]): count
        for disposition, description, count, _ in counters.iter_rows()
    }
    assert counts["ignored", "requests with logs"] >= 2
    assert counts["ignored", "requests with metrics"] >= 1
    assert "requests: the path is not /v1/traces" in counters["what"]


def test_specification_examples_are_accepted_and_add_no_call(collector):
    examples_directory = require_external_data("otlp-examples")
    initial_status = read_status(collector.connection)
    for name, signal in (("trace", "traces"), ("logs", "logs"), ("metrics", "metrics")):
        response = collector.post(
            (examples_directory / f"{name}.json").read_bytes(), JSON_MEDIA_TYPE, f"/v1/{signal}"
        )
        assert (response.status_code, response.json()) == (200, {})
    final_status = read_status(collector.connection)
    assert (final_status.calls, final_status.runs) == (initial_status.calls, initial_status.runs)
