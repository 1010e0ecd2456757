"""Tool profiles, against counts that are computed from the input runs."""

import math
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.analytics.explore.helpers import RUN_LISTS
from tests.analytics.stores import create_data, make_call, make_run, make_timestamp
from toolgauge_analytics.explore import Explorer
from toolgauge_analytics.explore.tool_profile import MAX_TIMELINE_PERIODS


@settings(max_examples=15)
@given(RUN_LISTS, st.integers(1, 3), st.sampled_from(["release", "tool_version"]))
def test_profile_call_counts_match_input(runs, slice_count, by):
    profile = Explorer(create_data(runs, slice_count)).compute_tool_profile("a", by)
    calls = [run | call for run in runs for call in run["calls"] if call["tool_name"] == "a"]

    def sum_calls(frame, *keys):
        counts = Counter()
        for *key, call_count in frame.select("group", *keys, "calls").iter_rows():
            counts[tuple(key)] += call_count
        return +counts

    def count_expected(get_key=lambda _: (), condition=lambda _: True):
        return Counter((call[by] or "", *get_key(call)) for call in calls if condition(call))

    assert sum_calls(profile.metrics) == count_expected()
    assert sum_calls(profile.statuses, "result_status") == count_expected(
        lambda call: [call["result_status"]]
    )
    assert sum_calls(profile.errors) == count_expected(
        condition=lambda call: call["result_status"] != "success"
    )
    assert sum_calls(profile.timeline) == count_expected(condition=lambda call: call["started_at"])
    assert profile.timeline["period"].n_unique() <= MAX_TIMELINE_PERIODS + 1
    assert sum_calls(profile.retries, "retries") == count_expected(
        lambda call: [min(call["retry_count"], 3)], lambda call: call["retry_count"] is not None
    )
    assert sum_calls(profile.latencies) == count_expected(
        condition=lambda call: call["latency_ms"] is not None and call["result_status"] != "rejected"
    )


def test_timeline_marks_partially_covered_periods():
    runs = [
        make_run(make_call(latency_ms=1), started_at=make_timestamp(minutes=minute))
        for minute in range(30, 48 * 60 - 20, 10)
    ]
    profile = Explorer(create_data(runs, slice_count=2)).compute_tool_profile("search")
    timeline = profile.timeline.sort("period")
    assert timeline["is_partial"].to_list() == [True, *[False] * 46, True]
    assert timeline["calls"].to_list() == [3, *[6] * 46, 4]
    assert math.isclose(profile.latencies["share"].sum(), 1)


def test_versions_with_equal_start_time_are_sorted_by_name():
    versions = [str(number) for number in range(9)]
    data = create_data([make_run(make_call(tool_version=version)) for version in versions], 3)
    assert Explorer(data).compute_tool_profile("search").metrics["versions"].to_list() == [versions]
