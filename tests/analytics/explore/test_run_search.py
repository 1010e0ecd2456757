"""The run search, against results that are computed from the input runs."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.analytics.explore.helpers import RUN_LISTS, find_run_ids
from tests.analytics.stores import create_data, make_call, make_run, make_timestamp
from toolgauge_analytics.explore import MAX_SEARCH_RESULTS, Explorer, RunQuery


@settings(max_examples=15)
@given(RUN_LISTS, st.integers(1, 3))
def test_search_returns_runs_with_matching_call(runs, slice_count):
    explorer = Explorer(create_data(runs, slice_count))

    def list_expected_ids(condition):
        return [
            f"run-{index:05}"
            for index, run in enumerate(runs)
            if any(condition(run, call) for call in run["calls"])
        ]

    assert len(find_run_ids(explorer)) == len(runs)
    assert sorted(find_run_ids(explorer, tool="a", kind="failed", release="2")) == list_expected_ids(
        lambda run, call: (
            run["release"] == "2" and call["tool_name"] == "a" and call["result_status"] != "success"
        )
    )
    assert sorted(find_run_ids(explorer, kind="retried", outcome="failure")) == list_expected_ids(
        lambda run, call: run["outcome"] == "failure" and call["retry_count"]
    )


def test_search_limits_rows_and_sorts_newest_or_slowest_first():
    runs = [
        make_run(make_call(latency_ms=index * 7 % 1200), started_at=make_timestamp(minutes=index))
        for index in range(1200)
    ]
    explorer = Explorer(create_data(runs, slice_count=3))
    result = explorer.find_runs(RunQuery(limit=10**6))
    assert (result.total, result.rows.height, result.rows["run_id"][0]) == (
        1200,
        MAX_SEARCH_RESULTS,
        "run-01199",
    )
    slow_result = explorer.find_runs(RunQuery(kind="slow", slower_than_ms=1189, limit=2))
    assert (slow_result.total, slow_result.rows["latency_ms"].to_list()) == (10, [1199, 1198])


def test_search_text_matches_run_task_trace_and_business_ids():
    runs = [
        make_run(make_call(trace_id="ab12"), run_id="first", task_id="banking/7"),
        make_run(make_call(business_key="50%_off"), run_id="first-again"),
    ]
    explorer = Explorer(create_data(runs))
    assert sorted(find_run_ids(explorer, text="irst")) == ["first", "first-again"]
    assert find_run_ids(explorer, text="banking") == find_run_ids(explorer, text="AB12") == ["first"]
    assert find_run_ids(explorer, text="50%_off") == ["first-again"]
    assert find_run_ids(explorer, text="%") == find_run_ids(explorer, text="' OR true --") == []
