"""Cached reports equal uncached ones after any change to the store or damage to the cache."""

import random
import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.analytics.stores import InMemorySlicedStore, make_call, make_run, make_timestamp
from tests.support.commands import run_toolgauge_json
from tests.support.random_spans import assert_reports_equal, compute_reports, generate_spans, store_spans
from toolgauge_analytics import Data, connect
from toolgauge_analytics.engine import cache, executor
from toolgauge_analytics.engine.queries import SliceGroup
from toolgauge_analytics.engine.scope import Scope
from toolgauge_analytics.metrics.duplicates import find_duplicates
from toolgauge_collector import import_files
from toolgauge_collector.client.snapshot import Snapshot
from toolgauge_collector.storage import materialization
from toolgauge_collector.storage.local_store import LocalStore

FIRST_RUN_TIME = datetime(2026, 9, 21, 15, 13, tzinfo=UTC)
# Recorded for a query that has no slice parameter.
NO_SLICE = -1


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(materialization, "SLICE_ROWS", 40)
    monkeypatch.setattr(executor, "MERGE_FAN_IN", 2)


@pytest.fixture
def db(tmp_path):
    return Path(store_spans(tmp_path / "agent.duckdb", generate_spans(0)).target)


@pytest.fixture
def cache_directory(db):
    return Path(f"{db}.cache")


@pytest.fixture
def slices_read(monkeypatch):
    slice_numbers, original_sql = set(), Snapshot.sql

    def record_query(snapshot, query, params=None, **options):
        if params and "first_slice" in params:
            slice_numbers.update(range(params["first_slice"], params["last_slice"] + 1))
        else:
            slice_numbers.add((params or {}).get("slice", NO_SLICE))
        return original_sql(snapshot, query, params, **options)

    monkeypatch.setattr(Snapshot, "sql", record_query)
    return slice_numbers


def compute_uncached_reports(db, copy_name):
    """Compute the reports on a copy of `db`, which has no cache entries because its name differs."""
    return compute_reports(connect(shutil.copy(db, db.with_name(f"{copy_name}.duckdb"))))


@pytest.mark.parametrize("seed", range(2))
def test_cached_reports_equal_uncached_after_late_spans_resends_grades_and_pruning(seed, tmp_path):
    rng, db, spans = random.Random(seed), tmp_path / "agent.duckdb", generate_spans(seed, 50)
    late_spans = rng.sample(spans[:120], 12)
    grade_spans = [span for span in spans if span.span.name == "grade" and span not in late_spans]
    initial_spans = [span for span in spans[:120] if span not in late_spans + grade_spans]
    data = connect(store_spans(db, initial_spans).target)
    changes = [
        lambda: store_spans(db, late_spans),
        lambda: store_spans(db, grade_spans + rng.sample(spans[:120], 10)),
        lambda: store_spans(db, spans[120:]),
        lambda: data.connection.prune_runs(FIRST_RUN_TIME + timedelta(hours=rng.randrange(5, 20))),
        lambda: data.connection.declare_side_effects({"mail": "write_low"}),
    ]
    rng.shuffle(changes)
    assert compute_reports(data)["duplicates"].height
    for step, apply_change in enumerate(changes):
        apply_change()
        if rng.random() < 0.5:
            cache.clear_memory_cache()
        assert_reports_equal(compute_reports(data), compute_uncached_reports(db, step))


def test_disk_cache_is_private_and_reused_by_another_process(db, cache_directory, slices_read):
    command_output = run_toolgauge_json("compare", "1", "2", "--db", db)
    assert connect(db).compare("1", "2").rows.to_dicts() == command_output["rows"]
    assert slices_read == {NO_SLICE}
    assert cache_directory.stat().st_mode & 0o077 == 0


def test_new_write_invalidates_only_its_slice_group(db, slices_read):
    data = connect(db)
    data.metrics()
    csv_path = db.with_name("more.csv")
    csv_path.write_text("tool_name,result_status,business_key\nrefund,success,Z\n")
    import_files(data.connection, [csv_path], release="1", service="shop")
    slices_read.clear()
    data.metrics()
    last_slice = data.sql("SELECT max(slice) FROM internal.slices").item()
    assert last_slice >= SliceGroup.SLICE_COUNT
    group_start = last_slice - last_slice % SliceGroup.SLICE_COUNT
    assert slices_read == {NO_SLICE, *range(group_start, group_start + SliceGroup.SLICE_COUNT)}


def test_damaged_cache_files_are_ignored_and_pruning_deletes_the_directory(db, cache_directory):
    data = connect(db)
    expected = compute_reports(data)
    for index, path in enumerate(cache_directory.glob("*/*")):
        content = path.read_bytes()
        damaged_contents = [b"", content[: len(content) // 2], content[:100] + bytes(50) + content[150:]]
        path.write_bytes(damaged_contents[index % 3])
    cache.clear_memory_cache()
    assert_reports_equal(compute_reports(data), expected)
    data.connection.prune_runs(FIRST_RUN_TIME + timedelta(hours=3))
    assert not cache_directory.exists()


def test_report_succeeds_with_a_zero_disk_limit_or_an_unusable_directory(db, cache_directory, monkeypatch):
    monkeypatch.setattr(cache, "MAX_DISK_BYTES_PER_TIER", 0)
    expected = connect(db).metrics()
    assert not list(cache_directory.glob("slice/*"))
    shutil.rmtree(cache_directory)
    cache_directory.write_text("not a directory")
    cache.clear_memory_cache()
    assert connect(db).metrics().equals(expected)


@pytest.mark.parametrize("is_directory_recreated", [False, True])
def test_report_that_started_before_a_prune_writes_no_cache_files(
    db, cache_directory, is_directory_recreated
):
    with closing(LocalStore(db)) as store, Snapshot(store) as snapshot_before_prune:
        stale_executor = executor.JobExecutor(snapshot_before_prune)
        assert store.prune_runs(FIRST_RUN_TIME + timedelta(days=9))["calls"]
        if is_directory_recreated:
            cache.SummaryCache("another report", cache_directory)
        assert find_duplicates(stale_executor, Scope()).height
    assert list(cache_directory.glob("*/*")) == []


def test_order_of_simultaneous_writes_is_independent_of_which_slice_is_cached():
    def make_refund_run(tool_version):
        refund = make_call("refund", business_key="A", idempotency_key="k", tool_version=tool_version)
        return make_run(refund, is_outside_run=True, started_at=make_timestamp())

    runs = [make_refund_run("1"), make_run(), make_run(), make_run(), make_refund_run("2")]
    store = InMemorySlicedStore(runs, slice_count=5)
    store.clear_span_ids()
    expected = Data(store).metrics(by="tool_version")
    assert expected["dup_side_effect_count"].sum() == 1
    for slice_number in (0, 4):
        store.change_slice_version(slice_number)
        assert Data(store).metrics(by="tool_version").equals(expected)
