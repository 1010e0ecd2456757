"""A mergeable latency histogram with logarithmic buckets, and the run-level moments for a quantile test.

The aggregation is a group-by written in numpy for speed. tests/analytics/metrics/test_aggregation.py has the
equivalent in plain polars.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from toolgauge_analytics.metrics.predicates import HAS_LATENCY
from toolgauge_analytics.stats.intervals import RatioMoments
from toolgauge_analytics.stats.run_clusters import IndexArray, RunClusters, factorize_keys, sum_by_id

# A bucket's midpoint is within 0.5% of every value in it.
_LOG_BUCKET_WIDTH = math.log(1.0099)
_MIN_LATENCY_MS = 1e-6
_MEASURES = ("calls", "min_ms", "max_ms", "numerator_squares", "cross_products", "run_count")

LATENCY_MS = pl.when(HAS_LATENCY).then("latency_ms")


class LatencyAggregator:
    """Assigns each call to its bucket once, for aggregation under any number of groupings.

    Attributes:
        descending_sort_keys: For each call, a key that sorts the slowest first and null latencies last.
    """

    def __init__(self, latencies_ms: pl.Series) -> None:
        """`latencies_ms` has a value for each call, which is null if the call has no latency."""
        all_latencies_ms = latencies_ms.to_numpy()
        self._rows = np.flatnonzero(~np.isnan(all_latencies_ms)) if latencies_ms.has_nulls() else slice(None)
        self._latencies_ms = all_latencies_ms[self._rows]
        buckets = np.floor(np.log(self._latencies_ms.clip(_MIN_LATENCY_MS)) / _LOG_BUCKET_WIDTH).astype(
            np.intp
        )
        self._max_bucket = buckets.max() if len(buckets) else 0
        self._bucket_offsets = self._max_bucket - buckets
        self._bucket_count = self._bucket_offsets.max(initial=0) + 1
        self.descending_sort_keys: IndexArray = np.full(len(all_latencies_ms), self._bucket_count)
        self.descending_sort_keys[self._rows] = self._bucket_offsets

    def aggregate(self, group_ids: IndexArray, clusters: RunClusters | None) -> pl.DataFrame:
        """Return a row for each `group_id` and non-empty `bucket`, with `calls`, `min_ms` and `max_ms`.

        `clusters` must be ranked by `descending_sort_keys`. It adds the columns for `compute_tail_moments`.
        """
        cell_ids, cell_keys = factorize_keys(
            group_ids[self._rows] * self._bucket_count + self._bucket_offsets
        )
        cell_count = len(cell_keys)
        min_ms, max_ms = np.full(cell_count, np.inf), np.full(cell_count, -np.inf)
        np.minimum.at(min_ms, cell_ids, self._latencies_ms)
        np.maximum.at(max_ms, cell_ids, self._latencies_ms)
        measures = {"calls": sum_by_id(cell_ids, cell_count), "min_ms": min_ms, "max_ms": max_ms}
        if clusters:
            # The tail's threshold is known only after merging. If k calls of a cluster exceed a threshold,
            # they have the ranks 0 to k - 1, and the sum of 2 * rank + 1 over them is k². So summing these
            # columns over the buckets above any threshold gives the run-level moments for it.
            ranks = clusters.ranks[self._rows]
            cluster_sizes = clusters.sum_by_cluster(self._rows)[clusters.cluster_ids[self._rows]]
            measures["numerator_squares"] = 2 * sum_by_id(cell_ids, cell_count, ranks) + measures["calls"]
            measures["cross_products"] = sum_by_id(cell_ids, cell_count, cluster_sizes)
            measures["run_count"] = sum_by_id(cell_ids, cell_count, ranks == 0)
        nonempty_cells = np.flatnonzero(measures["calls"])
        cell_group_ids, bucket_offsets = np.divmod(cell_keys[nonempty_cells], self._bucket_count)
        return pl.DataFrame(
            {
                "group_id": cell_group_ids,
                "bucket": (self._max_bucket - bucket_offsets).astype(np.int32),
                **{name: values[nonempty_cells] for name, values in measures.items()},
            }
        )


def compute_percentiles(
    histogram: pl.DataFrame, keys: Sequence[str], percents: Mapping[str, int]
) -> pl.DataFrame:
    """Return a row for each group of `keys`, with a nearest-rank percentile for each name in `percents`.

    The result is exact for a bucket that has one distinct value.
    """
    midpoint_ms = ((pl.col("bucket") + 0.5) * _LOG_BUCKET_WIDTH).exp().clip("min_ms", "max_ms")
    calls = pl.col("calls")
    return (
        histogram.with_columns(midpoint_ms=midpoint_ms)
        .sort("bucket")
        .group_by(keys)
        .agg(
            pl.col("midpoint_ms").filter(calls.cum_sum() * 100 >= calls.sum() * percent).first().alias(name)
            for name, percent in percents.items()
        )
    )


class LatencyDistribution:
    """The histogram of one group, aggregated with clusters.

    A `tail_fraction` identifies a quantile by the fraction of calls above it: 0.05 for p95.
    """

    def __init__(self, histogram: pl.DataFrame) -> None:
        self._measures = {name: histogram[name].to_numpy() for name in _MEASURES}
        self._ascending_rows = np.argsort(histogram["bucket"].to_numpy())
        self._cumulative_calls = self._measures["calls"][self._ascending_rows].cumsum()

    def get_quantile_bounds(self, tail_fraction: float) -> tuple[float, float]:
        """Return the lower and upper bound of the quantile, in milliseconds."""
        row = self._ascending_rows[self._find_quantile_index(min(max(tail_fraction, 0), 1))]
        min_ms, max_ms = float(self._measures["min_ms"][row]), float(self._measures["max_ms"][row])
        return (0.0 if tail_fraction >= 1 else min_ms), (math.inf if tail_fraction <= 0 else max_ms)

    def compute_tail_moments(self, tail_fraction: float) -> RatioMoments:
        """Return the moments of the fraction of calls in the buckets above the quantile."""
        tail_rows = self._ascending_rows[self._find_quantile_index(tail_fraction) + 1 :]
        return RatioMoments(
            numerator_sum=float(self._measures["calls"][tail_rows].sum()),
            denominator_sum=float(self._measures["calls"].sum()),
            numerator_squares=float(self._measures["numerator_squares"][tail_rows].sum()),
            cross_products=float(self._measures["cross_products"][tail_rows].sum()),
            denominator_squares=float(self._measures["cross_products"].sum()),
            run_count=float(self._measures["run_count"].sum()),
        )

    def _find_quantile_index(self, tail_fraction: float) -> int:
        """Return the index of the first bucket that has at most `tail_fraction` of the calls above it."""
        rank = (1 - tail_fraction) * self._cumulative_calls[-1]
        return int(np.searchsorted(self._cumulative_calls, rank - 1e-9))
