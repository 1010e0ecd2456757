"""Looking up one run with its calls."""

import pytest

from tests.analytics.stores import create_data, make_call, make_run, make_timestamp
from toolgauge_analytics.explore import Explorer, RunQuery


def test_run_detail_has_call_offsets_and_same_blame_as_report():
    calls = [
        make_call("cache", "error", started_at=make_timestamp(seconds=1), latency_ms=10),
        make_call("cache", started_at=make_timestamp(seconds=2), latency_ms=10),
        make_call("pay", "timeout", started_at=make_timestamp(seconds=3), latency_ms=2000),
    ]
    data = create_data(
        [
            make_run(*calls, outcome="failure", started_at=make_timestamp(), run_id="r"),
            make_run(run_id="r", release="2"),
        ]
    )
    assert len(Explorer(data).get_run_details("r")) == 2
    (detail,) = Explorer(data, since="1h").get_run_details("r", "1")
    assert detail.calls.select("offset_ms", "recovered", "likeliest_call").rows() == [
        (1000, True, False),
        (2000, False, False),
        (3000, False, True),
    ]
    assert detail.timeline_duration_ms == 5000
    shares = dict(data.blame("1").select("tool_name", "share").iter_rows())
    assert (detail.calls["blame"][2], detail.unexplained_share) == pytest.approx(
        (shares["pay"], shares[None])
    )


def test_call_outside_any_run_is_found_by_run_key():
    explorer = Explorer(
        create_data([make_run(make_call(), make_call("fetch", "error"), is_outside_run=True)])
    )
    (row,) = explorer.find_runs(RunQuery(kind="failed")).rows.to_dicts()
    (detail,) = explorer.get_run_details(run_key=row["run_key"])
    assert (row["run_id"], detail.calls["tool_name"].to_list()) == (None, ["fetch"])
