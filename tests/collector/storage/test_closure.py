"""The closure of new observations is resolved in batches of bounded size."""

from tests.collector.helpers import DAY_MS, build_run_spans, reduce_storage_batch_sizes
from tests.support.otlp_spans import build_grade_span, build_request, store_requests
from toolgauge_collector.resolver.pipeline import resolve_observations
from toolgauge_collector.storage import materialization


def test_grades_for_many_runs_are_resolved_in_small_batches(db, monkeypatch):
    batch_sizes = []

    def record_batch_size(observations, declared_tools):
        batch_sizes.append(observations.height)
        return resolve_observations(observations, declared_tools)

    reduce_storage_batch_sizes(monkeypatch)
    traces = range(1, 21)
    store_requests(db, (build_request(*build_run_spans(trace)) for trace in traces))
    monkeypatch.setattr(materialization, "resolve_observations", record_batch_size)
    grade_spans = [build_grade_span(trace, f"r{trace}", "failure", start_ms=DAY_MS) for trace in traces]
    connection = store_requests(db, [build_request(*grade_spans)])
    assert connection.sql("SELECT outcome, count(*) FROM runs GROUP BY ALL").rows() == [("failure", 20)]
    assert sum(batch_sizes) == 120
    assert max(batch_sizes) <= 12
