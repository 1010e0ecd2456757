"""Incrementally updating the resolved tables (calls, pauses and runs) from the stored observations.

The work is done in passes of bounded size, each in one transaction.
"""

import uuid
from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from toolgauge_collector.resolver.observation_deduplication import deduplicate_observations
from toolgauge_collector.resolver.pipeline import ResolvedRows, resolve_observations
from toolgauge_collector.schema.observations import build_span_id_sql
from toolgauge_collector.schema.predicates import IS_PAUSE_SQL
from toolgauge_collector.storage import packs, write_buffer
from toolgauge_collector.storage.closure import iter_closures
from toolgauge_collector.storage.ddl import RESOLVED_TABLES
from toolgauge_collector.storage.sql import (
    Cursor,
    drop_null_columns,
    insert_rows,
    open_transaction,
    run_query,
)

SLICE_ROWS = 250_000
PASS_ROWS = 240_000  # Just under two of DuckDB's row groups.

# Receives the `id`, `trace_key` and `span_key` of observations that are deleted as duplicates of others.
DuplicatesCallback = Callable[[pl.DataFrame], None]
# The first id and the number of ids of consecutive observations.
_IdRange = tuple[int, int]


def run_passes(database: Cursor, on_duplicates: DuplicatesCallback) -> Iterator[int]:
    """Resolve the observations that were committed before this call, yielding each pass's row count."""
    with open_transaction(database) as cursor:
        buffered_ranges = write_buffer.list_batches(cursor)
        unresolved_ranges = cursor.execute(
            "SELECT first_id, last_id - first_id + 1 FROM internal.unresolved ORDER BY first_id"
        ).fetchall()

    for id_ranges in _group_into_passes(buffered_ranges):
        with open_transaction(database) as cursor:
            first_ids = [first_id for first_id, _ in id_ranges]
            _resolve_seed_rows(cursor, write_buffer.move_to_packs(cursor, first_ids), on_duplicates)
        yield sum(row_count for _, row_count in id_ranges)

    resolved_ids = pl.Series("id", dtype=pl.Int64)
    for id_ranges in _group_into_passes(unresolved_ranges):
        first_ids = [first_id for first_id, _ in id_ranges]
        last_id = max(first_id + row_count - 1 for first_id, row_count in id_ranges)
        with open_transaction(database) as cursor:
            seed_rows = packs.read_id_range(partial(run_query, cursor), first_ids[0], last_id)
            # Skip what an earlier pass resolved as related rows, such as the runs of a file of calls.
            if len(resolved_ids):
                seed_rows = seed_rows.filter(~seed_rows["id"].is_in(resolved_ids.implode()))
            resolved_ids = pl.concat([resolved_ids, *_resolve_seed_rows(cursor, seed_rows, on_duplicates)])
            cursor.execute(f"DELETE FROM internal.unresolved WHERE first_id IN {first_ids}")
        resolved_ids = resolved_ids.filter(resolved_ids > last_id)
        yield sum(row_count for _, row_count in id_ranges)


