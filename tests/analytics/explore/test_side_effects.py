"""The summary of writes."""

from tests.analytics.explore.helpers import find_run_ids
from tests.analytics.stores import create_data, make_call, make_run, make_timestamp
from toolgauge_analytics.explore import Explorer


def test_side_effect_summary_counts_each_category():
    def make_write(key, status="success", **fields):
        return make_call("refund", status, side_effect="write_high", business_key=key, **fields)

    runs = [
        make_run(make_write("A"), started_at=make_timestamp()),
        make_run(make_write("A"), make_write("A"), started_at=make_timestamp(hours=1), release="2"),
        make_run(
            make_write("B", "timeout"), make_write("B"), started_at=make_timestamp(hours=2), release="2"
        ),
        make_run(make_write("C", "rejected", idempotency_outcome="mismatch"), make_call(), release="2"),
        make_run(make_write("D", idempotency_key="k"), make_write("E", idempotency_key="k"), release="2"),
    ]
    explorer = Explorer(create_data(runs, slice_count=2))
    summary = explorer.compute_side_effects("2")
    duplicate_counts = {"duplicate": 2, "suspected": 1, "unknown": 1}
    assert summary.totals == {
        "writes": 7,
        "keyed": 3,
        "replayed": 1,
        "in_flight": 0,
        "mismatch": 1,
        **duplicate_counts,
    }
    assert summary.repeated_writes.select("business_key", "duplicate", "suspected").rows() == [
        ("A", 2, 0),
        ("B", 0, 1),
    ]
    assert (
        summary.unknown_outcomes["run_id"].to_list()
        == find_run_ids(explorer, kind="suspected")
        == ["run-00002"]
    )
    assert find_run_ids(explorer, kind="duplicate") == ["run-00001"]
    assert explorer.get_run_details("run-00001")[0].calls["earlier_run_id"].to_list() == [
        "run-00000",
        "run-00001",
    ]
