"""Computes one metric for every tool in each of several releases."""

import polars as pl

from toolgauge_analytics.engine.scope import Scope
from toolgauge_analytics.explore.snapshot_reader import SnapshotReader, create_release_job
from toolgauge_analytics.metrics.duplicates import find_duplicates, find_inferred_replays
from toolgauge_analytics.metrics.registry import METRICS
from toolgauge_analytics.metrics.table import build_metrics_table

# The smallest value that can have a severity of 1. Without it, a tool's rare failures would look severe.
_MIN_FULL_SCALE_BY_UNIT = {"rate": 0.1, "mean": 0.25}


def compute_metric_history(
    reader: SnapshotReader, scope: Scope, releases: tuple[str, ...], metric_name: str
) -> pl.DataFrame:
    """See `Explorer.compute_metric_history`."""
    executor, metric = reader.executor, METRICS[metric_name]
    tables = (
        build_metrics_table(
            job,
            executor.run_job(job),
            find_duplicates(executor, job.scope),
            find_inferred_replays(executor, job.scope),
        )
        for job in (create_release_job(scope, release) for release in releases)
    )
    adverse_value = 1 - pl.col("value") if metric.direction == "higher_is_better" else pl.col("value")
    full_scale = adverse_value.max().over("tool_name").clip(_MIN_FULL_SCALE_BY_UNIT.get(metric.unit, 0))
    return (
        pl.concat(tables)
        .select("release", "tool_name", "calls", value=pl.col(metric_name).cast(pl.Float64))
        .with_columns(severity=(adverse_value / full_scale).fill_nan(0))
        .sort(-pl.sum("calls").over("tool_name"), "tool_name", maintain_order=True)
    )