def find_removed_ids(observations: pl.DataFrame, remaining_rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `id` of each row of `observations` that is not in its subset `remaining_rows`."""
    ids = observations.select("id")
    if remaining_rows.height == ids.height:
        return ids.clear()
    return ids.join(remaining_rows.select("id"), on="id", how="anti")


def resolve_with_declared_tools(cursor: Cursor, observations: pl.DataFrame) -> ResolvedRows:
    """Resolve `observations` with the side-effect levels that are declared in the database."""
    return resolve_observations(observations, dict(cursor.execute("FROM internal.declared_tools").fetchall()))


def count_resolved_rows(cursor: Cursor) -> dict[str, int]:
    """Return the total number of `calls` and `runs`."""
    calls, runs = cursor.execute("SELECT sum(calls), sum(runs) FROM internal.slices").fetchall()[0]
    return {"calls": calls or 0, "runs": runs or 0}


def replace_resolved_rows(cursor: Cursor, observations: pl.DataFrame, new_rows: ResolvedRows) -> None:
    """Delete the rows whose `run_key` is the id of one of `observations`, and insert `new_rows`."""
    ids = observations.select("id")
    min_id, max_id = ids.select(min_id=pl.col("id").min(), max_id=pl.col("id").max()).row(0)
    # The bounds let DuckDB skip most row groups.
    condition = f"run_key BETWEEN {min_id} AND {max_id} AND run_key IN (SELECT id FROM ids)"
    count_deltas = []
    for table in RESOLVED_TABLES:
        deleted_rows = run_query(
            cursor, f"DELETE FROM internal.{table} WHERE {condition} RETURNING slice", ids=ids
        )
        count_deltas.append(_count_by_slice(deleted_rows, table, sign=-1))

    slices = run_query(cursor, "FROM internal.slices ORDER BY slice")
    slice_by_run = _assign_slices(new_rows, slices)
    is_pause = pl.sql_expr(IS_PAUSE_SQL)
    calls = new_rows.calls.join(slice_by_run, on="run_key", maintain_order="left")
    call_select_list = (
        f"* EXCLUDE (span_key) REPLACE (coalesce(span_id, {build_span_id_sql('span_key')}) AS span_id)"
    )
    for table, rows, select_list in (
        ("calls", calls.filter(~is_pause), call_select_list),
        ("pauses", calls.filter(is_pause), call_select_list),
        ("runs", new_rows.runs.join(slice_by_run, on="run_key", maintain_order="left"), "*"),
    ):
        insert_rows(cursor, table, drop_null_columns(rows, "span_id", "span_key"), select_list)
        count_deltas.append(_count_by_slice(rows, table, sign=1))
    _update_slices(cursor, slices, pl.concat(count_deltas, how="diagonal"))


def _group_into_passes(id_ranges: list[_IdRange]) -> Iterator[list[_IdRange]]:
    """Group consecutive ranges until they have at least `PASS_ROWS` rows."""
    group, group_row_count = [], 0
    for first_id, row_count in id_ranges:
        group.append((first_id, row_count))
        group_row_count += row_count
        if group_row_count >= PASS_ROWS:
            yield group
            group, group_row_count = [], 0
    if group:
        yield group


def _resolve_seed_rows(
    cursor: Cursor, seed_rows: pl.DataFrame, on_duplicates: DuplicatesCallback
) -> list[pl.Series]:
    """Resolve the closure of `seed_rows`, delete its duplicates, and return all of its ids."""
    is_new = pl.col("id") >= pl.lit(seed_rows["id"].min(), pl.Int64)
    resolved_ids = []
    for closure in iter_closures(cursor, seed_rows):
        unique_rows = deduplicate_observations(closure)
        duplicate_ids = find_removed_ids(closure, unique_rows)
        if duplicate_ids.height:
            packs.delete_observations(cursor, duplicate_ids["id"])
            keys = closure.select("id", "trace_key", "span_key")
            on_duplicates(keys.join(duplicate_ids, on="id", how="semi"))
        # The resolved rows are unchanged if exactly the new observations were deleted as duplicates.
        if unique_rows.select(is_new.any()).item() or not duplicate_ids.select(is_new.all()).item():
            replace_resolved_rows(cursor, closure, resolve_with_declared_tools(cursor, unique_rows))
        resolved_ids.append(closure["id"])
    packs.compact_small_packs(cursor)
    return resolved_ids


def _count_by_slice(rows: pl.DataFrame, column_name: str, sign: int) -> pl.DataFrame:
    return rows.group_by("slice").agg((pl.len().cast(pl.Int64) * sign).alias(column_name))


def _assign_slices(rows: ResolvedRows, slices: pl.DataFrame) -> pl.DataFrame:
    """Return a `slice` for each `run_key`: the last slice until it has `SLICE_ROWS` rows, then new ones."""
    last_slice, last_slice_row_count = (
        (0, 0) if slices.is_empty() else (slices["slice"][-1], slices["calls"][-1] + slices["runs"][-1])
    )
    run_sizes = pl.concat([rows.calls["run_key"], rows.runs["run_key"]]).value_counts().sort("run_key")
    offset = (
        pl.col("count").cast(pl.Int64).cum_sum() - pl.col("count") + min(last_slice_row_count, SLICE_ROWS)
    )
    return run_sizes.select("run_key", slice=(last_slice + offset // SLICE_ROWS).cast(pl.Int32))


def _update_slices(cursor: Cursor, slices: pl.DataFrame, count_deltas: pl.DataFrame) -> None:
    """Give each slice in `count_deltas` its new counts and a new version, or delete it if it is empty."""
    totals = pl.concat([slices.join(count_deltas, on="slice", how="semi"), count_deltas], how="diagonal")
    totals = totals.group_by("slice").agg(pl.col("calls", "runs").sum())
    run_query(cursor, "DELETE FROM internal.slices WHERE slice IN (SELECT slice FROM totals)", totals=totals)
    versions = pl.Series("version", [uuid.uuid4().hex for _ in range(totals.height)], dtype=pl.String)
    insert_rows(cursor, "slices", totals.with_columns(versions).filter(pl.col("calls") + pl.col("runs") > 0))
