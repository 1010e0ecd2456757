"""How the SDK's spans join the trace of the application's own tracer provider."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import toolgauge
from toolgauge._tracing.span import set_tracer_provider


def create_application_provider(**options):
    provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def test_application_spans_have_the_same_ids_as_sdk_spans(spans):
    provider, exporter = create_application_provider()
    set_tracer_provider(provider)
    tracer = provider.get_tracer("app")

    @toolgauge.observe
    def fetch():
        tracer.start_span("query").end()
        return {"error": "down"}

    with tracer.start_as_current_span("request"), toolgauge.run(), tracer.start_as_current_span("turn"):
        fetch()
    exported_spans = exporter.get_finished_spans()
    parent_ids = [child.parent.span_id for child in exported_spans[:-1]]
    assert parent_ids == [parent.context.span_id for parent in exported_spans[1:]]
    for span, application_span in zip(spans, exported_spans[1::2], strict=True):
        assert span[:4] == (
            application_span.name,
            application_span.context.trace_id,
            application_span.context.span_id,
            application_span.parent.span_id,
        )
        assert (span.start_ns, span.end_ns) == (application_span.start_time, application_span.end_time)
        assert application_span.attributes.items() >= span.attributes.items()
    assert exported_spans[1].status.status_code is trace.StatusCode.ERROR


@pytest.mark.parametrize(
    "provider", [create_application_provider(sampler=ALWAYS_OFF)[0], trace.NoOpTracerProvider()]
)
def test_non_recording_provider_does_not_drop_sdk_spans(spans, provider):
    set_tracer_provider(provider)
    with toolgauge.run():
        toolgauge.observe(lambda: None)()
        toolgauge.observe(lambda: None)()
    assert len({span.span_id for span in spans}) == 3
    assert [span.parent_id for span in spans] == [spans[2].span_id] * 2 + [None]


def test_span_of_an_unregistered_provider_is_the_parent(spans):
    with (
        toolgauge.run() as task,
        create_application_provider()[0].get_tracer("app").start_as_current_span("turn") as turn_span,
    ):
        assert toolgauge.observe(lambda: toolgauge.current_run())() is task
    assert (spans[0].trace_id, spans[0].parent_id) == (spans[1].trace_id, turn_span.context.span_id)
