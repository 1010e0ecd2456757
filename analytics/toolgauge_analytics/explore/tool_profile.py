"""Profiles one tool by release or by version: metrics over time, latencies, statuses, errors and retries."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import polars as pl

from toolgauge_analytics.engine.job import ScopedJob, Summary, count_rows
from toolgauge_analytics.engine.scope import Scope, validate_dimension
from toolgauge_analytics.explore.filter_options import list_releases_in_scope
from toolgauge_analytics.explore.snapshot_reader import SnapshotReader
from toolgauge_analytics.metrics.aggregation import AggregationJob
from toolgauge_analytics.metrics.duplicates import find_duplicates, find_inferred_replays
from toolgauge_analytics.metrics.predicates import ERROR_NAME, SUCCEEDED, select_calls
from toolgauge_analytics.metrics.registry import get_blame_causes
from toolgauge_analytics.metrics.table import build_metrics_table

MAX_TIMELINE_PERIODS = 60
# Calls with this many retries or more are counted together.
LAST_RETRY_BUCKET = 3
_MAX_ERRORS_PER_GROUP = 20
_LATENCY_BIN_COUNT = 40
_MIN_LATENCY_MS = 0.01
_MIN_LOG_BIN_WIDTH = 0.02
# The period is one of a fixed set, so that it changes rarely and cached summaries stay valid as data grows.
_PERIODS = (
    *(timedelta(minutes=minutes) for minutes in (1, 5, 15, 30)),
    *(timedelta(hours=hours) for hours in (1, 3, 6, 12)),
    *(timedelta(days=2**power) for power in range(17)),
)


@dataclass(frozen=True)
class ToolProfile:
    """One tool's metrics and distributions.

    In each frame, `group` is a release or a tool version ("" for none), and `share` is a fraction of the
    group's calls. Blame rates are omitted, because they depend on the other tools' calls.

    Attributes:
        metrics: A row for each group, oldest first: the metrics, `first_seen`, `last_seen`, and the lists
            of `releases` and `versions`.
        period: The length of the timeline's periods.
        timeline: The metrics of each group and `period` (its start). `is_partial` marks a period that the
            group's calls cover only in part, and `midpoint` is its center, clipped to the group's time range.
        release_starts: `release` and `first_seen`, oldest first.
        latencies: A histogram: `group`, `from_ms`, `to_ms`, `calls` and `share`.
        statuses: `group`, `result_status`, `calls` and `share`.
        errors: `group`, `error`, `calls` and `share`, for each group's most frequent errors.
        retries: `group`, `retries` (up to `LAST_RETRY_BUCKET`), `calls` and `share`.
    """

    metrics: pl.DataFrame
    period: timedelta
    timeline: pl.DataFrame
    release_starts: pl.DataFrame
    latencies: pl.DataFrame
    statuses: pl.DataFrame
    errors: pl.DataFrame
    retries: pl.DataFrame


@dataclass(frozen=True)
class _ToolProfileJob(ScopedJob):
    """Extends the summary of an `AggregationJob` with time ranges, statuses, errors and retries."""

    merge_functions = AggregationJob.merge_functions

    by: str
    period: timedelta

    @property
    def only_tool(self) -> str:
        (tool,) = self.scope.get_values("tool_name") or ()
        return tool

    @property
    def aggregation_job(self) -> AggregationJob:
        return AggregationJob(self.scope, ("group", "period"), ("group",))

    @property
    def columns(self) -> set[str]:
        return self.aggregation_job.columns | {"release", "tool_version", *ERROR_NAME.meta.root_names()}

    def add_group_columns(self, calls: pl.DataFrame) -> pl.DataFrame:
        return calls.with_columns(
            group=pl.col(self.by).fill_null(""), period=pl.col("started_at").dt.truncate(self.period)
        )

    def __call__(self, calls: pl.DataFrame, runs: pl.DataFrame) -> Summary:
        calls = self.add_group_columns(calls.filter(tool_name=self.only_tool))
        # The profile has no blame rates, so a run needs no outcome, and one of its calls can represent it.
        runs = calls.unique("run_key").join(runs, on="run_key", how="semi")
        runs = runs.with_columns(outcome=pl.lit(None, pl.String))
        selected_calls = select_calls(calls, self.scope)
        epoch_second = pl.col("started_at").dt.epoch("us") / 1e6
        return self.aggregation_job(calls, runs) | {
            "time_ranges": selected_calls.group_by("group", "release", "tool_version").agg(
                min_second=epoch_second.min(), max_second=epoch_second.max()
            ),
            "statuses": selected_calls.group_by("group", "result_status").agg(count_rows("calls")),
            "errors": selected_calls.filter(~SUCCEEDED)
            .group_by("group", error=ERROR_NAME)
            .agg(count_rows("calls")),
            "retries": selected_calls.drop_nulls("retry_count")
            .group_by("group", retries=pl.col("retry_count").clip(0, LAST_RETRY_BUCKET))
            .agg(count_rows("calls")),
        }


def compute_tool_profile(reader: SnapshotReader, scope: Scope, tool: str, by: str) -> ToolProfile:
    """See `Explorer.compute_tool_profile`."""
    executor, releases = reader.executor, list_releases_in_scope(reader, scope)
    scope = scope.restrict("tool_name", tool)
    by = validate_dimension(by, ("release", "tool_version"))
    job = _ToolProfileJob(scope, by, _choose_period(reader, scope))
    summary = executor.run_job(job)
    overall_summary = _merge_periods(job, summary)
    duplicates = job.add_group_columns(find_duplicates(executor, scope))
    inferred_replays = job.add_group_columns(find_inferred_replays(executor, scope))

    def build_metrics(aggregation_job: AggregationJob, job_summary: Summary) -> pl.DataFrame:
        table = build_metrics_table(aggregation_job, job_summary, duplicates, inferred_replays)
        return table.drop(*get_blame_causes())

    overall_metrics = build_metrics(replace(job.aggregation_job, by=("group",)), overall_summary)
    time_ranges = summary["time_ranges"].with_columns(
        first_seen=_convert_epoch_seconds("min_second"), last_seen=_convert_epoch_seconds("max_second")
    )
    groups = _list_groups(time_ranges, releases)
    statuses, errors, retries = (
        _add_share_column(summary[name], overall_metrics) for name in ("statuses", "errors", "retries")
    )
    return ToolProfile(
        metrics=groups.join(overall_metrics, on="group", maintain_order="left"),
        period=job.period,
        timeline=_build_timeline(build_metrics(job.aggregation_job, summary), groups, job.period),
        release_starts=time_ranges.group_by("release")
        .agg(pl.min("first_seen"))
        .drop_nulls()
        .sort("first_seen"),
        latencies=_rebin_latencies(overall_summary["latency"]),
        statuses=statuses.sort("calls", "result_status", descending=[True, False]),
        errors=errors.sort("calls", "error", "group", descending=[True, False, False]).filter(
            pl.int_range(pl.len()).over("group") < _MAX_ERRORS_PER_GROUP
        ),
        retries=retries.sort("retries", "group"),
    )


def _choose_period(reader: SnapshotReader, scope: Scope) -> timedelta:
    """Return the shortest of `_PERIODS` that divides the time range into at most `MAX_TIMELINE_PERIODS`."""
    first_seen: datetime | None
    first_seen, last_seen = (
        reader.filter_catalog(scope).select(pl.min("first_seen"), pl.max("last_seen")).row(0)
    )
    if first_seen is None:
        return _PERIODS[0]
    duration = min(last_seen, scope.until or last_seen) - max(first_seen, scope.since or first_seen)
    return next(period for period in _PERIODS if duration / period <= MAX_TIMELINE_PERIODS)


def _merge_periods(job: _ToolProfileJob, summary: Summary) -> Summary:
    tables = {name: table.drop("period", strict=False) for name, table in summary.items()}
    # A single summary is returned as it is, so an empty one is added to force the group-by.
    return job.merge_summaries([tables, {name: table.clear() for name, table in tables.items()}])


def _convert_epoch_seconds(column: str) -> pl.Expr:
    return (pl.col(column) * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))


def _list_groups(time_ranges: pl.DataFrame, releases: list[str]) -> pl.DataFrame:
    """Return each group's time range, releases and versions, in the order of `releases`."""
    release_index = pl.col("release").replace_strict(releases, range(len(releases)), return_dtype=pl.Int64)
    return (
        time_ranges.with_columns(release_index=release_index)
        .sort("release_index", "first_seen", "group", "tool_version")
        .group_by("group", maintain_order=True)
        .agg(
            pl.min("first_seen"),
            pl.max("last_seen"),
            releases=pl.col("release").unique(maintain_order=True),
            versions=pl.col("tool_version").drop_nulls().unique(maintain_order=True),
        )
    )


