"""Units of work for `snapshot.map`, which runs them in a thread of this process or on a cluster's worker."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import polars as pl

from toolgauge_analytics.engine.cache import CacheEntryId, SummaryCache
from toolgauge_analytics.engine.job import Job, Summary
from toolgauge_analytics.engine.queries import (
    TABLE_COLUMNS,
    ReadableSnapshot,
    SliceGroup,
    TableName,
    read_catalog,
    read_slice,
)

T = TypeVar("T")


class SliceTask(NamedTuple):
    """One job on one slice.

    Attributes:
        constant_columns: The columns, with their values, that the catalog shows to be constant in the rows
            that the job reads. They are not loaded from the store.
    """

    slice_number: int
    slice_version: str
    job: Job
    constant_columns: tuple[tuple[str, str | None], ...] = ()


def run_slice_task(snapshot: ReadableSnapshot, task: SliceTask) -> Summary:
    job = task.job
    job_columns, releases = job.columns, job.scope.get_values("release") or ()

    def load_table(table: TableName, tool_name: str | None = None) -> pl.DataFrame:
        columns = job_columns & TABLE_COLUMNS[table]
        literals = {
            name: pl.lit(value, pl.String) for name, value in task.constant_columns if name in columns
        }
        stored_columns = sorted(columns - literals.keys() | {"run_key"})
        rows = read_slice(snapshot, table, task.slice_number, stored_columns, releases, tool_name)
        return rows.with_columns(**literals)

    return job(load_table("calls", job.only_tool), load_table("runs"))


def run_catalog_task(snapshot: ReadableSnapshot, group: SliceGroup) -> Summary:
    return {"catalog": read_catalog(snapshot, group)}


def map_with_cache(
    snapshot: ReadableSnapshot,
    cache: SummaryCache,
    run_task: Callable[[ReadableSnapshot, T], Summary],
    tasks: dict[CacheEntryId, T],
) -> Iterator[tuple[T, Summary]]:
    """Yield each of `tasks` with its result: first the cache hits, then the misses as they complete."""
    uncached_tasks = {}
    for entry_id, task in tasks.items():
        if (summary := cache.get(entry_id)) is None:
            uncached_tasks[entry_id] = task
        else:
            yield task, summary
    summaries = snapshot.map(run_task, list(uncached_tasks.values()))
    for (entry_id, task), summary in zip(uncached_tasks.items(), summaries, strict=True):
        yield task, cache.put(entry_id, summary)
    cache.evict_files()
