"""The metrics that a running collector serves at `/metrics`."""

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.otlp_spans import build_request, build_sdk_tool_span, build_tool_span


def scrape_samples(collector):
    text = httpx.get(f"{collector.url}/metrics", trust_env=False).text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def find_value(samples, name, **labels):
    (value,) = [
        sample.value
        for sample in samples
        if sample.name == f"toolgauge_{name}" and labels.items() <= sample.labels.items()
    ]
    return value


def test_metrics_include_the_calls_stored_since_the_last_scrape(collector):
    assert scrape_samples(collector) == []
    tool_name = 'needs"\n\\escaping'
    collector.post(
        build_request(
            build_tool_span(1, tool_name, duration_ms=15),
            build_tool_span(2, tool_name, duration_ms=300, error="x"),
        )
    )
    scrape_samples(collector)
    collector.post(
        build_request(
            build_tool_span(3, tool_name, duration_ms=5),
            build_sdk_tool_span(4, tool_name, status="rejected", trace=2),
        )
    )
    samples = scrape_samples(collector)
    assert find_value(samples, "received_total", what="tool spans") == 4
    assert find_value(samples, "tool_calls_total", tool=tool_name, status="success") == 2
    bucket_counts = [
        find_value(samples, "tool_duration_seconds_bucket", le=bound) for bound in ("0.01", "0.02", "+Inf")
    ]
    assert bucket_counts == [1, 2, 3]
    assert find_value(samples, "tool_duration_seconds_sum") == pytest.approx(0.32)
