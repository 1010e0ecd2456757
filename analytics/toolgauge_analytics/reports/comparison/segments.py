"""The job that breaks down each regression's adverse events by segment, minute, error and run.

An observation is a call or run in the metric's denominator, and an adverse event is what makes the metric
worse, such as a failed call. A segment is one value of a dimension, such as a model or a label.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import polars as pl

from toolgauge_analytics.engine.job import MergeFunctions, ScopedJob, Summary
from toolgauge_analytics.engine.scope import LABEL_PREFIX, add_label_columns
from toolgauge_analytics.metrics.definition import (
    BlameRate,
    DuplicateCount,
    LatencyPercentile,
    MetricDefinition,
    RunRatio,
)
from toolgauge_analytics.metrics.predicates import (
    ERROR_NAME,
    HAS_LATENCY,
    IS_WRITE,
    RUN_FAILED,
    find_failed_calls,
    get_required_columns,
    select_calls,
    select_runs,
)
from toolgauge_analytics.metrics.registry import METRICS

# A label with more distinct values than this, such as a user id, defines no useful segments.
MAX_LABEL_VALUES = 50
MAX_EXAMPLE_RUNS = 3

_KEY_COLUMNS = ("target_index", "side")
_SUM_COLUMNS = ("event_count", "event_squares", "observation_count")
_SEGMENT_DIMENSIONS = ("tool_name", "tool_version", "model")
_DETAIL_COLUMNS = (*_SEGMENT_DIMENSIONS, "labels", *ERROR_NAME.meta.root_names())


class SegmentTarget(NamedTuple):
    """A regressed row to break down.

    Attributes:
        metric_name: The row's metric.
        tool_name: The row's tool.
        latency_threshold_ms: For a latency percentile, the latency above which a call is an adverse event.
        example_tasks: If not empty, only runs of these tasks can be examples.
    """

    metric_name: str
    tool_name: str | None
    latency_threshold_ms: float = 0
    example_tasks: tuple[str, ...] = ()


@dataclass(frozen=True)
class SegmentJob(ScopedJob):
    """Computes the tables of `summarize_events` for each of `targets`."""

    side_column: str
    targets: tuple[SegmentTarget, ...]

    merge_functions: ClassVar[MergeFunctions] = {"max_severity": pl.Expr.max}

    @property
    def columns(self) -> set[str]:
        columns = get_required_columns(self.scope, [self.side_column]) | {
            *_DETAIL_COLUMNS,
            "run_id",
            "task_id",
        }
        return columns.union(*(METRICS[target.metric_name].source_columns for target in self.targets))

    @property
    def only_tool(self) -> str | None:
        tool_names = {target.tool_name for target in self.targets}
        return tool_names.pop() if len(tool_names) == 1 else None

    def __call__(self, calls: pl.DataFrame, runs: pl.DataFrame) -> Summary:
        calls = add_label_columns(calls, [*self.scope.dimensions, self.side_column])
        selected_calls = select_calls(calls, self.scope)
        tool_names = pl.Series([target.tool_name for target in self.targets], dtype=pl.String)
        calls_by_tool = selected_calls.filter(pl.col("tool_name").is_in(tool_names.implode())).partition_by(
            "tool_name", as_dict=True
        )
        calls_by_tool[(None,)] = selected_calls
        get_failed_calls = cache(lambda: find_failed_calls(calls, runs))

        observations = {}
        for index, target in enumerate(self.targets):
            formula = METRICS[target.metric_name].formula
            if isinstance(formula, RunRatio):
                rows = self._observe_runs(target, formula, calls, runs)
            else:
                tool_calls = calls_by_tool.get((target.tool_name,), selected_calls.clear())
                rows = self._observe_calls(target, tool_calls, get_failed_calls, runs)
            observations[index] = rows.with_columns(observation_count=1)
        return summarize_events(self.side_column, observations)

    def _observe_runs(
        self, target: SegmentTarget, ratio: RunRatio, calls: pl.DataFrame, runs: pl.DataFrame
    ) -> pl.DataFrame:
        """Return the runs in the metric's denominator, each with its `event_count`."""
        runs = select_runs(calls, runs, self.scope, ["model", "labels"]).filter(ratio.condition)
        if target.example_tasks:
            runs = runs.with_columns(pl.when(pl.col("task_id").is_in(target.example_tasks)).then("run_id"))
        event_count = _count_adverse_events(METRICS[target.metric_name], ratio.numerator)
        return runs.drop("tool_version", strict=False).with_columns(event_count=event_count)

    def _observe_calls(
        self,
        target: SegmentTarget,
        tool_calls: pl.DataFrame,
        get_failed_calls: Callable[[], pl.DataFrame],
        runs: pl.DataFrame,
    ) -> pl.DataFrame:
        """Return the calls in the metric's denominator, each with its `event_count`."""
        metric = METRICS[target.metric_name]
        is_target_tool = pl.col("tool_name") == target.tool_name if target.tool_name else pl.lit(True)
        match metric.formula:
            case BlameRate(cause):
                blamable_calls = (
                    get_failed_calls()
                    .filter(is_target_tool, ~pl.col("recovered"), cause=cause)
                    .join(runs.filter(RUN_FAILED), on="run_key", how="semi")
                    .select("run_key", "call_index", event_count=True)
                )
                return tool_calls.join(blamable_calls, on=["run_key", "call_index"], how="left")
            case DuplicateCount():
                # Duplicates span slices, so the caller adds the events from `find_duplicates`.
                return tool_calls.filter(IS_WRITE).with_columns(event_count=0)
            case LatencyPercentile():
                is_slow = pl.col("latency_ms") > target.latency_threshold_ms
                return tool_calls.filter(HAS_LATENCY).with_columns(event_count=is_slow, severity="latency_ms")
        ratio = metric.call_ratio
        assert ratio is not None
        if ratio.population.failed_calls_only:
            tool_calls = select_calls(get_failed_calls().filter(is_target_tool), self.scope)
        event_count = _count_adverse_events(metric, ratio.numerator)
        return tool_calls.filter(ratio.population.condition).with_columns(event_count=event_count)


