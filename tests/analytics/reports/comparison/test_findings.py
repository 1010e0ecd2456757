"""The details that explain a regression."""

import pytest

from tests.analytics.comparisons import (
    compare_runs,
    get_detail_texts,
    make_graded_runs,
    make_single_call_runs,
)
from tests.analytics.stores import get_comparison_row, make_call, make_run


def test_finding_names_the_error_version_segment_and_example_runs():
    version_7, version_8 = {"tool_version": "7"}, {"tool_version": "8"}
    report = compare_runs(
        make_single_call_runs("1", 900, 9, labels={"region": "us"}, call_fields=version_7),
        make_single_call_runs("1", 300, 3, labels={"region": "eu"}, call_fields=version_7),
        make_single_call_runs("2", 900, 9, labels={"region": "us"}, call_fields=version_8),
        make_single_call_runs("2", 300, 90, labels={"region": "eu"}, call_fields=version_8, error="tls"),
    )
    finding, all_tools_finding = report.findings
    assert [detail.text for detail in finding.details] == [
        "Error tls is new: 7.5% of calls (90).",
        "It came with tool version 8; 1 ran 7.",
        "Most of it is in region eu: 100% of the change, in 25% of calls.",
    ]
    assert len(finding.example_runs) == 3
    assert min(finding.example_runs) >= "run-02100", "the examples must be runs in region eu"
    assert (all_tools_finding.tool_name, all_tools_finding.example_runs) == (None, finding.example_runs)


def test_finding_names_a_time_range_only_for_a_burst():
    baseline = make_single_call_runs("1", 1000, 10, hours=(0, 10))
    burst_candidate = [
        *make_single_call_runs("2", 400, 0, hours=(10, 14)),
        *make_single_call_runs("2", 100, 100, hours=(14, 15)),
        *make_single_call_runs("2", 500, 0, hours=(15, 20)),
    ]
    (text,) = get_detail_texts(compare_runs(baseline, burst_candidate), "time")
    assert "from 2027-01-01 14:00 to 15:00 UTC" in text
    uniform_candidate = make_single_call_runs("2", 1000, 100, hours=(10, 20))
    assert not get_detail_texts(compare_runs(baseline, uniform_candidate), "time")


@pytest.mark.parametrize(("failure_count", "is_shift"), [(160, True), (400, False)])
def test_traffic_shift_is_reported_only_if_no_segment_got_worse(failure_count, is_shift):
    report = compare_runs(
        make_single_call_runs("1", 800, 8, model="large"),
        make_single_call_runs("1", 200, 40, model="small"),
        make_single_call_runs("2", 200, 2, model="large"),
        make_single_call_runs("2", 800, failure_count, model="small"),
    )
    assert ("shift in traffic" in report.headline) == is_shift
    texts = get_detail_texts(report, "traffic_shift")
    assert ["model small" in text and "from 20.0% to 80.0%" in text for text in texts] == [True] * is_shift


def test_traffic_shift_is_not_reported_for_a_segment_with_two_baseline_runs():
    report = compare_runs(
        make_single_call_runs("1", 1000, 10, model="large"),
        make_single_call_runs("1", 2, 1, model="small"),
        make_single_call_runs("2", 1000, 300, model="small"),
    )
    assert (report.verdict, get_detail_texts(report, "traffic_shift")) == ("regressed", [])


def test_task_failure_finding_names_the_tool_whose_blame_grew():
    report = compare_runs(
        make_graded_runs("1", 850, 50),
        [make_run(make_call("pay"), release="1", outcome="success")] * 150,
        make_graded_runs("2", 850, 50),
        [make_run(make_call("pay", "timeout"), release="2", outcome="failure")] * 150,
    )
    assert get_comparison_row(report, "tool_caused_task_fail_rate", "pay")["verdict"] == "regressed"
    assert get_detail_texts(report, "blame")[0].startswith("Blame grew most for pay: from 0% to 14.")
