"""Runs jobs on one snapshot of the store, reusing the cached summaries of unchanged slices."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, TypeVar

import polars as pl

from toolgauge_analytics.engine.cache import CacheEntryId, SummaryCache
from toolgauge_analytics.engine.job import Job, Summary
from toolgauge_analytics.engine.key_search import KeySearch, run_key_search
from toolgauge_analytics.engine.queries import (
    EMPTY_SLICE_GROUP,
    ReadableSnapshot,
    SliceGroup,
    read_slice_versions,
)
from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS
from toolgauge_analytics.engine.tasks import SliceTask, map_with_cache, run_catalog_task, run_slice_task

T = TypeVar("T")

MERGE_FAN_IN = 8
_CATALOG_DIMENSIONS = (*ORIGIN_COLUMNS, "release")


class _UncachedNode(NamedTuple):
    """A node of the merge tree that must be computed: from `children`, or for a leaf from its slice."""

    entry_id: CacheEntryId
    children: list["Summary | _UncachedNode"]


class JobExecutor:
    """Runs jobs and key searches on `snapshot`. All its results describe one state of the store."""

    def __init__(self, snapshot: ReadableSnapshot) -> None:
        self._snapshot = snapshot
        self._slice_versions = read_slice_versions(snapshot)
        # A store with one slice is fast enough to read that it needs no cache directory.
        cache_directory = snapshot.cache_directory if len(self._slice_versions) > 1 else None
        self._cache = SummaryCache(snapshot.name, cache_directory)

    def get_or_compute(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, which is cached in memory under `key` until any slice changes."""
        entry_id = CacheEntryId("merged", key, tuple(self._slice_versions.items()))
        return self._cache.get_or_compute(entry_id, compute)

    @cached_property
    def catalog(self) -> pl.DataFrame:
        """The time range and row counts of each release in each slice. Jobs use it to skip slices."""
        tasks = {
            CacheEntryId("index", ("catalog", group.index), version): group
            for group, version in (self._group_versions or {EMPTY_SLICE_GROUP: ()}).items()
        }

        def build_catalog() -> pl.DataFrame:
            results = map_with_cache(self._snapshot, self._cache, run_catalog_task, tasks)
            return pl.concat(summary["catalog"] for _, summary in results).sort("slice", *_CATALOG_DIMENSIONS)

        return self.get_or_compute("catalog", build_catalog)

    def run_job(self, job: Job) -> Summary:
        """Return the merged summary of every slice in the job's scope.

        Summaries are merged as a tree over slice numbers, so memory is bounded and a changed slice
        invalidates only its ancestors.
        """
        # With no slice in scope, a slice that doesn't exist gives an empty summary with the right schema.
        tasks = list(self._iter_slice_tasks(job)) or [SliceTask(-1, "", job)]
        root_width = 1
        while tasks[0].slice_number // root_width != tasks[-1].slice_number // root_width:
            root_width *= MERGE_FAN_IN
        uncached_tasks: list[SliceTask] = []
        root = self._build_merge_tree(tasks, root_width, uncached_tasks)
        summary = self._evaluate_merge_tree(job, root, self._snapshot.map(run_slice_task, uncached_tasks))
        self._cache.evict_files()
        return summary

    def search_keys(self, search: KeySearch, *, skip_scan: bool = False) -> pl.DataFrame:
        """Return the result of `search` on the whole store.

        Set `skip_scan` if the catalog shows that the result is empty. No slice is then read.
        """
        group_versions = {} if skip_scan else self._group_versions
        return self.get_or_compute(
            search, lambda: run_key_search(self._snapshot, self._cache, search, group_versions)
        )

    @cached_property
    def _group_versions(self) -> dict[SliceGroup, Hashable]:
        groups = groupby(self._slice_versions.items(), lambda item: item[0] // SliceGroup.SLICE_COUNT)
        return {SliceGroup(index): tuple(slice_versions) for index, slice_versions in groups}

    def _iter_slice_tasks(self, job: Job) -> Iterator[SliceTask]:
        scope = job.scope
        slices = (
            self.catalog.filter(scope.build_dimension_filter(["release"]))
            .with_columns(is_in_scope=scope.build_dimension_filter(_CATALOG_DIMENSIONS))
            .group_by("slice", maintain_order=True)
            .agg(
                pl.col("first_seen").filter("is_in_scope").min(),
                pl.col("last_seen").filter("is_in_scope").max(),
                pl.col("untimed_rows").filter("is_in_scope").sum(),
                pl.col("keyed_calls").sum(),
                pl.col(_CATALOG_DIMENSIONS).unique(),
                pl.col("is_in_scope").any(),
            )
            .filter("is_in_scope")
        )
        for row in slices.iter_rows(named=True):
            since, until, first_seen, last_seen = (
                scope.since,
                scope.until,
                row["first_seen"],
                row["last_seen"],
            )
            if since and (not last_seen or last_seen < since):
                continue
            if until and (not first_seen or first_seen >= until):
                continue
            # Drop a bound that excludes nothing from this slice, so that a moving window hits the cache.
            if not row["untimed_rows"]:
                since = since if since and since > first_seen else None
                until = until if until and until <= last_seen else None
            slice_scope = replace(scope, since=since, until=until)
            # Drop the releases that the slice lacks, so that comparisons with a common side share entries.
            if scope.get_values("release"):
                slice_scope = slice_scope.restrict("release", *row["release"])
            constant_columns = tuple(
                (name, row[name][0]) for name in _CATALOG_DIMENSIONS if len(row[name]) == 1
            )
            if not row["keyed_calls"]:
                constant_columns += (("idempotency_key", None), ("idempotency_outcome", None))
            slice_version = self._slice_versions[row["slice"]]
            yield SliceTask(row["slice"], slice_version, job.with_scope(slice_scope), constant_columns)

    def _build_merge_tree(
        self, tasks: Sequence[SliceTask], width: int, uncached_tasks: list[SliceTask]
    ) -> Summary | _UncachedNode:
        """Return the node for `tasks`, which span `width` slice numbers. Append its uncached leaves."""
        is_leaf = len(tasks) == 1
        scopes = [task.job.scope for task in tasks]
        time_bounds = [(scope.since, scope.until) for scope in scopes]
        unbounded_scopes = tuple(dict.fromkeys(replace(scope, since=None, until=None) for scope in scopes))
        # The key says only whether there are time bounds, and the version has their values. Time windows of
        # a job therefore replace each other's entries, but not those of the same job without a window.
        has_since, has_until = map(any, zip(*time_bounds, strict=True))
        job_key = (tasks[0].job.with_scope(unbounded_scopes[0]), unbounded_scopes, has_since, has_until)
        entry_id = CacheEntryId(
            "slice" if is_leaf else "merged",
            (*job_key, tasks[0].slice_number, 1 if is_leaf else width),
            (*(task.slice_version for task in tasks), *time_bounds),
        )
        if (summary := self._cache.get(entry_id)) is not None:
            return summary
        if is_leaf:
            uncached_tasks.extend(tasks)
            return _UncachedNode(entry_id, [])
        child_width = width // MERGE_FAN_IN
        children = [
            self._build_merge_tree(list(child_tasks), child_width, uncached_tasks)
            for _, child_tasks in groupby(tasks, lambda task: task.slice_number // child_width)
        ]
        return _UncachedNode(entry_id, children)

    def _evaluate_merge_tree(
        self, job: Job, node: Summary | _UncachedNode, leaf_summaries: Iterator[Summary]
    ) -> Summary:
        if not isinstance(node, _UncachedNode):
            return node
        children = [self._evaluate_merge_tree(job, child, leaf_summaries) for child in node.children]
        return self._cache.put(
            node.entry_id, job.merge_summaries(children) if children else next(leaf_summaries)
        )
