"""Comparisons over the time that both sides served traffic."""

import pytest

from tests.analytics.comparisons import compare_runs, make_duplicate_write_runs, make_single_call_runs
from tests.analytics.stores import get_comparison_row, make_timestamp


def test_outage_that_affects_both_sides_of_a_canary_is_no_regression():
    runs = [
        *make_single_call_runs("1", 4000, 0, hours=(0, 40)),
        *make_single_call_runs("1", 1000, 200, hours=(40, 50)),
        *make_single_call_runs("2", 500, 100, hours=(40, 50)),
    ]
    report = compare_runs(runs)
    assert report.verdict != "regressed"
    assert report.shared_time.since == make_timestamp(hours=40)
    assert "time they share" in report.notes[0]
    assert compare_runs(runs, all_time=True).verdict == "regressed"


@pytest.mark.parametrize("late_baseline_run_count", [0, 2])
def test_rolling_deploy_is_not_treated_as_a_canary(late_baseline_run_count):
    report = compare_runs(
        make_single_call_runs("1", 2000, 0, hours=(0, 20.5)),
        make_single_call_runs("1", late_baseline_run_count, hours=(39, 40)),
        make_single_call_runs("2", 2000, 100, hours=(20, 40)),
    )
    assert (report.verdict, report.shared_time) == ("regressed", None)


def test_duplicate_outside_the_shared_time_regresses():
    (duplicate_run,) = make_duplicate_write_runs("2", business_key="A1")
    report = compare_runs(
        make_single_call_runs("1", 400, hours=(0, 20)),
        make_single_call_runs("2", 200, hours=(10, 20)),
        [duplicate_run | {"started_at": make_timestamp(hours=30)}],
    )
    assert report.shared_time.excludes_calls
    assert get_comparison_row(report, "dup_side_effect_count", "refund")["verdict"] == "regressed"
    assert report.findings[0].example_runs == ("run-00600",)