def _add_share_column(call_counts: pl.DataFrame, overall_metrics: pl.DataFrame) -> pl.DataFrame:
    return (
        call_counts.join(overall_metrics.select("group", group_calls="calls"), on="group")
        .with_columns(pl.col("calls").cast(pl.Int64))
        .with_columns(share=pl.col("calls") / pl.col("group_calls"))
        .drop("group_calls")
    )


def _build_timeline(period_metrics: pl.DataFrame, groups: pl.DataFrame, period: timedelta) -> pl.DataFrame:
    period_start = pl.col("period")
    return (
        period_metrics.drop_nulls("period")
        .join(groups.select("group", "first_seen", "last_seen"), on="group", maintain_order="left")
        .with_columns(
            is_partial=(period_start < pl.col("first_seen")) | (period_start + period > pl.col("last_seen")),
            midpoint=(period_start + period / 2).clip("first_seen", "last_seen"),
        )
        .drop("first_seen", "last_seen")
    )


def _rebin_latencies(buckets: pl.DataFrame) -> pl.DataFrame:
    """Merge the histogram's `buckets` into log-spaced bins that all groups share, including empty bins."""
    log_min_ms, log_max_ms = (pl.col(name).clip(_MIN_LATENCY_MS).log() for name in ("min_ms", "max_ms"))
    log_low, log_high = buckets.select(log_min_ms.min().fill_null(0), log_max_ms.max().fill_null(0)).row(0)
    bin_width = max((log_high - log_low) / _LATENCY_BIN_COUNT, _MIN_LOG_BIN_WIDTH)
    bin_index = ((log_min_ms - log_low) / bin_width).floor().cast(pl.Int64).clip(0, _LATENCY_BIN_COUNT - 1)
    nonempty_bins = buckets.group_by("group", bin=bin_index).agg(pl.sum("calls").cast(pl.Int64))
    return (
        nonempty_bins.select("group")
        .unique()
        .join(pl.select(bin=pl.int_range(_LATENCY_BIN_COUNT)), how="cross")
        .join(nonempty_bins, on=["group", "bin"], how="left")
        .sort("group", "bin")
        .select(
            "group",
            from_ms=(log_low + pl.col("bin") * bin_width).exp(),
            to_ms=(log_low + (pl.col("bin") + 1) * bin_width).exp(),
            calls=pl.col("calls").fill_null(0),
            share=pl.col("calls").fill_null(0) / pl.sum("calls").over("group"),
        )
    )
