"""Finds the writes that share a key with another write, in any slice, for computations that span runs.

Each slice group has a cached, sorted array of its writes' key hashes. Only those arrays are searched as a
whole, so new data costs a read of its own slice group and of the groups that have one of its keys.

Two levels of hash partitioning bound the memory: the search for repeated hashes takes one partition (by the
low bits) at a time, and that partition's writes are processed one batch (by the high bits) at a time.
"""

import hashlib
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from toolgauge_analytics.engine.cache import CacheEntryId, SummaryCache
from toolgauge_analytics.engine.job import Summary
from toolgauge_analytics.engine.queries import (
    EMPTY_SLICE_GROUP,
    ReadableSnapshot,
    SliceGroup,
    WriteKeyQuery,
    read_write_key_hashes,
    read_writes_by_key_hash,
)
from toolgauge_analytics.engine.tasks import map_with_cache

HashArray = NDArray[np.uint64]

MAX_HASHES_PER_PARTITION = 16_000_000
MAX_WRITES_PER_BATCH = 500_000

_NO_HASHES: HashArray = np.empty(0, np.uint64)


class KeySearch(NamedTuple):
    """A computation on the writes that share a key.

    Attributes:
        name: Identifies the search in the cache.
        key_query: Defines the key.
        columns: The columns that `process_writes` needs.
        process_writes: Computes the result rows from a frame that has all the writes of some keys.
    """

    name: str
    key_query: WriteKeyQuery
    columns: tuple[str, ...]
    process_writes: Callable[[pl.DataFrame], pl.DataFrame]


class _KeySearchTask(NamedTuple):
    search: KeySearch
    group: SliceGroup
    key_hashes: HashArray = _NO_HASHES


def run_key_search(
    snapshot: ReadableSnapshot,
    cache: SummaryCache,
    search: KeySearch,
    group_versions: Mapping[SliceGroup, Hashable],
) -> pl.DataFrame:
    """Return the concatenated results of `search.process_writes` for the groups in `group_versions`."""
    results = []
    for partition, hashes_by_group in enumerate(_iter_partitions(snapshot, cache, search, group_versions)):
        distinct_hashes = {
            group: np.unique(hashes) for group, hashes in hashes_by_group.items() if len(hashes)
        }
        tasks = {
            CacheEntryId(
                "index",
                (search.name, group, partition),
                (group_versions.get(group), hashlib.sha256(hashes.data).hexdigest()),
            ): _KeySearchTask(search, group, hashes)
            for group, hashes in sorted(distinct_hashes.items() or [(EMPTY_SLICE_GROUP, _NO_HASHES)])
        }
        # Only the first batch reads the store. The others hit the cache, which keeps the store reads linear.
        batch_count = math.ceil(sum(map(len, hashes_by_group.values())) / MAX_WRITES_PER_BATCH) or 1
        for batch in range(batch_count):
            entry_id = CacheEntryId("merged", (search.name, partition, batch), (batch_count, *tasks))
            if (summary := cache.get(entry_id)) is None:
                is_in_batch = pl.col("key_hash") // 2**32 % batch_count == batch
                loaded_groups = map_with_cache(snapshot, cache, _load_writes, tasks)
                writes = pl.concat(
                    (tables["writes"].filter(is_in_batch) for _, tables in loaded_groups), rechunk=True
                )
                summary = cache.put(entry_id, {"results": search.process_writes(writes.drop("key_hash"))})
            results.append(summary["results"])
    return pl.concat(results)


def _load_key_hashes(snapshot: ReadableSnapshot, task: _KeySearchTask) -> Summary:
    writes = read_write_key_hashes(snapshot, task.group, task.search.key_query)
    # A write that is always selected is listed twice, so that its hash counts as repeated.
    writes = pl.concat([writes, writes.filter("is_always_selected")])
    return {"key_hashes": writes.select("key_hash").sort("key_hash").rechunk()}


def _load_writes(snapshot: ReadableSnapshot, task: _KeySearchTask) -> Summary:
    search, group, key_hashes = task
    writes = read_writes_by_key_hash(snapshot, group, search.key_query, key_hashes.tolist(), search.columns)
    return {"writes": writes}


def _iter_partitions(
    snapshot: ReadableSnapshot,
    cache: SummaryCache,
    search: KeySearch,
    group_versions: Mapping[SliceGroup, Hashable],
) -> Iterator[dict[SliceGroup, HashArray]]:
    """Yield, for each hash partition, the repeated hashes in each slice group."""
    tasks = {
        CacheEntryId("index", (search.name, group), version): _KeySearchTask(search, group)
        for group, version in group_versions.items()
    }

    def iter_group_hashes() -> Iterator[tuple[SliceGroup, HashArray]]:
        for task, summary in map_with_cache(snapshot, cache, _load_key_hashes, tasks):
            yield task.group, summary["key_hashes"].to_series().to_numpy()

    hash_count = sum(len(hashes) for _, hashes in iter_group_hashes())
    partition_count = math.ceil(hash_count / MAX_HASHES_PER_PARTITION) or 1
    for partition in range(partition_count):
        yield _find_repeated_hashes(
            {
                group: _select_partition(hashes, partition, partition_count)
                for group, hashes in iter_group_hashes()
            }
        )


def _select_partition(hashes: HashArray, partition: int, partition_count: int) -> HashArray:
    return hashes if partition_count == 1 else hashes[hashes % np.uint64(partition_count) == partition]


def _find_repeated_hashes(hashes_by_group: dict[SliceGroup, HashArray]) -> dict[SliceGroup, HashArray]:
    all_hashes = np.concatenate([_NO_HASHES, *hashes_by_group.values()])
    all_hashes.sort()
    repeated_hashes = all_hashes[1:][all_hashes[1:] == all_hashes[:-1]]
    if not len(repeated_hashes):
        return {}
    # Each group's hashes are sorted, which lets `searchsorted` start where the previous search ended.
    return {
        group: hashes[repeated_hashes.take(repeated_hashes.searchsorted(hashes), mode="clip") == hashes]
        for group, hashes in hashes_by_group.items()
    }
