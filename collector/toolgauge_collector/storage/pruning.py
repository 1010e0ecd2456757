"""Deleting old runs with all their observations, so that no report sees a partial run."""

from datetime import datetime
from functools import partial

import polars as pl

from toolgauge_collector.resolver.observation_deduplication import deduplicate_observations
from toolgauge_collector.schema.observations import KIND_GRADE
from toolgauge_collector.storage import materialization, packs
from toolgauge_collector.storage.closure import iter_closures
from toolgauge_collector.storage.sql import Cursor, open_transaction, run_query


def delete_old_runs(database: Cursor, before: datetime) -> dict[str, int]:
    """Delete the runs that ended before `before`, and return the number of `calls` and `runs` deleted.

    For data without timestamps, the time of its import is used.
    """
    block_size = materialization.PASS_ROWS
    with open_transaction(database) as cursor:
        blocks = packs.list_id_blocks(
            partial(run_query, cursor), block_size, f"oldest < TIMESTAMPTZ '{before.isoformat()}'"
        )
        initial_counts = materialization.count_resolved_rows(cursor)
    for first_id in blocks["block"] * block_size:
        with open_transaction(database) as cursor:
            rows = packs.read_id_range(partial(run_query, cursor), first_id, first_id + block_size - 1)
            for closure in iter_closures(cursor, rows.filter(before > packs.RETENTION_TIME)):
                _prune_closure(cursor, closure, before)
    with open_transaction(database) as cursor:
        final_counts = materialization.count_resolved_rows(cursor)
    return {table: initial_counts[table] - count for table, count in final_counts.items()}


def _prune_closure(cursor: Cursor, closure: pl.DataFrame, before: datetime) -> None:
    unique_rows = deduplicate_observations(closure)
    run_members = materialization.resolve_with_declared_tools(cursor, unique_rows).members.unique("id")
    ended_at = pl.col("started_at") + pl.duration(
        milliseconds=pl.col("latency_ms").fill_null(0).cast(pl.Int64)
    )
    is_in_run = pl.col("run_key").is_not_null()
    # A late grade does not extend the retention of its run.
    last_active_at = pl.when((pl.col("kind") != KIND_GRADE) | ~is_in_run).then(ended_at).max()
    # Observations are deleted by run, or by trace if they are in no run.
    group_key = pl.coalesce("run_key", pl.col("id").min().over("trace_key"))
    group_ended_at = pl.coalesce(last_active_at, pl.col("received_at").max()).over("group_key", "is_in_run")
    retained_rows = (
        unique_rows.join(run_members, on="id", how="left")
        .with_columns(group_key=group_key, is_in_run=is_in_run)
        .filter(group_ended_at >= before)
        .select(closure.columns)
    )
    if retained_rows.height < closure.height:
        # Exports publish this count, which tells the readers of a shared directory to clear their cache.
        cursor.execute("UPDATE internal.format SET prunings = prunings + 1")
        packs.delete_observations(cursor, materialization.find_removed_ids(closure, retained_rows)["id"])
        materialization.replace_resolved_rows(
            cursor, closure, materialization.resolve_with_declared_tools(cursor, retained_rows)
        )
