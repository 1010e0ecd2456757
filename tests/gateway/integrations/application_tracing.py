"""The OpenTelemetry setup of an application that exports its own spans."""

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def set_up_application_tracing(collector_url, service, release):
    """Install and return a global tracer provider that exports to `collector_url`."""
    provider = TracerProvider(resource=Resource({"service.name": service, "service.version": release}))
    exporter = OTLPSpanExporter(f"{collector_url}/v1/traces", timeout=60)
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=50_000))
    trace.set_tracer_provider(provider)
    return provider
