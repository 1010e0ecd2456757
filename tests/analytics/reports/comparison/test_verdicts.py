"""The verdicts of rows and of a whole comparison, on constructed runs and in seeded simulations."""

import json

import pytest

from benchmarks.verdicts import (
    SimulatedAgent,
    iter_interim_results,
    measure_detection_rate,
    measure_false_alarm_rate,
)
from tests.analytics.comparisons import (
    compare_runs,
    get_detail_texts,
    make_duplicate_write_runs,
    make_graded_runs,
    make_single_call_runs,
)
from tests.analytics.stores import (
    get_comparison_row,
    make_call,
    make_run,
)


def make_refund_runs(release, run_count):
    return make_single_call_runs(release, run_count, tool="refund", call_fields={"side_effect": "write_high"})


def compare_latencies(run_count, baseline_ms, candidate_ms):
    report = compare_runs(
        make_single_call_runs("1", run_count, call_fields={"latency_ms": baseline_ms}),
        make_single_call_runs("2", run_count, call_fields={"latency_ms": candidate_ms}),
    )
    row = get_comparison_row(report, "p95_tool_latency", "search")
    return row["verdict"], row["low"], row["high"]


@pytest.mark.parametrize(
    ("run_count", "baseline_failures", "candidate_failures", "verdict", "exit_code"),
    [
        (1, 0, 1, "inconclusive", 3),
        (30, 0, 0, "inconclusive", 3),
        (20, 0, 20, "regressed", 1),
        (1000, 0, 0, "unchanged", 0),
        (1000, 30, 100, "regressed", 1),
        (1000, 100, 30, "improved", 0),
    ],
)
def test_success_rate_is_the_leading_metric_without_outcomes(
    run_count, baseline_failures, candidate_failures, verdict, exit_code
):
    report = compare_runs(
        make_single_call_runs("1", run_count, baseline_failures),
        make_single_call_runs("2", run_count, candidate_failures),
    )
    assert (report.verdict, report.exit_code()) == (verdict, exit_code)
    assert report.leading_metric == "tool_success_rate"
    assert get_comparison_row(report, "calls", "search")["verdict"] is None
    json.dumps(report.to_dict(), allow_nan=False)


def test_significant_change_within_a_custom_margin_is_unchanged():
    runs = make_single_call_runs("1", 1000, 0) + make_single_call_runs("2", 1000, 40)
    assert compare_runs(runs).verdict == "regressed"
    assert compare_runs(runs, margins={"tool_success_rate": 0.1}).verdict == "unchanged"


def test_failed_calls_clustered_in_three_runs_are_inconclusive():
    def make_long_runs(release, failing_run_count):
        statuses = ["error"] * failing_run_count + ["success"] * (50 - failing_run_count)
        return [make_run(*[make_call("search", status)] * 40, release=release) for status in statuses]

    assert compare_runs(make_long_runs("1", 0), make_long_runs("2", 3)).verdict == "inconclusive"


def test_verdict_is_inconclusive_while_task_failures_are_even_if_a_tool_improved():
    report = compare_runs(
        make_single_call_runs("1", 500, 200),
        make_single_call_runs("2", 500, 0),
        make_graded_runs("1", 20, 2),
        make_graded_runs("2", 20, 3),
    )
    assert get_comparison_row(report, "tool_success_rate", "search")["verdict"] == "improved"
    assert report.verdict == "inconclusive"
    assert f"about {report.more_runs:,} more runs" in report.headline


def test_new_and_removed_tools_are_marked_and_not_tested():
    report = compare_runs(
        make_single_call_runs("1", 50, tool="old"), make_single_call_runs("2", 50, tool="new")
    )
    new_row, old_row = (get_comparison_row(report, "tool_success_rate", tool) for tool in ("new", "old"))
    assert (new_row["presence"], new_row["verdict"]) == ("new", "inconclusive")
    assert (new_row["baseline"], new_row["low"]) == (None, None)
    assert (old_row["presence"], old_row["candidate"]) == ("removed", None)
    assert report.unjudged_tools == ("new",)


@pytest.mark.parametrize(
    ("baseline_ms", "candidate_ms", "verdict"),
    [(100, 100, "unchanged"), (100, 150, "regressed"), (100, 50, "improved"), (0.01, 0.03, "unchanged")],
)
def test_p95_interval_of_constant_latencies_is_their_difference(baseline_ms, candidate_ms, verdict):
    difference_ms = candidate_ms - baseline_ms
    assert compare_latencies(400, baseline_ms, candidate_ms) == (verdict, difference_ms, difference_ms)


def test_p95_interval_of_five_calls_has_no_upper_bound():
    assert compare_latencies(5, 10, 20) == ("inconclusive", -10, None)


