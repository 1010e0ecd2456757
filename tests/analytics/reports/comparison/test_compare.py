"""The dimensions and tools that a comparison covers, and its independence of slicing."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.analytics.comparisons import compare_runs, make_single_call_runs
from tests.analytics.random_runs import POOLED_ORIGINS, SEEDS, generate_runs
from tests.analytics.stores import create_data, get_comparison_row


@pytest.mark.parametrize(
    ("by", "make_side_fields"),
    [
        ("model", lambda side: {"model": side}),
        ("model", lambda side: {"call_fields": {"model": side}}),
        ("label.arm", lambda side: {"labels": {"arm": side}}),
        ("tool_version", lambda side: {"call_fields": {"tool_version": side}}),
    ],
)
def test_compare_by_model_label_or_tool_version(by, make_side_fields):
    report = compare_runs(
        make_single_call_runs("r", 300, 0, outcome="success", **make_side_fields("1")),
        make_single_call_runs("r", 300, 60, outcome="failure", **make_side_fields("2")),
        by=by,
    )
    assert get_comparison_row(report, "tool_success_rate", "search")["candidate"] == 0.8
    assert (report.verdict, report.candidate_size) == ("regressed", (300, 300, 300))


def test_compare_with_a_tool_filter_ignores_the_other_tools():
    report = compare_runs(
        make_single_call_runs("1", 1000),
        make_single_call_runs("2", 1000),
        make_single_call_runs("1", 100, tool="pay"),
        make_single_call_runs("2", 100, 90, tool="pay"),
        tool="search",
    )
    assert (report.verdict, set(report.rows["tool_name"])) == ("unchanged", {"search"})


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_comparison_is_independent_of_slicing_and_each_interval_contains_its_estimate(seed):
    runs = generate_runs(seed, 300)
    expected, actual = (
        create_data(runs, slice_count).compare("1", "2", **POOLED_ORIGINS) for slice_count in (1, 11)
    )
    assert_frame_equal(actual.rows, expected.rows)
    assert (actual.headline, actual.findings, actual.notes) == (
        expected.headline,
        expected.findings,
        expected.notes,
    )
    change = pl.col("candidate") - pl.col("baseline")
    assert expected.rows.filter((change < pl.col("low") - 1e-9) | (change > pl.col("high") + 1e-9)).is_empty()
