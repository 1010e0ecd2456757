"""Computes the numerator and denominator of every ratio over calls, and the moments that its test needs.

This is a group-by written in numpy for speed. tests/analytics/metrics/test_aggregation.py has the equivalent
in plain polars.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from toolgauge_analytics.metrics.definition import WRITES, CallPopulation, CallRatio
from toolgauge_analytics.metrics.predicates import HAS_IDEMPOTENCY_KEY
from toolgauge_analytics.metrics.registry import METRICS
from toolgauge_analytics.stats.run_clusters import (
    FloatArray,
    IndexArray,
    RowSelector,
    RunClusters,
    get_id_count,
    sum_by_id,
    to_index_array,
)

# Two ratios that are not metrics. Their denominators count the calls and the writes.
ALL_CALLS_RATIO = "all_calls_ratio"
KEYED_WRITES_RATIO = "keyed_writes_ratio"
_AUXILIARY_RATIOS = {
    ALL_CALLS_RATIO: CallRatio(pl.lit(True)),
    KEYED_WRITES_RATIO: CallRatio(HAS_IDEMPOTENCY_KEY, WRITES),
}


def get_call_ratios() -> dict[str, CallRatio]:
    """Return every ratio that the table `ratios` of a summary has rows for, by name."""
    ratios = {name: metric.call_ratio for name, metric in METRICS.items() if metric.call_ratio}
    return ratios | _AUXILIARY_RATIOS


class _SparseNumerator(NamedTuple):
    """A ratio's numerator for each call, as a `default_value` (0 or 1) and the `deviations` at `rows`."""

    ratio_name: str
    default_value: int
    rows: IndexArray
    deviations: FloatArray

    @classmethod
    def from_series(cls, values: pl.Series, is_in_population: pl.Series) -> Self:
        if values.has_nulls():
            values = values.fill_null(strategy="zero")
        default_value = int(values.sum() > len(values) / 2)
        is_deviation = values != (bool(default_value) if values.dtype == pl.Boolean else default_value)
        rows = (is_deviation & is_in_population).arg_true()
        deviations = values.gather(rows).cast(pl.Float64).to_numpy() - default_value
        return cls(values.name, default_value, to_index_array(rows), deviations)


class RatioAggregator:
    """Evaluates each ratio's expressions on `calls` once, for aggregation under any number of groupings."""

    def __init__(self, calls: pl.DataFrame, *, failed_calls_only: bool) -> None:
        """`failed_calls_only` says that `calls` is from `find_failed_calls`, and selects the ratios on it."""
        expressions: dict[CallPopulation, dict[str, pl.Expr]] = defaultdict(dict)
        for name, ratio in get_call_ratios().items():
            if ratio.population.failed_calls_only == failed_calls_only:
                expressions[ratio.population][name] = ratio.numerator

        # Each denominator's rows and numerators. The populations that have every call share the key None.
        self._denominators: dict[CallPopulation | None, tuple[RowSelector, list[_SparseNumerator]]] = {}
        for population, numerators in expressions.items():
            values = calls.with_columns(is_in_population=population.condition, **numerators)
            is_in_population = values["is_in_population"].fill_null(False)
            has_every_call = is_in_population.all()
            rows = slice(None) if has_every_call else to_index_array(is_in_population.arg_true())
            self._denominators.setdefault(None if has_every_call else population, (rows, []))[1].extend(
                _SparseNumerator.from_series(values[name], is_in_population) for name in numerators
            )

    def aggregate(self, group_ids: IndexArray, clusters: RunClusters | None) -> pl.DataFrame:
        """Return a row for each `group_id` and `ratio_name` whose denominator is not zero.

        It has `numerator_sum` and `denominator_sum` and, with `clusters`, the other fields of `RatioMoments`.
        """
        ratio_names, sums = zip(*self._iter_sums(group_ids, clusters), strict=True)
        columns = {name: np.concatenate([ratio_sums[name] for ratio_sums in sums]) for name in sums[0]}
        nonempty_rows = np.flatnonzero(columns["denominator_sum"])
        ratio_indexes, row_group_ids = np.divmod(nonempty_rows, get_id_count(group_ids))
        return pl.DataFrame(
            {
                "group_id": row_group_ids,
                "ratio_name": pl.Series(ratio_names)[ratio_indexes],
                **{name: values[nonempty_rows] for name, values in columns.items()},
            }
        )

    def _iter_sums(
        self, group_ids: IndexArray, clusters: RunClusters | None
    ) -> Iterator[tuple[str, dict[str, FloatArray]]]:
        """Yield each ratio's name and its sums, as arrays that are indexed by group id."""
        group_count = get_id_count(group_ids)
        for population_rows, numerators in self._denominators.values():
            denominator_sum = sum_by_id(group_ids[population_rows], group_count)
            if clusters:
                # A cluster's id is the row of its first call, so `group_ids` also gives each cluster's group.
                cluster_sizes = clusters.sum_by_cluster(population_rows)
                denominator_squares = sum_by_id(group_ids, group_count, cluster_sizes * cluster_sizes)
                run_count = sum_by_id(group_ids, group_count, cluster_sizes > 0)
            for ratio_name, default_value, rows, deviations in numerators:
                row_group_ids = group_ids[rows]
                deviation_sum = sum_by_id(row_group_ids, group_count, deviations)
                sums = {
                    "numerator_sum": default_value * denominator_sum + deviation_sum,
                    "denominator_sum": denominator_sum,
                }
                if clusters:
                    # A cluster's numerator is default_value * its size + the sum of its deviations. Expand
                    # its square (default_value² = default_value) and its product with the size.
                    cluster_ids = clusters.cluster_ids[rows]
                    cluster_deviations = clusters.sum_by_cluster(rows, deviations)[cluster_ids]
                    deviation_squares = sum_by_id(row_group_ids, group_count, deviations * cluster_deviations)
                    deviation_size_products = sum_by_id(
                        row_group_ids, group_count, deviations * cluster_sizes[cluster_ids]
                    )
                    default_terms = default_value * (denominator_squares + 2 * deviation_size_products)
                    sums |= {
                        "numerator_squares": default_terms + deviation_squares,
                        "cross_products": default_value * denominator_squares + deviation_size_products,
                        "denominator_squares": denominator_squares,
                        "run_count": run_count,
                    }
                yield ratio_name, sums
