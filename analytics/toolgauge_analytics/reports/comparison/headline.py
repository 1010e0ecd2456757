"""The headline of a comparison, and its notes on the method."""

from collections.abc import Iterator, Sequence

from toolgauge_analytics.engine.scope import LABEL_PREFIX
from toolgauge_analytics.metrics.registry import METRICS, get_metric_rank
from toolgauge_analytics.rendering.formatting import (
    format_metric_subject,
    format_percent,
    format_points,
    format_time_range,
)
from toolgauge_analytics.reports.comparison.finding_text import describe_change
from toolgauge_analytics.reports.comparison.rows import ComparisonRow
from toolgauge_analytics.reports.comparison.statistics import ComparisonPair
from toolgauge_analytics.reports.comparison.verdicts import VerdictResult
from toolgauge_analytics.results.comparison import Requirement, SampleSize, SharedTime
from toolgauge_analytics.results.findings import Finding
from toolgauge_collector.pluralization import format_count


def format_headline(
    sides: ComparisonPair,
    by: str,
    tool_name: str | None,
    result: VerdictResult,
    findings: Sequence[Finding],
    requirements: Sequence[Requirement],
) -> str:
    baseline, candidate = _format_side_names(sides, by, tool_name)
    if result.verdict == "regressed":
        return f"Hold {candidate}, which regressed against {baseline}: {_summarize_findings(findings)}."
    if broken_limits := [requirement.summary for requirement in requirements if requirement.met is False]:
        return (
            f"Hold {candidate}, which breaks {format_count(len(broken_limits), 'limit')}: {broken_limits[0]}."
        )
    leading_row = result.leading_row
    if result.verdict == "inconclusive" or leading_row is None:
        return (
            f"Can't tell yet whether {candidate} is worse than {baseline}: {_explain_inconclusive(result)}."
        )
    if result.verdict == "improved":
        top_row = min(
            (row for row in result.rows if row.verdict == "improved"),
            key=lambda row: (get_metric_rank(row.metric), row.tool_name is None),
        )
        change = describe_change(top_row, sides)
        return f"{candidate} improved on {baseline}, with no regression found: {change}."
    margin_text = format_points(leading_row.margin or 0)
    bound = f"{_describe_degradation(leading_row)} by less than {margin_text}, if at all"
    return f"No regression found in {candidate} against {baseline}: {bound}."


def format_notes(
    sides: ComparisonPair, result: VerdictResult, shared_time: SharedTime | None, sizes: Sequence[SampleSize]
) -> Iterator[str]:
    """Yield sentences on the time range, the task pairing and missing outcomes."""
    if shared_time:
        time_range = format_time_range(shared_time.since, shared_time.until)
        if shared_time.excludes_calls:
            yield (
                f"Compared over the time they share as a canary, {time_range}, so that an outage at another "
                "time is charged to neither. Duplicate writes count at any time."
            )
        else:
            yield f"They served side by side and are compared over the time they share, {time_range}."
    if result.pairing:
        tasks = format_count(result.pairing.task_count, "task")
        yield f"Task failures are paired over the {tasks} that both ran."
    if result.is_grading_unequal:
        baseline, candidate = (format_percent(size.runs_with_outcome / max(size.runs, 1)) for size in sizes)
        yield (
            f"{baseline} of {sides.baseline}'s runs have an outcome and {candidate} of {sides.candidate}'s "
            "do. The missing ones could hide any difference, so task failures are not judged."
        )
    elif not any(size.runs_with_outcome for size in sizes):
        yield "No run has an outcome, so the verdict rests on the tools' success rate."


def _format_side_names(sides: ComparisonPair, by: str, tool_name: str | None) -> ComparisonPair:
    if by == "tool_version":
        return ComparisonPair(f"version {sides.baseline}", f"version {sides.candidate} of {tool_name}")
    prefix = "" if by in ("release", "model") else f"{by.removeprefix(LABEL_PREFIX)} "
    return ComparisonPair(prefix + sides.baseline, prefix + sides.candidate)


def _summarize_findings(findings: Sequence[Finding]) -> str:
    distinct_findings = [finding for finding in findings if not finding.is_redundant]
    unshifted_findings = [finding for finding in distinct_findings if not finding.has_detail("traffic_shift")]
    if not unshifted_findings:
        return f"{distinct_findings[0].summary}, though from a shift in traffic, with no segment worse"
    first_finding, *later_findings = unshifted_findings
    # A second clause must be about another tool, so that it doesn't restate the first in another metric.
    other_summaries = [
        finding.summary
        for finding in later_findings
        if finding.tool_name != first_finding.tool_name and not METRICS[finding.metric].duplicate_kind
    ]
    clauses = [first_finding.summary, *other_summaries[:1]]
    omitted_count = len(distinct_findings) - len(clauses)
    return ", and ".join(clauses) + (f" ({omitted_count} more below)" if omitted_count else "")


def _explain_inconclusive(result: VerdictResult) -> str:
    row = result.leading_row
    if row is not None and row.definition.depends_on_outcomes and result.is_grading_unequal:
        return "one side has outcomes for far more of its runs, so grade the rest and compare again"
    if row is None or row.low is None:
        return "one side has no calls to compare"
    advice = f"; about {row.more_runs:,} more runs should settle it" if row.more_runs else ""
    degradation = f"{_describe_degradation(row, 'could be')} by {format_points(row.max_degradation)}"
    return f"no regression found so far, but {degradation}{advice}"


def _describe_degradation(row: ComparisonRow, verb: str | None = None) -> str:
    """Return a clause such as "task failures are up". A primary run-level metric has a plural title."""
    subject = format_metric_subject(row.metric, row.tool_name)
    direction = "up" if row.definition.degradation_sign > 0 else "down"
    if row.definition.level == "run":
        return f"{subject} {verb or 'are'} {direction}"
    return f"the {subject} {verb or 'is'} {direction}"
