"""What the drill-down queries share: access to one snapshot of the store, and helpers for its rows."""

from functools import cached_property

import polars as pl

from toolgauge_analytics.engine.executor import JobExecutor
from toolgauge_analytics.engine.queries import ReadableSnapshot
from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS, Scope
from toolgauge_analytics.metrics.aggregation import AggregationJob

# The columns that identify a call.
CALL_KEY = ["run_key", "call_index"]


class SnapshotReader:
    """One snapshot of the store: `executor` aggregates many runs, and queries on `snapshot` look up a few."""

    def __init__(self, snapshot: ReadableSnapshot) -> None:
        self.snapshot = snapshot

    @cached_property
    def executor(self) -> JobExecutor:
        return JobExecutor(self.snapshot)

    def filter_catalog(self, scope: Scope) -> pl.DataFrame:
        """Return the catalog's rows whose origin, release and time range overlap `scope`."""
        lower_bound = [pl.col("last_seen") >= scope.since] if scope.since else []
        upper_bound = [pl.col("first_seen") < scope.until] if scope.until else []
        return self.executor.catalog.filter(
            scope.build_dimension_filter([*ORIGIN_COLUMNS, "release"]), *lower_bound, *upper_bound
        )


def add_placeholder_runs(calls: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """Return `runs` plus a row with a null `run_id` for each `run_key` of the calls outside any run."""
    common_columns = [name for name in runs.columns if name in calls.columns]
    calls_without_run = calls.select(common_columns).join(runs, on="run_key", how="anti")
    return pl.concat([runs, calls_without_run.unique("run_key", keep="first")], how="diagonal")


def restrict_to_release(scope: Scope, release: str | None) -> Scope:
    """Return `scope` restricted to `release`, or unchanged if `release` is None."""
    return scope if release is None else scope.restrict("release", release)


def create_release_job(scope: Scope, release: str) -> AggregationJob:
    """Return the job that `Data.metrics` and `Data.attribution` run for `release`, to share their cache."""
    return AggregationJob(scope.restrict("release", release), ("release", "tool_name"), ("release",))