def _count_adverse_events(metric: MetricDefinition, numerator: pl.Expr) -> pl.Expr:
    return numerator if metric.degradation_sign > 0 else 1 - numerator.cast(pl.Float64).fill_null(0)


def summarize_events(side_column: str, observations: dict[int, pl.DataFrame]) -> Summary:
    """Aggregate the observations of each target.

    Args:
        side_column: The column that identifies the side.
        observations: For each target index, rows with `event_count` and `observation_count`. An optional
            `severity` column replaces `event_count` in ranking the example runs.

    Returns:
        `segments` and `minutes` with the sums of each, `errors` with the events of each error,
        `segment_examples` and `minute_examples` with their worst runs, and `high_cardinality_labels`.
    """
    all_rows = pl.concat(
        rows.select(
            *(
                name if name in rows.columns else pl.lit(None, pl.String).alias(name)
                for name in _DETAIL_COLUMNS
            ),
            "run_id",
            "run_key",
            pl.col("event_count", "observation_count").cast(pl.Float64).fill_null(0),
            max_severity=pl.col("severity" if "severity" in rows.columns else "event_count").cast(pl.Float64),
            target_index=pl.lit(target_index, pl.Int32),
            side=side_column,
            minute=pl.col("started_at").dt.truncate("1m"),
        )
        for target_index, rows in observations.items()
    )
    event_rows = all_rows.filter(pl.col("event_count") > 0)
    cell_sums = _sum_events(all_rows, event_rows, *_SEGMENT_DIMENSIONS, "labels")
    label_values, high_cardinality_labels = _explode_labels(cell_sums["labels"])

    def unpivot_segments(rows: pl.DataFrame, *value_columns: str) -> pl.DataFrame:
        """Return a copy of each row for each segment that it is in, with `dimension` and `value`."""
        column_segments = rows.unpivot(
            list(_SEGMENT_DIMENSIONS), index=[*_KEY_COLUMNS, *value_columns], variable_name="dimension"
        )
        label_segments = rows.join(label_values, on="labels").select(column_segments.columns)
        return pl.concat([column_segments, label_segments]).drop_nulls("value")

    events_in_runs = event_rows.drop_nulls("run_id")
    return {
        "segments": unpivot_segments(cell_sums, *_SUM_COLUMNS)
        .group_by(*_KEY_COLUMNS, "dimension", "value")
        .agg(pl.sum(*_SUM_COLUMNS)),
        "high_cardinality_labels": high_cardinality_labels,
        "minutes": _sum_events(all_rows, event_rows, "minute"),
        "errors": event_rows.group_by(*_KEY_COLUMNS, error=ERROR_NAME).agg(pl.sum("event_count")),
        "segment_examples": select_worst_runs(
            unpivot_segments(events_in_runs, "run_id", "max_severity"), "dimension", "value"
        ),
        "minute_examples": select_worst_runs(events_in_runs, "minute"),
    }


def select_worst_runs(events: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Return the `MAX_EXAMPLE_RUNS` runs of highest severity for each target, side and group of `by`."""
    return (
        events.group_by(*_KEY_COLUMNS, *by, "run_id")
        .agg(pl.max("max_severity"))
        .sort("max_severity", "run_id", descending=[True, False])
        .group_by(*_KEY_COLUMNS, *by)
        .head(MAX_EXAMPLE_RUNS)
    )


def _sum_events(all_rows: pl.DataFrame, event_rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    keys = (*_KEY_COLUMNS, *by)
    # The sum over runs of the squared event count bounds the variance, however the events are clustered.
    events_by_run = (
        event_rows.lazy()
        .group_by(*keys, "run_key")
        .agg(pl.sum("event_count"))
        .with_columns(event_squares=pl.col("event_count") ** 2)
    )
    observations = all_rows.lazy().group_by(keys).agg(pl.sum("observation_count"))
    return (
        pl.concat([events_by_run, observations], how="diagonal")
        .group_by(keys)
        .agg(pl.sum(*_SUM_COLUMNS))
        .collect()
    )


def _explode_labels(label_texts: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return each label's `dimension` and `value` in each JSON text, and the high-cardinality dimensions."""
    rows = [
        (text, LABEL_PREFIX + name, value)
        for text in label_texts.drop_nulls().unique()
        for name, value in json.loads(text).items()
    ]
    labels = pl.DataFrame(rows, dict.fromkeys(["labels", "dimension", "value"], pl.String), orient="row")
    is_high_cardinality = pl.col("value").n_unique().over("dimension") > MAX_LABEL_VALUES
    return labels.filter(~is_high_cardinality), labels.filter(is_high_cardinality).select(
        "dimension"
    ).unique()
