"""Builds a finding for each regressed row: runs the segment job, analyzes it and collects the sentences."""

from collections.abc import Iterator

import polars as pl

from toolgauge_analytics.engine.executor import JobExecutor
from toolgauge_analytics.engine.scope import Scope
from toolgauge_analytics.metrics.registry import METRICS, get_metric_rank
from toolgauge_analytics.reports.comparison import finding_text
from toolgauge_analytics.reports.comparison.regression_analysis import RegressionAnalyzer
from toolgauge_analytics.reports.comparison.rows import ComparisonRow
from toolgauge_analytics.reports.comparison.segments import (
    MAX_EXAMPLE_RUNS,
    SegmentJob,
    SegmentTarget,
    summarize_events,
)
from toolgauge_analytics.reports.comparison.statistics import ComparisonPair
from toolgauge_analytics.reports.comparison.verdicts import VerdictResult
from toolgauge_analytics.results.findings import Finding, FindingDetail


def build_findings(
    executor: JobExecutor,
    scope: Scope,
    side_column: str,
    sides: ComparisonPair,
    result: VerdictResult,
    duplicates: pl.DataFrame,
) -> tuple[Finding, ...]:
    """Return the findings: duplicates first, then by the metric's importance, then the redundant ones."""
    regressed_rows = [row for row in result.rows if row.verdict == "regressed" and row.definition.is_tested]
    regressed_tools: dict[str, list[str]] = {}
    for row in regressed_rows:
        if row.tool_name:
            regressed_tools.setdefault(row.metric, []).append(row.tool_name)
    # A row for all tools needs no analysis of its own if some tool regressed in the same metric.
    analyzed_rows = [row for row in regressed_rows if row.tool_name or row.metric not in regressed_tools]
    if not analyzed_rows:
        return ()

    job = SegmentJob(scope, side_column, tuple(_create_target(row, result) for row in analyzed_rows))
    summary = executor.run_job(job)
    duplicate_events = {
        index: duplicates.filter(
            pl.col("tool_name") == row.tool_name if row.tool_name else True, kind=kind
        ).with_columns(event_count=1, observation_count=0)
        for index, row in enumerate(analyzed_rows)
        if (kind := row.definition.duplicate_kind)
    }
    if duplicate_events:
        summary = job.merge_summaries([summary, summarize_events(side_column, duplicate_events)])

    findings = []
    for index, row in enumerate(analyzed_rows):
        analysis = RegressionAnalyzer(summary, index, row, side_column, sides).analyze_regression()
        details = list(finding_text.describe_analysis(analysis, row, sides))
        if row.definition.test == "task_failures":
            details += _explain_task_failures(row, result)
        if index in duplicate_events:
            candidate_duplicates = duplicate_events[index].filter(pl.col(side_column) == sides.candidate)
            if business_keys := candidate_duplicates["business_key"].drop_nulls().unique().sort().to_list():
                details.append(finding_text.describe_business_keys(business_keys))
        change = finding_text.describe_change(row, sides)
        findings.append(Finding(row.tool_name, row.metric, change, tuple(details), analysis.example_runs))
    findings.sort(
        key=lambda finding: (not METRICS[finding.metric].duplicate_kind, get_metric_rank(finding.metric))
    )

    for row in regressed_rows:
        if not row.tool_name and row.metric in regressed_tools:
            detail = finding_text.describe_regressed_tools(regressed_tools[row.metric])
            example_runs = next(finding.example_runs for finding in findings if finding.metric == row.metric)
            change = finding_text.describe_change(row, sides)
            findings.append(Finding(None, row.metric, change, (detail,), example_runs))
    return tuple(findings)


def _create_target(row: ComparisonRow, result: VerdictResult) -> SegmentTarget:
    target = SegmentTarget(row.metric, row.tool_name)
    if row.definition.test == "task_failures" and result.pairing:
        return target._replace(example_tasks=result.pairing.broken_tasks[:MAX_EXAMPLE_RUNS])
    if row.definition.test == "quantile":
        return target._replace(latency_threshold_ms=row.baseline or 0)
    return target


def _explain_task_failures(task_row: ComparisonRow, result: VerdictResult) -> Iterator[FindingDetail]:
    blame_rows = [row for row in result.rows if row.definition.blame_cause and row.tool_name]
    if sum(row.change for row in blame_rows) < task_row.change / 2:
        yield finding_text.UNEXPLAINED_RISE_DETAIL
    largest_increase = max(blame_rows, key=lambda row: row.change, default=None)
    if largest_increase and largest_increase.change >= task_row.change / 4:
        yield finding_text.describe_blame_increase(largest_increase)
    if result.pairing and result.pairing.broken_tasks:
        yield finding_text.describe_broken_tasks(result.pairing.broken_tasks)
