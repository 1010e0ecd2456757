"""Attribution of failed runs to tools and causes."""

import polars as pl
import pytest

from benchmarks.verdicts import measure_blame_accuracy
from tests.analytics import reference_metrics
from tests.analytics.random_runs import POOLED_ORIGINS, SEEDS, generate_runs
from tests.analytics.stores import build_table_rows, create_data, make_call, make_run


def make_runs(run_count, failure_count, *calls):
    """Return runs that each make `calls`, of which the first `failure_count` failed."""
    return [
        make_run(*calls, outcome="failure" if index < failure_count else "success")
        for index in range(run_count)
    ]


def get_blame_by_cause(report):
    return {(row["tool_name"], row["cause"]): row["failed_runs"] for row in report.rows.to_dicts()}


def test_single_failed_run_is_mostly_blamed_on_its_unrecovered_failure():
    blame = get_blame_by_cause(create_data(make_runs(1, 1, make_call("pay", "timeout"))).attribution("1"))
    assert blame["pay", "tool"] > 0.8
    assert sum(blame.values()) == pytest.approx(1)


def test_failure_gets_no_blame_if_recovered_under_the_same_business_key():
    def attribute_failure(later_call):
        failed_call = make_call("pay", "error", business_key="A")
        return create_data(make_runs(1, 1, failed_call, later_call)).attribution("1")

    recovered_report = attribute_failure(make_call("pay", "degraded", business_key="A"))
    assert get_blame_by_cause(recovered_report) == {(None, "unexplained"): 1}
    assert "100% of those are not explained by any failed call" in recovered_report.headline
    other_key_report = attribute_failure(make_call("pay", business_key="B"))
    assert get_blame_by_cause(other_key_report)["pay", "tool"] > 0.8


@pytest.mark.parametrize("run_count", [10, 100, 1000])
def test_tool_gets_no_blame_if_its_failures_do_not_raise_the_failure_rate(run_count):
    exposed_runs = make_runs(run_count, run_count // 5, make_call("cache", "error"))
    unexposed_runs = make_runs(run_count, run_count // 5, make_call("cache"))
    blame = get_blame_by_cause(create_data(exposed_runs + unexposed_runs).attribution("1"))
    assert blame == {("cache", "tool"): 0, (None, "unexplained"): 2 * run_count // 5}


def test_rows_are_split_by_cause_and_sorted_by_saved_runs():
    report = create_data(
        make_runs(1000, 100)
        + make_runs(200, 110, make_call("pay", "error"))
        + make_runs(50, 50, make_call("pay", "rejected", cause="policy"))
        + make_runs(20, 20, make_call("find", "rejected", cause="model"))
        + [make_run(make_call("pay", "error"))]
    ).attribution("1")
    assert (report.runs, report.runs_with_outcome, report.failed_runs) == (1271, 1270, 280)
    assert report.rows["cause"].to_list() == ["tool", "policy", "model", "unexplained"]
    # The background failure rate is 10%, and a fix doesn't save those runs.
    assert report.rows["saved_runs"][:3].to_list() == pytest.approx([90, 45, 18], rel=0.02)
    assert "fixing pay would save about 90" in report.headline


def test_likeliest_call_has_the_largest_share_regardless_of_its_index():
    cache_error, pay_timeout = make_call("cache", "error"), make_call("pay", "timeout")
    data = create_data(
        make_runs(1, 1, cache_error, pay_timeout, cache_error)
        + make_runs(300, 30, cache_error)
        + make_runs(300, 30)
        + make_runs(40, 36, pay_timeout)
    )
    blame = data.blame("1", run_id="run-00000")
    assert blame.select("tool_name", "call_index", "likeliest_call").rows() == [
        ("pay", 1, True),
        (None, None, False),
        ("cache", 2, False),
    ]


def test_tool_filter_does_not_change_the_blame_of_the_tool():
    data = create_data(make_runs(1, 1, make_call("a", "error"), make_call("b", "error")))
    unfiltered_blame = get_blame_by_cause(data.attribution("1"))["a", "tool"]
    assert unfiltered_blame < 0.5
    filtered_blame = data.metrics(tool="a", by="release")["tool_caused_task_fail_rate"].item()
    assert filtered_blame == pytest.approx(unfiltered_blame)


def test_release_without_outcomes_has_no_blame():
    data = create_data([make_run(make_call("pay", "error"))])
    assert data.attribution("1").headline == "No run of 1 has an outcome, so there is nothing to blame."
    assert data.blame("1").is_empty()


@pytest.mark.parametrize("failure_probability", [0.8, 0.2])
def test_blame_matches_the_true_causes_in_a_simulation(failure_probability):
    noncausal_tool_share, relative_error = measure_blame_accuracy(8, failure_probability)
    assert noncausal_tool_share < 0.05
    assert relative_error < 0.15


@pytest.mark.parametrize("seed", SEEDS)
def test_blame_goes_to_unrecovered_failures_and_sums_to_the_failed_runs(seed):
    runs = generate_runs(seed)
    calls, run_rows = build_table_rows(runs)
    failed_run_ids = {
        row["run_id"] for row in run_rows if (row["release"], row["outcome"]) == ("1", "failure")
    }
    graded_count = sum(row["release"] == "1" and row["outcome"] is not None for row in run_rows)
    data = create_data(runs, slice_count=3)
    report, blame = data.attribution("1", **POOLED_ORIGINS), data.blame("1", **POOLED_ORIGINS)

    assert set(blame.drop_nulls("tool_name").select("run_id", "tool_name").iter_rows()) == {
        (call["run_id"], call["tool_name"])
        for call in calls
        if call["run_id"] in failed_run_ids
        and reference_metrics.has_failed(call)
        and not reference_metrics.was_recovered(call, calls)
    }
    share_by_run = dict(blame.group_by("run_id").agg(pl.sum("share")).iter_rows())
    assert share_by_run == pytest.approx(dict.fromkeys(failed_run_ids, 1))
    assert report.failed_runs == len(failed_run_ids) == pytest.approx(report.rows["failed_runs"].sum())
    for by in ("tool_name", "tool_name,tool_version"):
        rates = data.metrics("1", by=by, **POOLED_ORIGINS)["tool_caused_task_fail_rate"]
        assert rates.sum() == pytest.approx(report.causes["tool"] / graded_count)
