"""Evaluates the formula of every tool-level metric on a merged summary."""

from collections.abc import Sequence

import polars as pl

from toolgauge_analytics.engine.job import Summary
from toolgauge_analytics.metrics.aggregation import AggregationJob
from toolgauge_analytics.metrics.definition import (
    BlameRate,
    CallCount,
    DuplicateCount,
    KeyOutcomeRate,
    LatencyPercentile,
    MetricDefinition,
    RateSum,
)
from toolgauge_analytics.metrics.latency_histogram import compute_percentiles
from toolgauge_analytics.metrics.ratios import ALL_CALLS_RATIO, KEYED_WRITES_RATIO, get_call_ratios
from toolgauge_analytics.metrics.registry import (
    METRICS,
    get_blame_causes,
    get_duplicate_kinds,
    list_table_metrics,
)
from toolgauge_analytics.stats.noisy_or import fit_blame_shares


def build_metrics_table(
    job: AggregationJob,
    summary: Summary,
    duplicates: pl.DataFrame,
    inferred_replays: pl.DataFrame,
    blame_shares: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Return a row for each group of `job.by`, with a column for each tool-level metric.

    Args:
        job: The job that produced `summary`.
        summary: Its merged summary.
        duplicates: The result of `find_duplicates` for the job's scope.
        inferred_replays: The result of `find_inferred_replays` for the job's scope.
        blame_shares: The result of `fit_blame_shares` for `summary`, if the caller already has it.
    """
    keys, metrics = list(job.by), list_table_metrics()
    if blame_shares is None:
        blame_shares = fit_blame_shares(summary, job.population)
    exposures = (
        summary["exposures"]
        .join(
            blame_shares.drop("failed_runs"),
            on=[*job.population, "cause_set", "candidate_cause"],
            nulls_equal=True,
        )
        .sort(*job.run_dimensions, "cause_set", "candidate_cause", "failed_runs")
    )
    if job.for_verdicts:
        exposures, duplicates, inferred_replays = map(
            add_all_tools_rows, (exposures, duplicates, inferred_replays)
        )

    percents = {
        metric.name: metric.formula.percent
        for metric in metrics
        if isinstance(metric.formula, LatencyPercentile)
    }
    blamed_runs = pl.col("failed_runs") * pl.col("share")
    aggregates = [
        compute_percentiles(summary["latency"], keys, percents),
        inferred_replays.group_by(keys).agg(inferred_replay_count=pl.len()),
        duplicates.group_by(keys).agg(
            **{name: (pl.col("kind") == kind).sum() for name, kind in get_duplicate_kinds().items()}
        ),
        exposures.group_by(keys).agg(
            **{name: blamed_runs.filter(cause=cause).sum() for name, cause in get_blame_causes().items()}
        ),
    ]
    table = _pivot_ratios(summary["ratios"], keys)
    for aggregate in aggregates:
        table = table.join(aggregate, on=keys, how="left", nulls_equal=True)
    table = _join_graded_runs(table, summary["runs"], [name for name in job.run_dimensions if name in keys])
    values = (_build_value_expression(metric).alias(metric.name) for metric in metrics)
    return table.select(*keys, *values).sort(keys, nulls_last=True)


def add_all_tools_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` and a copy of them with a null `tool_name`, which stands for all tools together."""
    return pl.concat([rows, rows.with_columns(tool_name=pl.lit(None, pl.String))])


def _build_value_expression(metric: MetricDefinition) -> pl.Expr:
    """Return the metric's value, from the joined aggregates in `build_metrics_table`."""
    aggregate = pl.col(metric.name)
    match metric.formula:
        case CallCount():
            return pl.col("call_count").fill_null(0).cast(pl.Int64)
        case DuplicateCount():
            return aggregate.fill_null(0).cast(pl.Int64)
        case BlameRate():
            return aggregate.fill_null(0) / pl.when(pl.col("graded_runs") > 0).then("graded_runs")
        case KeyOutcomeRate(outcome):
            if outcome == "replayed":
                aggregate += pl.col("inferred_replay_count").fill_null(0) / pl.col("write_count")
            return pl.when(pl.col(KEYED_WRITES_RATIO) > 0).then(aggregate)
        case RateSum(components):
            rates = (_build_value_expression(METRICS[name]).alias(name) for name in components)
            return pl.sum_horizontal(rates, ignore_nulls=False).clip(0, 1)
        case _:
            return aggregate


def _pivot_ratios(ratio_sums: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    def select_ratio(name: str, value: pl.Expr) -> pl.Expr:
        return value.filter(ratio_name=name).first()

    numerator, denominator = pl.col("numerator_sum"), pl.col("denominator_sum")
    return ratio_sums.group_by(keys).agg(
        call_count=select_ratio(ALL_CALLS_RATIO, denominator),
        write_count=select_ratio(KEYED_WRITES_RATIO, denominator),
        **{name: select_ratio(name, numerator / denominator) for name in get_call_ratios()},
    )


def _join_graded_runs(table: pl.DataFrame, runs: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    if not keys:
        return table.with_columns(graded_runs=pl.lit(runs["graded_runs"].sum(), pl.Float64))
    graded_runs = runs.group_by(keys).agg(pl.col("graded_runs").sum())
    return table.join(graded_runs, on=keys, how="left", nulls_equal=True)
