"""Computes the frames that `Data.metrics` and `Data.duplicates` return."""

import polars as pl

from toolgauge_analytics.engine.executor import JobExecutor
from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS, Scope
from toolgauge_analytics.metrics.aggregation import AggregationJob
from toolgauge_analytics.metrics.duplicates import RESULT_COLUMNS, find_duplicates, find_inferred_replays
from toolgauge_analytics.metrics.table import build_metrics_table
from toolgauge_analytics.reports.scope_validation import validate_scope


def compute_metrics(executor: JobExecutor, scope: Scope, by: tuple[str, ...]) -> pl.DataFrame:
    """Return the metrics grouped by `by`, and by service or environment if there are several, unpooled."""
    validate_scope(executor.catalog, scope, scope.get_values("release") or ())
    catalog = executor.catalog.filter(scope.build_dimension_filter([*ORIGIN_COLUMNS, "release"]))
    origin_columns = [
        column for column in ORIGIN_COLUMNS if column not in scope.pooled and catalog[column].n_unique() > 1
    ]
    by = (*(column for column in origin_columns if column not in by), *by)
    job = AggregationJob(scope, by, (*origin_columns, "release"))
    duplicates = find_duplicates(executor, scope, by)
    inferred_replays = find_inferred_replays(executor, scope, by)
    return build_metrics_table(job, executor.run_job(job), duplicates, inferred_replays)


def list_duplicates(executor: JobExecutor, scope: Scope) -> pl.DataFrame:
    """Return the duplicate and suspected writes in `scope`, oldest first."""
    validate_scope(executor.catalog, scope, scope.get_values("release") or ())
    return (
        find_duplicates(executor, scope)
        .select("kind", *RESULT_COLUMNS, "earlier_run_id", "earlier_started_at")
        .sort("started_at", "release", "run_id", "call_index", pl.all(), nulls_last=True)
    )
