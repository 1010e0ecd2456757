"""Hypothesis strategies and a search shortcut for the tests of the drill-down queries."""

from hypothesis import strategies as st

from tests.analytics.stores import make_call, make_run, make_timestamp
from toolgauge_analytics.explore import RunQuery

CALLS = st.builds(
    make_call,
    st.sampled_from("ab"),
    st.sampled_from(["success", "success", "error", "timeout", "degraded", "rejected"]),
    latency_ms=st.none() | st.integers(0, 5000).map(float),
    retry_count=st.none() | st.integers(0, 5),
    tool_version=st.sampled_from([None, "x", "y"]),
)


RUN_LISTS = st.lists(
    st.builds(
        lambda calls, **fields: make_run(*calls, **fields),
        st.lists(CALLS, max_size=4),
        release=st.sampled_from("12"),
        outcome=st.sampled_from([None, "success", "failure"]),
        started_at=st.none() | st.integers(0, 9000).map(lambda minutes: make_timestamp(minutes=minutes)),
    ),
    max_size=12,
)


def find_run_ids(explorer, **query):
    return explorer.find_runs(RunQuery(**query)).rows["run_id"].to_list()
