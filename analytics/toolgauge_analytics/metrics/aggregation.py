"""The main job: it aggregates one slice into the sums that metrics, blame and verdicts are computed from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from toolgauge_analytics.engine.job import (
    MergeFunctions,
    ScopedJob,
    Summary,
    collect_summary,
    count_rows,
    sum_measures,
)
from toolgauge_analytics.engine.scope import TOOL_DIMENSIONS, add_label_columns
from toolgauge_analytics.metrics.definition import RunRatio
from toolgauge_analytics.metrics.latency_histogram import LATENCY_MS, LatencyAggregator
from toolgauge_analytics.metrics.predicates import (
    HAS_OUTCOME,
    RUN_FAILED,
    find_candidate_causes,
    find_failed_calls,
    get_required_columns,
    select_calls,
    select_runs,
)
from toolgauge_analytics.metrics.ratios import RatioAggregator
from toolgauge_analytics.metrics.registry import METRICS
from toolgauge_analytics.stats.run_clusters import IndexArray, RunClusters, to_index_array


@dataclass(frozen=True)
class AggregationJob(ScopedJob):
    """Aggregates calls by the columns in `by`. Blame is fitted separately for each group of `population`.

    The summary has these tables:

    - `ratios`: the sums of each ratio over calls.
    - `latency`: the latency histogram.
    - `runs`: the counts of `runs`, `graded_runs` (those with an outcome) and `failed_runs`.
    - `cause_sets`: the `runs` and `failed_runs` with each set of unrecovered failures.
    - `exposures`: the `failed_runs` with each candidate cause of each set.

    With `for_verdicts`, `by` must end with `tool_name`. `ratios` and `latency` then add run-level moments,
    and rows with a null `tool_name` for all tools together. There are three more tables:

    - `run_ratios`: the sums of each run-level metric.
    - `tasks`: the `graded_runs` and `failed_runs` of each task.
    - `traffic`: the `calls` in each minute, with the first and last start time in epoch seconds.
    """

    by: tuple[str, ...]
    population: tuple[str, ...]
    for_verdicts: bool = False

    merge_functions: ClassVar[MergeFunctions] = {
        "min_ms": pl.Expr.min,
        "max_ms": pl.Expr.max,
        "min_second": pl.Expr.min,
        "max_second": pl.Expr.max,
    }

    @property
    def run_dimensions(self) -> list[str]:
        """The group-by columns that have one value for each run."""
        run_level_columns = (name for name in self.by if name not in TOOL_DIMENSIONS)
        return list(dict.fromkeys([*self.population, *run_level_columns]))

    @property
    def columns(self) -> set[str]:
        columns = get_required_columns(self.scope, [*self.by, *self.population])
        for metric in METRICS.values():
            if metric.level == "tool" or self.for_verdicts:
                columns |= metric.source_columns
        return columns | {"task_id"} if self.for_verdicts else columns

    def __call__(self, calls: pl.DataFrame, runs: pl.DataFrame) -> Summary:
        calls = add_label_columns(calls, [*self.scope.dimensions, *self.by, *self.population])
        # Recovery depends on the whole run, so failed calls are classified before the scope is applied.
        failed_calls = find_failed_calls(calls, runs)
        selected_calls = select_calls(calls, self.scope)
        selected_runs = select_runs(calls, runs, self.scope, self.run_dimensions)

        lazy_tables = self._aggregate_runs(selected_runs, find_candidate_causes(failed_calls))
        if self.for_verdicts:
            lazy_tables |= self._aggregate_for_verdicts(selected_calls, selected_runs)
        call_tables = self._aggregate_calls(selected_calls, select_calls(failed_calls, self.scope))
        return call_tables | collect_summary(lazy_tables)

    def _aggregate_calls(self, calls: pl.DataFrame, failed_calls: pl.DataFrame) -> Summary:
        groups, (call_group_ids, failed_call_group_ids) = _assign_group_ids(self.by, calls, failed_calls)
        # Each grouping set has its keys, and its group id for each of `groups`.
        grouping_sets = [(groups, np.arange(groups.height))]
        if self.for_verdicts:
            sides, (side_ids,) = _assign_group_ids(self.by[:-1], groups)
            grouping_sets.append((sides, side_ids))
        aggregators = [
            (_CallAggregator(calls, failed_calls_only=False), call_group_ids),
            (_CallAggregator(failed_calls, failed_calls_only=True), failed_call_group_ids),
        ]

        tables: dict[str, list[pl.DataFrame]] = {"ratios": [], "latency": []}
        for keys, id_mapping in grouping_sets:
            for aggregator, group_ids in aggregators:
                for name, table in aggregator.iter_tables(id_mapping[group_ids], self.for_verdicts):
                    tables[name].append(keys[table["group_id"]].hstack(table.drop("group_id")))
        return {name: pl.concat(frames, how="diagonal", rechunk=True) for name, frames in tables.items()}

    def _aggregate_runs(self, runs: pl.DataFrame, candidate_causes: pl.DataFrame) -> dict[str, pl.LazyFrame]:
        tool_dimensions = [name for name in self.by if name not in self.run_dimensions]
        graded_runs = runs.lazy().filter(HAS_OUTCOME).select("run_key", "outcome", *self.run_dimensions)
        causes = candidate_causes.lazy().select(
            "run_key",
            "cause_set",
            "candidate_cause",
            *tool_dimensions,
            is_tool_in_scope=self.scope.build_dimension_filter(["tool_name"]),
        )
        graded_causes = graded_runs.join(causes, "run_key")
        return {
            "runs": runs.lazy()
            .group_by(self.run_dimensions)
            .agg(count_rows("runs"), *sum_measures(graded_runs=HAS_OUTCOME, failed_runs=RUN_FAILED)),
            "cause_sets": graded_causes.filter(pl.col("run_key").is_first_distinct())
            .group_by(*self.population, "cause_set")
            .agg(count_rows("runs"), *sum_measures(failed_runs=RUN_FAILED)),
            "exposures": graded_causes.filter(RUN_FAILED, "is_tool_in_scope")
            .group_by(*self.run_dimensions, *tool_dimensions, "cause_set", "candidate_cause")
            .agg(count_rows("failed_runs")),
        }

    def _aggregate_for_verdicts(self, calls: pl.DataFrame, runs: pl.DataFrame) -> dict[str, pl.LazyFrame]:
        epoch_second = pl.col("started_at").dt.epoch("us") / 1e6
        return {
            "run_ratios": pl.concat(
                self._aggregate_run_ratio(runs, name, metric.formula)
                for name, metric in METRICS.items()
                if isinstance(metric.formula, RunRatio)
            ),
            "tasks": runs.lazy()
            .drop_nulls(["task_id", "outcome"])
            .group_by(*self.population, "task_id")
            .agg(count_rows("graded_runs"), *sum_measures(failed_runs=RUN_FAILED)),
            "traffic": calls.lazy()
            .drop_nulls("started_at")
            .group_by(*self.population, minute=(epoch_second // 60).cast(pl.Int64))
            .agg(count_rows("calls"), min_second=epoch_second.min(), max_second=epoch_second.max()),
        }

    def _aggregate_run_ratio(self, runs: pl.DataFrame, name: str, ratio: RunRatio) -> pl.LazyFrame:
        numerator = pl.col("numerator")
        return (
            runs.lazy()
            .filter(ratio.condition)
            .select(*self.population, numerator=ratio.numerator.cast(pl.Float64))
            .group_by(self.population)
            .agg(
                count_rows("run_count"),
                *sum_measures(numerator_sum=numerator, numerator_squares=numerator**2),
            )
            .with_columns(ratio_name=pl.lit(name))
        )


def _assign_group_ids(keys: Sequence[str], *frames: pl.DataFrame) -> tuple[pl.DataFrame, list[IndexArray]]:
    """Return the distinct `keys` of the first frame, and for each frame its rows' indexes into them.

    A group is identified by the 64-bit hash of its keys. A collision would merge two groups, with a
    probability of about 3e-10 for 100,000 groups in one slice.
    """
    row_hashes = [frame.select(keys).hash_rows() for frame in frames]
    first_rows = row_hashes[0].arg_unique()
    group_hashes = row_hashes[0].gather(first_rows)
    groups = frames[0].select(keys)[first_rows.gather(group_hashes.arg_sort())]
    return groups, [to_index_array(group_hashes.sort().search_sorted(hashes)) for hashes in row_hashes]


class _CallAggregator:
    """Aggregates the ratios and, unless `failed_calls_only`, the latencies of `calls`."""

    def __init__(self, calls: pl.DataFrame, *, failed_calls_only: bool) -> None:
        self._run_ids = to_index_array(calls["run_key"].rank("dense"))
        self._ratios = RatioAggregator(calls, failed_calls_only=failed_calls_only)
        self._latencies = (
            None if failed_calls_only else LatencyAggregator(calls.select(LATENCY_MS).to_series())
        )

    def iter_tables(self, group_ids: IndexArray, with_moments: bool) -> Iterator[tuple[str, pl.DataFrame]]:
        sort_keys = self._latencies.descending_sort_keys if self._latencies else np.zeros_like(group_ids)
        clusters = RunClusters(group_ids, self._run_ids, sort_keys) if with_moments else None
        yield "ratios", self._ratios.aggregate(group_ids, clusters)
        if self._latencies:
            yield "latency", self._latencies.aggregate(group_ids, clusters)
