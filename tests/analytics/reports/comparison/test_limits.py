"""Limits on the candidate."""

import pytest

from tests.analytics.comparisons import compare_runs, make_single_call_runs


@pytest.mark.parametrize(
    ("limit", "expected_results", "exit_code"),
    [
        ("a:b:tool_success_rate>=0.9", [True], 0),
        ("a:b:tool_success_rate > 90%", [False], 1),
        ("*:calls>=5", [True, False], 1),
        ("calls==11", [True], 0),
        ("search:p95_tool_latency<=100", [None], 3),
    ],
)
def test_limit_determines_the_exit_code_and_the_headline(limit, expected_results, exit_code):
    report = compare_runs(
        make_single_call_runs("1", 1),
        make_single_call_runs("2", 1),
        make_single_call_runs("2", 10, 1, tool="a:b"),
        require=limit,
    )
    assert [requirement.met for requirement in report.requirements] == expected_results
    assert report.exit_code(check=False) == exit_code
    assert report.headline.startswith("Hold 2") == (exit_code == 1)


def test_limit_applies_to_a_tool_that_the_baseline_never_called():
    report = compare_runs(
        make_single_call_runs("1", 3, is_outside_run=True),
        make_single_call_runs("2", 10, tool="pay", is_outside_run=True),
        tool="pay",
        require="tool_success_rate>=1",
    )
    assert (report.verdict, report.exit_code(check=False)) == ("inconclusive", 0)
