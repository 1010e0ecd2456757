"""Attributes a release's failed runs to tools and causes, in total and for each run."""

from dataclasses import dataclass

import polars as pl

from toolgauge_analytics.engine.executor import JobExecutor
from toolgauge_analytics.engine.job import ScopedJob, Summary, count_rows
from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS, Scope
from toolgauge_analytics.metrics.aggregation import AggregationJob
from toolgauge_analytics.metrics.predicates import (
    RUN_FAILED,
    find_candidate_causes,
    find_failed_calls,
    get_required_columns,
    select_runs,
)
from toolgauge_analytics.metrics.registry import get_blame_causes
from toolgauge_analytics.reports.scope_validation import (
    format_origin,
    restrict_to_common_origin,
    validate_scope,
)
from toolgauge_analytics.results.attribution import Attribution
from toolgauge_analytics.stats.noisy_or import UNEXPLAINED, fit_blame_shares, sum_blame_by_cause

_POPULATION = ("release",)
_RUN_COLUMNS = (*ORIGIN_COLUMNS, "run_id", "task_id", "started_at")
_CALL_COLUMNS = ("call_index", "step_id", "span_id", "result_status", "error_code")


@dataclass(frozen=True)
class _FailedRunsJob(ScopedJob):
    """Lists each failed run, or only `run_id`, with a row for each of its candidate causes."""

    run_id: str | None

    @property
    def columns(self) -> set[str]:
        return get_required_columns(self.scope) | {*_RUN_COLUMNS, *_CALL_COLUMNS}

    def __call__(self, calls: pl.DataFrame, runs: pl.DataFrame) -> Summary:
        runs = runs.filter(RUN_FAILED, True if self.run_id is None else pl.col("run_id") == self.run_id)
        failed_runs = select_runs(calls, runs, self.scope).select("run_key", *_RUN_COLUMNS)
        causes = find_candidate_causes(find_failed_calls(calls, failed_runs)).select(
            "run_key", "cause_set", "candidate_cause", *_CALL_COLUMNS
        )
        rows = failed_runs.join(causes, on="run_key", how="left").drop("run_key")
        return {"failed_runs": rows.group_by(pl.all()).agg(count_rows("row_count"))}


def compute_attribution(executor: JobExecutor, release: str, scope: Scope) -> Attribution:
    scope = _restrict_to_release(executor, release, scope)
    return build_attribution(_aggregate_release(executor, scope), release, format_origin(scope))


def build_attribution(summary: Summary, release: str, origin: str = "") -> Attribution:
    """Fit the blame model to the `summary` of an `AggregationJob` on one release."""
    run_counts = summary["runs"].select(pl.sum("runs", "graded_runs", "failed_runs")).row(0)
    run_count, graded_count, failed_count = map(int, run_counts)
    blame = sum_blame_by_cause(fit_blame_shares(summary, _POPULATION), _POPULATION).sort(
        "saved_runs", "exposed_runs", "tool_name", "cause", descending=[True, True, False, False]
    )
    unexplained_runs = failed_count - float(blame["failed_runs"].sum())
    unexplained_row = pl.DataFrame({"cause": UNEXPLAINED, "failed_runs": unexplained_runs})
    rows = pl.concat([blame, unexplained_row], how="diagonal").select(
        "tool_name",
        "cause",
        "failed_runs",
        (pl.col("failed_runs") / max(failed_count, 1)).alias("share"),
        "saved_runs",
        "exposed_runs",
        "exposed_failed_runs",
    )
    causes = {
        cause: float(rows.filter(cause=cause)["failed_runs"].sum())
        for cause in (*get_blame_causes().values(), UNEXPLAINED)
    }
    return Attribution(release, origin, run_count, graded_count, failed_count, causes, rows)


def compute_blame_by_run(
    executor: JobExecutor, release: str, scope: Scope, run_id: str | None
) -> pl.DataFrame:
    """Return the frame that `Data.blame` describes."""
    scope = _restrict_to_release(executor, release, scope)
    shares = fit_blame_shares(_aggregate_release(executor, scope), _POPULATION).select(
        "cause_set", "candidate_cause", "cause", "share", tool_name="cause_tool"
    )
    failed_runs = executor.run_job(_FailedRunsJob(scope, run_id))["failed_runs"]
    blame = failed_runs.join(shares, on=["cause_set", "candidate_cause"], how="left")
    unexplained_rows = (
        blame.group_by(_RUN_COLUMNS).agg(share=1 - pl.sum("share")).with_columns(cause=pl.lit(UNEXPLAINED))
    )
    is_blamed_call = pl.col("tool_name").is_not_null() & (pl.col("share") > 0)
    return (
        pl.concat([blame.drop_nulls("candidate_cause"), unexplained_rows], how="diagonal")
        .sort(
            "started_at", "run_id", *ORIGIN_COLUMNS, -pl.col("share"), -pl.col("call_index"), nulls_last=True
        )
        .select(
            *_RUN_COLUMNS,
            "tool_name",
            "cause",
            "share",
            *_CALL_COLUMNS,
            likeliest_call=is_blamed_call & (is_blamed_call.cum_sum().over(_RUN_COLUMNS) == 1),
        )
    )


def _restrict_to_release(executor: JobExecutor, release: str, scope: Scope) -> Scope:
    validate_scope(executor.catalog, scope, [release])
    scope, _ = restrict_to_common_origin(
        scope, [executor.catalog.filter(release=release)], f"Release {release}"
    )
    return scope.restrict("release", release)


def _aggregate_release(executor: JobExecutor, scope: Scope) -> Summary:
    return executor.run_job(AggregationJob(scope, ("release", "tool_name"), _POPULATION))
