"""`setup` and `flush`: what they export, repeated calls, and coexistence with OpenTelemetry."""

import threading

import pytest

import toolgauge
from tests.support.observed_tools import tool
from tests.support.otlp_receiver import OtlpReceiver, decode_attributes


def test_call_is_exported_as_an_otlp_span(receiver, spans):
    toolgauge.setup(service="shop", release="1.4.0", endpoint=receiver.url, environment="prod", token="t0")
    with pytest.raises(ZeroDivisionError), toolgauge.run("a\ud800\0", labels={"emoji": "🙂"}):
        toolgauge.observe(lambda: 1 / 0)()
    assert toolgauge.flush()
    (call,), (run,) = receiver.calls, receiver.find_spans("invoke_agent a\ufffd\0")
    expected_resource = {
        "service.name": "shop",
        "service.version": "1.4.0",
        "deployment.environment.name": "prod",
    }
    assert call.resource.items() >= expected_resource.items()
    assert call.scope == "toolgauge"
    assert call.proto.status.code == 2
    assert call.proto.status.message == "division by zero"
    assert decode_attributes(call.proto.attributes) == spans[0].attributes
    assert (call.proto.parent_span_id, run.proto.parent_span_id) == (run.proto.span_id, b"")
    assert (receiver.headers["authorization"], receiver.paths) == ("Bearer t0", {"/v1/traces"})


def test_repeated_setup_starts_no_thread_and_loses_no_event(receiver):
    toolgauge.setup("shop", "1", receiver.url)
    initial_threads = set(threading.enumerate())
    toolgauge.setup("shop", "1", receiver.url + "/v1/traces")
    toolgauge.setup()
    assert set(threading.enumerate()) <= initial_threads
    tool()
    toolgauge.setup("shop", "2", receiver.url)
    tool()
    toolgauge.setup("other", "3", receiver.url)
    tool()
    assert toolgauge.flush()
    assert sorted(call.resource["service.version"] for call in receiver.calls) == ["1", "2", "3"]
    assert receiver.received_count == 3


def test_flush_ignores_an_unreachable_endpoint_that_was_replaced(receiver):
    unreachable_receiver = OtlpReceiver()
    toolgauge.setup("shop", "1", unreachable_receiver.url)
    tool()
    toolgauge.setup("shop", "1", receiver.url)
    tool()
    assert toolgauge.flush()
    assert len(receiver.calls) == 1
    unreachable_receiver.stop()


def test_disabled_sdk_exports_nothing_and_flush_returns_false(receiver, monkeypatch, tmp_path):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    toolgauge.setup("shop", "1", receiver.url)
    assert toolgauge.flush()
    assert tool(1) == 1
    assert not toolgauge.flush()
    assert not (tmp_path / "spool").exists()


def test_global_provider_set_after_setup_keeps_its_sampler_and_exporter(receiver, run_script):
    code = f"""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export, sampling
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        toolgauge.setup("shop", "1", {receiver.url!r})
        tool()
        provider, exporter = TracerProvider(sampling.TraceIdRatioBased(0.5)), InMemorySpanExporter()
        provider.add_span_processor(export.SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        for index in range(200):
            tool(index)
        print(*(f"{{span.context.span_id:016x}}" for span in exporter.get_finished_spans()))
    """
    sampled_span_ids = set(run_script(code).stdout.split())
    assert 40 < len(sampled_span_ids) < 160
    assert len(receiver.calls) == 201
    assert sampled_span_ids < {call.proto.span_id.hex() for call in receiver.calls}
