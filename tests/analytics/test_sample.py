"""The sample data has the regressions and fixes that its README describes."""

from datetime import datetime, timedelta

import polars as pl

from tests.analytics.stores import get_comparison_row
from tests.support.commands import REPOSITORY_ROOT
from tests.support.jsonl import read_gzipped_jsonl
from toolgauge_analytics.sample import RELEASES, SAMPLE_END, write_sample

REFUND_TOOL = "order.refund.create"


def find_regressions(report):
    return set(report.rows.filter(verdict="regressed").select("tool_name", "metric").iter_rows())


def test_write_sample_matches_committed_files_with_timestamps_shifted_by_end(tmp_path):
    shift = timedelta(days=400, hours=5, seconds=7)
    paths = write_sample(tmp_path, SAMPLE_END + shift)
    assert {path.name for path in paths} == {path.name for path in REPOSITORY_ROOT.glob("sample-data/*.gz")}
    for path in paths:
        shifted_records, committed_records = (
            read_gzipped_jsonl(path),
            read_gzipped_jsonl(REPOSITORY_ROOT / "sample-data" / path.name),
        )
        shifts = {
            datetime.fromisoformat(shifted.pop("started_at"))
            - datetime.fromisoformat(committed.pop("started_at"))
            for shifted, committed in zip(shifted_records, committed_records, strict=True)
        }
        assert shifts == {shift}
        assert shifted_records == committed_records


def test_second_release_is_unchanged(sample):
    assert tuple(sample.releases()["release"]) == RELEASES
    assert sample.compare("1.0.0", "1.1.0").verdict == "unchanged"


def test_third_release_duplicates_refunds_and_fourth_fixes_them(sample):
    count_metrics = ["dup_side_effect_count", "suspected_dup_count"]
    regression, fix = sample.compare("1.1.0", "1.2.0"), sample.compare("1.2.0", "1.3.0")
    assert find_regressions(regression) >= {
        (None, "task_fail_rate"),
        *((REFUND_TOOL, metric) for metric in count_metrics),
    }
    assert fix.verdict == "improved"
    assert [get_comparison_row(fix, metric, REFUND_TOOL)["candidate"] for metric in count_metrics] == [0, 0]


def test_cache_tool_has_lowest_success_rate_and_no_blame(sample):
    assert sample.metrics("1.2.0").sort("tool_success_rate")["tool_name"][0] == "cache.get"
    rows = sample.attribution("1.2.0").rows
    assert rows.row(0)[:2] == (REFUND_TOOL, "tool")
    assert rows.filter(pl.col("tool_name") == "cache.get")["failed_runs"].item() == 0


def test_latest_release_regresses_two_tools_but_no_overall_metric(sample):
    report = sample.compare(*RELEASES[-2:])
    assert find_regressions(report) == {
        ("shipping.track", "p95_tool_latency"),
        ("email.send", "tool_success_rate"),
    }
    kinds = [[detail.kind for detail in finding.details] for finding in report.findings]
    assert kinds == [["errors", "time"], ["version", "segment"]]
