"""One registry entry is enough to add a metric to every report."""

import json

import polars as pl
import pytest
from click.testing import CliRunner

from tests.analytics.comparisons import (
    compare_runs,
    get_detail_texts,
    make_graded_runs,
    make_single_call_runs,
)
from tests.analytics.stores import (
    get_comparison_row,
    import_runs,
)
from toolgauge_analytics.metrics.definition import (
    CallRatio,
    LatencyPercentile,
    Margin,
    MetricDefinition,
    RunRatio,
)
from toolgauge_analytics.metrics.registry import METRICS
from toolgauge_cli.app import app

# No built-in metric reads `timeout_flag`, and it is null for the calls that did not time out.
TIMEOUT_RATE = MetricDefinition(
    "attempt_timeout_rate",
    title="attempt timeouts",
    unit="rate",
    level="tool",
    formula=CallRatio(pl.col("timeout_flag")),
    direction="lower_is_better",
    margin=Margin(0.01),
    test="proportion",
    column_header="timeouts",
)


@pytest.fixture
def register_metric(monkeypatch):
    return lambda metric: monkeypatch.setitem(METRICS, metric.name, metric)


@pytest.fixture
def data(tmp_path, register_metric):
    """Attempts time out in 1% of the calls of release 1. In release 2 they do in 50%, all in region eu."""
    register_metric(TIMEOUT_RATE)
    timed_out = {"call_fields": {"timeout_flag": True}, "labels": {"region": "eu"}}
    runs = [
        *make_single_call_runs("1", 100, labels={"region": "us"}),
        *make_single_call_runs("1", 98, labels={"region": "eu"}),
        *make_single_call_runs("1", 2, **timed_out),
        *make_single_call_runs("2", 100, labels={"region": "us"}),
        *make_single_call_runs("2", 100, **timed_out),
    ]
    return import_runs(tmp_path, runs)


def test_new_ratio_is_the_last_column_of_metrics(data):
    table = data.metrics()
    assert table.columns[-1] == "attempt_timeout_rate"
    assert table["attempt_timeout_rate"].to_list() == [0.01, 0.5]


def test_new_ratio_gets_a_verdict_a_finding_and_a_margin(data):
    report = data.compare("1", "2")
    row = get_comparison_row(report, "attempt_timeout_rate", "search")
    assert (row["baseline"], row["candidate"], row["margin"], row["verdict"]) == (
        0.01,
        0.5,
        0.01,
        "regressed",
    )
    assert 0.3 < row["low"] < 0.49 < row["high"] < 0.65
    assert "attempt timeouts of search rose from 1.0% to 50.0%" in report.headline
    assert get_detail_texts(report, "segment") == [
        "Most of it is in region eu: 100% of the change, in 50% of calls."
    ]
    lenient_report = data.compare("1", "2", margins={"attempt_timeout_rate": 0.9})
    assert get_comparison_row(lenient_report, "attempt_timeout_rate", "search")["verdict"] == "unchanged"


def test_new_ratio_is_accepted_in_a_limit(data):
    (requirement,) = data.compare("1", "2", require="search:attempt_timeout_rate<=5%").requirements
    assert (requirement.value, requirement.met) == (0.5, False)
    assert requirement.summary == "attempt timeouts of search must be at most 5.0%, and 2 has 50.0%"


def test_new_ratio_is_in_the_output_of_the_commands(data):
    def run_command(*args):
        return CliRunner().invoke(app, [*args, "--db", data.connection.target], catch_exceptions=False).stdout

    rows = json.loads(run_command("metrics", "--format", "json"))
    assert [row["attempt_timeout_rate"] for row in rows] == [0.01, 0.5]
    assert "Attempt timeouts of search rose from 1.0% to 50.0%." in run_command("compare", "1", "2")
    header, *_, last_line = run_command("metrics").splitlines()
    assert (header.split()[-1], last_line.split()[-1]) == ("timeouts", "50.0%")


def test_new_run_level_ratio_is_tested_for_all_tools_only(register_metric):
    register_metric(
        MetricDefinition(
            "ungraded_rate",
            title="ungraded runs",
            unit="rate",
            level="run",
            formula=RunRatio(pl.col("outcome").is_null(), pl.lit(True)),
            direction="lower_is_better",
            margin=Margin(0.01),
            test="proportion",
        )
    )
    report = compare_runs(
        make_graded_runs("1", 400, 0), make_graded_runs("2", 300, 0), make_single_call_runs("2", 100)
    )
    rows = report.rows.filter(metric="ungraded_rate").select("tool_name", "baseline", "candidate", "verdict")
    assert rows.rows() == [(None, 0, 0.25, "regressed")]
    assert report.findings[0].summary == "ungraded runs rose from 0% to 25.0%"


@pytest.mark.parametrize(
    ("test_fields", "verdict"),
    [
        ({}, None),
        (
            {"direction": "lower_is_better", "margin": Margin(0.25, is_relative=True), "test": "quantile"},
            "regressed",
        ),
    ],
)
def test_new_percentile_gets_a_verdict_only_with_a_test(register_metric, test_fields, verdict):
    formula = LatencyPercentile(75)
    register_metric(
        MetricDefinition("p75", title="p75", unit="ms", level="tool", formula=formula, **test_fields)
    )
    report = compare_runs(
        make_single_call_runs("1", 200, call_fields={"latency_ms": 100}),
        make_single_call_runs("2", 200, call_fields={"latency_ms": 200}),
    )
    row = get_comparison_row(report, "p75", "search")
    assert (row["baseline"], row["candidate"], row["verdict"]) == (100, 200, verdict)