def test_higher_retry_count_regresses():
    report = compare_runs(
        make_single_call_runs("1", 200, call_fields={"retry_count": 0}),
        make_single_call_runs("2", 200, call_fields={"retry_count": 2}),
    )
    assert get_comparison_row(report, "avg_retry_per_call", "search")["verdict"] == "regressed"


@pytest.mark.parametrize(("outcome", "verdict"), [("replayed", None), ("mismatch", "regressed")])
def test_conflict_rate_regresses_for_mismatches_but_not_for_replays(outcome, verdict):
    def make_write_runs(release, run_count, idempotency_outcome):
        call_fields = {"side_effect": "write_low", "idempotency_outcome": idempotency_outcome}
        return make_single_call_runs(release, run_count, call_fields=call_fields)

    report = compare_runs(
        make_write_runs("1", 1000, "new"),
        make_write_runs("2", 800, "new"),
        make_write_runs("2", 200, outcome),
    )
    row = get_comparison_row(report, "idempotent_conflict_rate", "search")
    assert (row["candidate"], row["verdict"], report.verdict) == (0.2, verdict, verdict or "unchanged")


def test_first_duplicate_with_a_business_key_regresses_without_a_statistical_test():
    baseline, candidate = make_refund_runs("1", 1), make_duplicate_write_runs("2", business_key="A1")
    report = compare_runs(baseline, candidate)
    assert (
        report.headline
        == "Hold 2, which regressed against 1: refund made 1 duplicate write where 1 made none."
    )
    assert get_detail_texts(report, "keys") == ["Business keys to check: A1."]
    assert compare_runs(make_single_call_runs("1", 1), candidate).verdict == "regressed"
    assert compare_runs(baseline, make_duplicate_write_runs("2", input_digest="x")).verdict == "inconclusive"
    assert (
        compare_runs(make_duplicate_write_runs("1", business_key="A0"), candidate).verdict == "inconclusive"
    )


def test_duplicates_regress_on_any_significant_rise_per_write():
    def make_side(release, write_count, duplicate_count):
        duplicate_runs = make_duplicate_write_runs(release, duplicate_count, business_key="A")
        return make_refund_runs(release, write_count) + duplicate_runs

    assert compare_runs(make_side("1", 500, 5), make_side("2", 5000, 50)).verdict != "regressed"
    assert compare_runs(make_side("1", 6000, 1), make_side("2", 6000, 45)).verdict == "regressed"


def test_runs_with_the_same_run_id_are_separate_clusters():
    def compare_duplicates(**run_fields):
        duplicate_runs = [
            *make_duplicate_write_runs("1", 1, business_key="A"),
            *make_duplicate_write_runs("2", 45, business_key="A"),
        ]
        return compare_runs(
            make_refund_runs("1", 6000),
            make_refund_runs("2", 6000),
            [run | run_fields for run in duplicate_runs],
        )

    report = compare_duplicates(run_id="nightly")
    assert report.verdict == "regressed"
    assert report.rows.equals(compare_duplicates().rows)


def test_task_failures_are_inconclusive_if_the_graded_fractions_differ():
    report = compare_runs(
        make_graded_runs("1", 1000, 100), make_graded_runs("2", 400, 100), [make_run(release="2")] * 600
    )
    assert report.verdict == get_comparison_row(report, "task_fail_rate")["verdict"] == "inconclusive"
    assert (report.candidate_size.runs, report.candidate_size.runs_with_outcome) == (1000, 400)
    assert "100% of 1's runs have an outcome and 40.0% of 2's do" in report.notes[0]


@pytest.mark.parametrize(("tool_count", "trial_count"), [(12, 4), (100, 1)])
def test_simulated_identical_releases_cause_no_false_alarm_in_20_looks(tool_count, trial_count):
    assert measure_false_alarm_rate(trial_count, SimulatedAgent(tool_count=tool_count)) == 0


def test_simulated_rise_in_the_failure_rate_of_one_tool_is_detected():
    detection_rate = measure_detection_rate(
        20, "tool_success_rate", SimulatedAgent(), changed_failure_rate=0.09
    )
    assert detection_rate >= 0.85


def test_simulated_slowdown_of_one_tool_is_detected():
    agent = SimulatedAgent(degraded_run_slowdown=1)
    assert measure_detection_rate(20, "p95_tool_latency", agent, changed_slowdown=1.5) >= 0.9


def test_more_runs_estimate_is_of_the_order_that_reaches_unchanged():
    (early_result,) = iter_interim_results(0, SimulatedAgent(), SimulatedAgent(), (300, 300))
    assert early_result.verdict == "inconclusive"
    assert 1000 < early_result.leading_row.more_runs < 10_000
    (late_result,) = iter_interim_results(0, SimulatedAgent(), SimulatedAgent(), (10_000, 10_000))
    assert late_result.verdict == "unchanged"
