"""Which slices a job reads."""

from tests.analytics.stores import InMemorySlicedStore, make_call, make_run, make_timestamp
from toolgauge_analytics import Data


def get_slices_read(store):
    return {params["slice"] for query, params in store.queries if "latency_ms" in query}


def test_job_with_a_moving_window_rereads_only_the_changed_slice():
    runs = [make_run(make_call(), started_at=make_timestamp(hours=hour)) for hour in range(20)]
    store = InMemorySlicedStore(runs, slice_count=20)
    data = Data(store)
    assert data.metrics(since=make_timestamp(hours=2, minutes=1))["calls"][0] == 17
    assert get_slices_read(store) == set(range(3, 20))
    store.queries.clear()
    store.change_slice_version(11)
    assert data.metrics(since=make_timestamp(hours=2, minutes=2))["calls"][0] == 17
    assert get_slices_read(store) == {11}
