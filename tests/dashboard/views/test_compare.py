"""The Compare page."""

from tests.dashboard.page_driver import PageDriver
from tests.support.jsonl import read_gzipped_jsonl


def test_compare_page_shows_success_rates_of_source_files(use_dataset, get_dataset_path):
    use_dataset("sample")
    expected_rates = []
    for release in ("1.1.0", "1.2.0"):
        calls = read_gzipped_jsonl(get_dataset_path("sample").with_name(f"{release}-calls.jsonl.gz"))
        refunds = [call["result_status"] for call in calls if call["tool_name"] == "order.refund.create"]
        expected_rates.append(f"{refunds.count('success') / len(refunds):.1%}")
    page = PageDriver("/?baseline=1.1.0&candidate=1.2.0")
    assert "Hold 1.2.0" in page.text
    assert page.rows[1][0].startswith("order.refund.create")
    success_row = page.find_row("Success rate")
    assert (success_row[1:3], success_row[-1]) == (expected_rates, "✗ Regressed")
    assert "Duplicate" in page.follow_link("See the runs").follow_link("run-").text


def test_compare_page_reports_unknown_release(use_dataset):
    use_dataset("sample")
    assert "Unknown release '9.9'" in PageDriver("/?baseline=1.0.0&candidate=9.9").text


def test_tools_are_paginated_worst_first_and_marked_new_or_removed(use_dataset):
    use_dataset("many_tools")
    page = PageDriver("/")
    assert page.rows[1][0].startswith("tool_150")
    assert "1–25 of 301 tools" in page.text
    assert "Removed" in PageDriver("/?find=tool_000").find_row("tool_000")[0]
    assert "New" in PageDriver("/?find=tool_300").find_row("tool_300")[0]
    assert PageDriver("/releases").rows[1] == ["tool_150", "100%", "✗ 0%"]
