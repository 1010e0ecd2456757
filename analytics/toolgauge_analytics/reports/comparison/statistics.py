"""Indexes the merged summary of a comparison, for look-up by side, tool and metric."""

from typing import Any, NamedTuple

import polars as pl

from toolgauge_analytics.engine.job import Summary
from toolgauge_analytics.metrics.aggregation import AggregationJob
from toolgauge_analytics.metrics.latency_histogram import LatencyDistribution
from toolgauge_analytics.metrics.registry import CALL_COUNT, METRICS
from toolgauge_analytics.metrics.table import add_all_tools_rows, build_metrics_table
from toolgauge_analytics.stats.intervals import RatioMoments
from toolgauge_analytics.stats.noisy_or import fit_blame_shares, sum_blame_by_cause

# A side, a tool, and the name of a ratio, a cause or a kind of duplicate.
_LookupKey = tuple[str, str | None, str]


class ComparisonPair(NamedTuple):
    baseline: str
    candidate: str


class RunCounts(NamedTuple):
    runs: float = 0
    graded_runs: float = 0
    failed_runs: float = 0


class BlameEstimate(NamedTuple):
    """The failed runs that are blamed on a tool, and the variance that the blame model adds to that count."""

    failed_runs: float = 0
    variance: float = 0


class DuplicateSums(NamedTuple):
    """The sum over runs of the squared duplicate count, and the number of duplicates with a business key."""

    squared_counts: float = 0
    keyed_count: int = 0


class ComparisonStatistics:
    """The statistics of both sides. The arguments are those of `build_metrics_table`.

    Attributes:
        summary: The summary of a job with `for_verdicts`.
        side_column: The column of its tables that identifies the side.
    """

    def __init__(
        self, job: AggregationJob, summary: Summary, duplicates: pl.DataFrame, inferred_replays: pl.DataFrame
    ) -> None:
        (side_column,) = job.population
        self.summary, self.side_column = summary, side_column
        blame_shares = fit_blame_shares(summary, job.population)
        table = build_metrics_table(job, summary, duplicates, inferred_replays, blame_shares)
        self._values: dict[tuple[str, str | None], dict[str, Any]] = {
            (row[side_column], row["tool_name"]): row for row in table.iter_rows(named=True)
        }
        run_counts = summary["runs"].select(side_column, *RunCounts._fields)
        self._run_counts = {row[0]: RunCounts(*row[1:]) for row in run_counts.iter_rows()}
        self._moments = self._index_moments()
        self._histograms = summary["latency"].partition_by(side_column, "tool_name", as_dict=True)
        self._blame = self._index_blame(sum_blame_by_cause(blame_shares, job.population))
        self._duplicate_sums = self._index_duplicates(duplicates)

    @property
    def tool_names(self) -> list[str]:
        return sorted({tool_name for _, tool_name in self._values if tool_name is not None})

    def get_run_counts(self, side: str) -> RunCounts:
        return self._run_counts.get(side, RunCounts())

    def get_value(self, side: str, tool_name: str | None, metric_name: str) -> float | None:
        """Return the metric's value, or None if it has none. A run-level metric ignores `tool_name`."""
        if METRICS[metric_name].level == "run":
            moments = self.get_moments(side, None, metric_name)
            return moments.ratio if moments else None
        return self._values.get((side, tool_name), {CALL_COUNT: 0}).get(metric_name)

    def get_call_count(self, side: str, tool_name: str | None = None) -> int:
        return int(self.get_value(side, tool_name, CALL_COUNT) or 0)

    def get_moments(self, side: str, tool_name: str | None, ratio_name: str) -> RatioMoments | None:
        """Return None if the ratio's denominator is zero."""
        return self._moments.get((side, tool_name, ratio_name))

    def get_latency_distribution(self, side: str, tool_name: str | None) -> LatencyDistribution:
        return LatencyDistribution(self._histograms[side, tool_name])

    def get_blame(self, side: str, tool_name: str | None, cause: str) -> BlameEstimate | None:
        """Return None if the tool has no unrecovered failure with this `cause`."""
        return self._blame.get((side, tool_name, cause))

    def get_duplicate_sums(self, side: str, tool_name: str | None, kind: str) -> DuplicateSums:
        return self._duplicate_sums.get((side, tool_name, kind), DuplicateSums())

    def _index_moments(self) -> dict[_LookupKey, RatioMoments]:
        keys = (self.side_column, "tool_name", "ratio_name")
        # In a run-level ratio, each run's denominator is 1.
        run_ratios = self.summary["run_ratios"].with_columns(
            tool_name=None,
            denominator_sum="run_count",
            denominator_squares="run_count",
            cross_products="numerator_sum",
        )
        return {
            row[:3]: RatioMoments(*row[3:])
            for ratios in (self.summary["ratios"], run_ratios)
            for row in ratios.select(*keys, *RatioMoments._fields).iter_rows()
        }

    def _index_blame(self, blame_by_cause: pl.DataFrame) -> dict[_LookupKey, BlameEstimate]:
        estimates: dict[_LookupKey, BlameEstimate] = {}
        for row in blame_by_cause.iter_rows(named=True):
            side, exposed_runs, blamed_runs = (
                row[self.side_column],
                row["exposed_runs"],
                row["unpruned_failed_runs"],
            )
            _, graded_runs, failed_runs = self.get_run_counts(side)
            # Blame is the failures among exposed runs, minus those that the background rate of the other
            # runs predicts. Both terms have sampling variance, even for a tool that causes no failures.
            background_rate = (failed_runs - blamed_runs + 0.5) / (graded_runs - blamed_runs + 1)
            binomial_variance = exposed_runs * background_rate * (1 - background_rate)
            variance = binomial_variance * graded_runs / (graded_runs - exposed_runs + 1)
            for tool_name in (row["tool_name"], None):
                key = side, tool_name, row["cause"]
                total = estimates.get(key, BlameEstimate())
                estimates[key] = BlameEstimate(total.failed_runs + blamed_runs, total.variance + variance)
        return estimates

    def _index_duplicates(self, duplicates: pl.DataFrame) -> dict[_LookupKey, DuplicateSums]:
        keys = (self.side_column, "tool_name", "kind")
        sums = (
            add_all_tools_rows(duplicates)
            .group_by(*keys, "run_key")
            .agg(duplicate_count=pl.len().cast(pl.Float64), keyed_count=pl.col("business_key").count())
            .group_by(keys)
            .agg(squared_counts=(pl.col("duplicate_count") ** 2).sum(), keyed_count=pl.sum("keyed_count"))
        )
        return {row[:3]: DuplicateSums(*row[3:]) for row in sums.iter_rows()}
