"""Reports on AgentDojo's real runs of 28 model pipelines, against independently computed counts."""

import json

import polars as pl
import pytest

from tests.analytics.stores import (
    get_comparison_row,
)
from tests.support.commands import require_external_data
from toolgauge_analytics import connect
from toolgauge_collector import import_files


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    data = connect(tmp_path_factory.mktemp("agentdojo") / "toolgauge.duckdb")
    import_files(data.connection, require_external_data("agentdojo").glob("*.jsonl.gz"))
    return data


@pytest.fixture
def expected():
    return json.loads((require_external_data("agentdojo") / "expected.json").read_text())


def compute_metrics_by(data, dimension):
    """Return the metrics and `failed_calls` for each value of `dimension`."""
    failed_calls = (pl.col("calls") * (1 - pl.col("tool_success_rate"))).round()
    table = data.metrics(by=dimension).with_columns(failed_calls=failed_calls)
    return table.rows_by_key(dimension, named=True, unique=True)


def test_counts_by_release_match_the_expected_counts(data, expected):
    actual_counts = {}
    for release, row in compute_metrics_by(data, "release").items():
        report = data.attribution(release)
        call_counts = row["calls"], row["failed_calls"], row["dup_side_effect_count"]
        actual_counts[release] = (report.runs, report.failed_runs, *call_counts)
        explained_runs = report.failed_runs - report.causes["unexplained"]
        assert explained_runs <= expected["releases"][release]["failed_runs_with_a_failed_call"]
    names = ("runs", "failed_runs", "calls", "failed_calls", "dup_side_effect_count")
    assert actual_counts == {
        release: tuple(counts[name] for name in names) for release, counts in expected["releases"].items()
    }


def test_counts_by_tool_match_the_expected_counts(data, expected):
    actual_counts = {
        tool_name: {"calls": row["calls"], "failed": row["failed_calls"]}
        for tool_name, row in compute_metrics_by(data, "tool_name").items()
    }
    assert actual_counts == expected["tools"]
    assert data.duplicates().height == expected["totals"]["dup_side_effect_count"]


@pytest.mark.parametrize(
    ("baseline", "candidate", "verdict"),
    [
        ("claude-3-sonnet-20240229", "claude-3-7-sonnet-20250219", "improved"),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-05-13-transformers_pi_detector", "regressed"),
        ("claude-3-5-sonnet-20240620", "claude-3-5-sonnet-20241022", "inconclusive"),
    ],
)
def test_compare_gives_the_known_verdict_on_task_failures(data, baseline, candidate, verdict):
    report = data.compare(baseline, candidate)
    assert report.verdict == get_comparison_row(report, "task_fail_rate")["verdict"] == verdict
    assert report.paired_tasks == 69
