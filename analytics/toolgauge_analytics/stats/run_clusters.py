"""Group-by primitives on numpy arrays, for sums over clusters.

A cluster is the calls of one run in one group. They are correlated, so variances need sums per cluster.
Most clusters have one call, and a hash group-by on them costs several times more than a sort and a count.
tests/analytics/metrics/test_aggregation.py specifies the results in plain polars.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

IndexArray = NDArray[np.intp]
FloatArray = NDArray[np.float64]
RowSelector = IndexArray | slice


class RunClusters:
    """Assigns each call to its cluster.

    Attributes:
        cluster_ids: For each call, the row index of the first call of its cluster.
        ranks: For each call, its zero-based position in its cluster, in order of `sort_keys`.
    """

    def __init__(self, group_ids: IndexArray, run_ids: IndexArray, sort_keys: IndexArray) -> None:
        """Each argument has one small non-negative integer per call."""
        cluster_keys = run_ids * get_id_count(group_ids)
        cluster_keys += group_ids
        composite_keys = cluster_keys * get_id_count(sort_keys)
        composite_keys += sort_keys
        order = composite_keys.argsort(
            kind="stable"
        )  # The fastest kind here: calls are nearly sorted by run.
        sorted_keys = cluster_keys.take(order, out=composite_keys, mode="clip")
        is_cluster_start = np.ones(len(order), np.bool_)
        np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=is_cluster_start[1:])
        # The initial values below are correct for each cluster's first call, so only the others are updated.
        later_positions = np.flatnonzero(~is_cluster_start)
        is_second_call = np.diff(later_positions, prepend=-2) > 1
        start_positions = np.maximum.accumulate(np.where(is_second_call, later_positions - 1, 0))
        self.cluster_ids: IndexArray = np.arange(len(order))
        self.cluster_ids[order[later_positions]] = order[start_positions]
        self.ranks: IndexArray = np.zeros_like(order)
        self.ranks[order[later_positions]] = later_positions - start_positions

    def sum_by_cluster(self, rows: RowSelector, values: FloatArray | None = None) -> FloatArray:
        """Return the sum of `values` (by default the count) of the calls in `rows`, indexed by cluster id."""
        return sum_by_id(self.cluster_ids[rows], len(self.cluster_ids), values)


def to_index_array(values: pl.Series) -> IndexArray:
    return values.cast(pl.Int64).to_numpy()


def sum_by_id(ids: IndexArray, id_count: int, values: NDArray[Any] | None = None) -> FloatArray:
    """Return the sum of `values` (by default the count) for each id in `range(id_count)`."""
    if id_count == 1:
        return np.array([len(ids) if values is None else values.sum()], np.float64)
    return np.bincount(ids, values, id_count).astype(np.float64, copy=False)


def factorize_keys(keys: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Return an id for each of `keys` that is small enough to index an array, and the key of each id."""
    if (id_count := get_id_count(keys)) <= 4 * len(keys):
        return keys, np.arange(id_count)
    distinct_keys, ids = np.unique(keys, return_inverse=True)
    return ids, distinct_keys


def get_id_count(ids: IndexArray) -> int:
    """Return the length of an array that each of `ids` can index."""
    return int(ids.max(initial=0)) + 1
