"""Compares two releases, tool versions, models, services, environments or label values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from toolgauge_analytics.engine.executor import JobExecutor
from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS, Scope
from toolgauge_analytics.metrics.aggregation import AggregationJob
from toolgauge_analytics.metrics.duplicates import find_duplicates, find_inferred_replays
from toolgauge_analytics.reports.comparison.canary import find_shared_time
from toolgauge_analytics.reports.comparison.findings import build_findings
from toolgauge_analytics.reports.comparison.headline import format_headline, format_notes
from toolgauge_analytics.reports.comparison.limits import MetricLimit
from toolgauge_analytics.reports.comparison.pairing import pair_tasks
from toolgauge_analytics.reports.comparison.rows import ComparisonRow, build_rows_frame
from toolgauge_analytics.reports.comparison.statistics import ComparisonPair, ComparisonStatistics
from toolgauge_analytics.reports.comparison.validation import (
    resolve_comparison_scope,
    validate_sides_have_data,
    validate_tool_names,
)
from toolgauge_analytics.reports.comparison.verdicts import VerdictEvaluator
from toolgauge_analytics.reports.scope_validation import format_origin
from toolgauge_analytics.results.comparison import Comparison, SampleSize

COMPARABLE_DIMENSIONS = ("release", "tool_version", "model", *ORIGIN_COLUMNS)


def compute_comparison(
    executor: JobExecutor,
    sides: ComparisonPair,
    scope: Scope,
    *,
    by: str,
    tool_name: str | None,
    margins: Mapping[str, float],
    limits: Sequence[MetricLimit],
    all_time: bool,
) -> Comparison:
    """Compute the result of `Data.compare` from its parsed arguments."""
    scope, tool_name, origin_notes = resolve_comparison_scope(executor, sides, scope, by, tool_name)
    duplicates = find_duplicates(executor, scope, [by])

    def compute_statistics(job_scope: Scope) -> ComparisonStatistics:
        job = AggregationJob(job_scope, (by, "tool_name"), (by,), for_verdicts=True)
        summary = executor.run_job(job)
        return ComparisonStatistics(
            job, summary, duplicates, find_inferred_replays(executor, job_scope, [by])
        )

    statistics = all_time_statistics = compute_statistics(scope)
    validate_tool_names(executor, statistics, sides, scope, tool_name, limits)
    # With `tool_name`, an empty side is valid: the tool is new or removed.
    if not tool_name:
        validate_sides_have_data(executor.catalog, statistics, sides, scope)

    # Evaluations of the same tasks are paired by task, regardless of when each side ran.
    shared_time = None if all_time or pair_tasks(statistics, sides) else find_shared_time(statistics, sides)
    if shared_time and shared_time.excludes_calls:
        scope = replace(scope, since=shared_time.since, until=shared_time.until)
        statistics = compute_statistics(scope)

    result = VerdictEvaluator(sides, statistics, all_time_statistics, margins, tool_name).evaluate()
    findings = build_findings(executor, scope, by, sides, result, duplicates)
    requirements = tuple(
        requirement
        for limit in limits
        for requirement in limit.check_candidate(all_time_statistics, sides.candidate)
    )
    baseline_size, candidate_size = sizes = [_get_sample_size(statistics, side) for side in sides]
    leading_row = result.leading_row
    return Comparison(
        baseline=sides.baseline,
        candidate=sides.candidate,
        by=by,
        verdict=result.verdict,
        headline=format_headline(sides, by, tool_name, result, findings, requirements),
        rows=build_rows_frame(result.rows),
        findings=findings,
        requirements=requirements,
        unjudged_tools=_list_unjudged_tools(result.rows),
        more_runs=leading_row.more_runs if leading_row and result.verdict == "inconclusive" else None,
        leading_metric=leading_row.metric if leading_row else None,
        place=format_origin(scope),
        baseline_size=baseline_size,
        candidate_size=candidate_size,
        shared_time=shared_time,
        paired_tasks=result.pairing.task_count if result.pairing else 0,
        notes=(*origin_notes, *format_notes(sides, result, shared_time, sizes)),
    )


def _get_sample_size(statistics: ComparisonStatistics, side: str) -> SampleSize:
    counts = statistics.get_run_counts(side)
    return SampleSize(int(counts.runs), int(counts.graded_runs), statistics.get_call_count(side))


def _list_unjudged_tools(rows: list[ComparisonRow]) -> tuple[str, ...]:
    """Return the candidate's tools that have not regressed, but still could in a key metric."""
    regressed_tools = {row.tool_name for row in rows if row.verdict == "regressed"}
    tool_names = (
        row.tool_name
        for row in rows
        if row.tool_name
        and row.tool_name not in regressed_tools
        and row.presence != "removed"
        and row.definition.is_key_metric
        and row.verdict == "inconclusive"
        and not row.is_non_inferior
    )
    return tuple(dict.fromkeys(tool_names))
