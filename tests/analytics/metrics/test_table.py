"""The metrics table, mostly on random runs against the reference implementation."""

from collections import defaultdict

import pytest

from tests.analytics import reference_metrics
from tests.analytics.random_runs import POOLED_ORIGINS, SEEDS, generate_runs
from tests.analytics.stores import build_table_rows, create_data, make_call, make_run, make_timestamp
from toolgauge_analytics.engine import key_search


def assert_matches_reference(table, keys, selected_calls, all_calls):
    calls_by_group = defaultdict(list)
    for call in selected_calls:
        labels = {f"label.{name}": value for name, value in (call["labels"] or {}).items()}
        calls_by_group[tuple((call | labels).get(key) for key in keys)].append(call)
    rows_by_group = {tuple(row[key] for key in keys): row for row in table.to_dicts()}
    assert rows_by_group.keys() == calls_by_group.keys()
    for group, calls in calls_by_group.items():
        for metric, value in reference_metrics.compute_metrics(calls, all_calls).items():
            tolerance = 0.005 if metric.endswith("latency") else 1e-12
            expected = None if value is None else pytest.approx(value, rel=tolerance)
            assert rows_by_group[group][metric] == expected, (group, metric)


def test_metric_is_null_when_its_source_field_is_missing():
    (row,) = create_data([make_run(make_call())]).metrics().to_dicts()
    assert {name: value for name, value in row.items() if value is not None} == {
        "release": "1",
        "tool_name": "search",
        "calls": 1,
        "tool_success_rate": 1.0,
        "dup_side_effect_count": 0,
        "suspected_dup_count": 0,
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_metrics_match_the_reference_for_any_slicing(seed, monkeypatch):
    monkeypatch.setattr(key_search, "MAX_WRITES_PER_BATCH", 20)
    monkeypatch.setattr(key_search, "MAX_HASHES_PER_PARTITION", 50)
    runs = generate_runs(seed)
    calls, _ = build_table_rows(runs)
    data = create_data(runs, slice_count=1 + seed)
    assert_matches_reference(data.metrics(), ["service", "environment", "release", "tool_name"], calls, calls)
    keys = ["tool_name", "tool_version", "label.region"]
    assert_matches_reference(data.metrics(by=keys, **POOLED_ORIGINS), keys, calls, calls)


@pytest.mark.parametrize("seed", SEEDS)
def test_filters_do_not_change_how_a_call_is_classified(seed):
    """For example, a write is still a duplicate if the filters exclude the write that it repeats."""
    runs = generate_runs(seed)
    calls, _ = build_table_rows(runs)
    since, until = make_timestamp(hours=1, seconds=2), make_timestamp(hours=49, seconds=3)
    data = create_data(runs, slice_count=5)
    table = data.metrics("2", since=since, until=until, labels={"tenant": "t"}, **POOLED_ORIGINS)
    selected_calls = [
        call
        for call in calls
        if call["release"] == "2"
        and call["labels"]
        and call["started_at"]
        and since <= call["started_at"] < until
    ]
    assert_matches_reference(table, ["tool_name"], selected_calls, calls)
