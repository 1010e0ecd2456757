"""The sentences of a finding."""

from collections.abc import Iterator, Sequence

from toolgauge_analytics.engine.scope import LABEL_PREFIX
from toolgauge_analytics.rendering.formatting import (
    format_list,
    format_metric_subject,
    format_percent,
    format_time_range,
    format_value,
)
from toolgauge_analytics.reports.comparison.regression_analysis import (
    DominantSegment,
    DominantTimeRange,
    ErrorIncrease,
    RegressionAnalysis,
    TrafficShift,
)
from toolgauge_analytics.reports.comparison.rows import ComparisonRow
from toolgauge_analytics.reports.comparison.statistics import ComparisonPair
from toolgauge_analytics.results.findings import FindingDetail
from toolgauge_collector.pluralization import format_count

_MAX_LISTED_NAMES = 3
_DIMENSION_NOUNS = {"tool_name": "tool", "tool_version": "tool version"}
_BLAME_PREFIXES = {"model": "misuse of ", "policy": "refusals of "}

UNEXPLAINED_RISE_DETAIL = FindingDetail(
    "blame", "Failed calls explain less than half of the rise: look at the model and the prompt."
)


def describe_change(row: ComparisonRow, sides: ComparisonPair) -> str:
    """Return a clause that says how the row changed, with no initial capital or final period."""
    metric = row.definition
    if metric.duplicate_kind:
        singular_title = metric.title.removesuffix("s")
        candidate_count = (
            format_count(row.candidate, singular_title) if row.candidate else f"no {metric.title}"
        )
        baseline_count = format_value(row.metric, row.baseline) if row.baseline else "none"
        subject = row.tool_name or "the tools"
        return f"{subject} made {candidate_count} where {sides.baseline} made {baseline_count}"
    if metric.blame_cause:
        subject = f"task failures blamed on {_format_blame_target(row)}"
    else:
        subject = format_metric_subject(row.metric, row.tool_name)
    baseline, candidate = (format_value(row.metric, value) for value in (row.baseline, row.candidate))
    return f"{subject} {'rose' if row.change > 0 else 'fell'} from {baseline} to {candidate}"


def describe_analysis(
    analysis: RegressionAnalysis, row: ComparisonRow, sides: ComparisonPair
) -> Iterator[FindingDetail]:
    """Yield a detail for each explanation in `analysis`."""
    traffic_unit = "runs" if row.definition.level == "run" else "calls"

    def format_concentration(location: str, subset: DominantSegment | DominantTimeRange) -> str:
        return (
            f"Most of it is {location}: {subset.excess_fraction:.0%} of the change, "
            f"in {subset.traffic_fraction:.0%} of {traffic_unit}."
        )

    if analysis.traffic_shift:
        yield _describe_traffic_shift(analysis.traffic_shift, traffic_unit)
    yield from map(_describe_error_increase, analysis.error_increases)
    if analysis.version_change:
        old_versions, new_versions = (
            format_list(names, _MAX_LISTED_NAMES) for names in analysis.version_change
        )
        text = f"It came with tool version {new_versions}; {sides.baseline} ran {old_versions}."
        yield FindingDetail("version", text)
    for segment in analysis.segments:
        location = f"in {_format_dimension(segment.dimension)} {segment.value}"
        yield FindingDetail("segment", format_concentration(location, segment))
    if time_range := analysis.time_range:
        location = f"from {format_time_range(time_range.start, time_range.end)}"
        yield FindingDetail("time", format_concentration(location, time_range))


def describe_blame_increase(row: ComparisonRow) -> FindingDetail:
    baseline, candidate = format_percent(row.baseline or 0), format_percent(row.candidate or 0)
    text = f"Blame grew most for {_format_blame_target(row)}: from {baseline} to {candidate} of runs."
    return FindingDetail("blame", text)


def describe_broken_tasks(task_ids: Sequence[str]) -> FindingDetail:
    text = f"Tasks that passed before and fail now: {format_list(task_ids, _MAX_LISTED_NAMES)}."
    return FindingDetail("tasks", text)


def describe_business_keys(business_keys: Sequence[str]) -> FindingDetail:
    return FindingDetail("keys", f"Business keys to check: {format_list(business_keys, _MAX_LISTED_NAMES)}.")


def describe_regressed_tools(tool_names: Sequence[str]) -> FindingDetail:
    return FindingDetail("tools", f"It comes with the change in {format_list(tool_names)}.")


def _describe_traffic_shift(shift: TrafficShift, traffic_unit: str) -> FindingDetail:
    noun = _format_dimension(shift.dimension)
    baseline = format_percent(shift.baseline_traffic_fraction)
    candidate = format_percent(shift.candidate_traffic_fraction)
    return FindingDetail(
        "traffic_shift",
        f"This comes from a shift in traffic, and no {noun} got worse: {noun} {shift.value}, "
        f"which already did worse than the rest, went from {baseline} to {candidate} of {traffic_unit}.",
    )


def _describe_error_increase(increase: ErrorIncrease) -> FindingDetail:
    candidate = f"{format_percent(increase.candidate_rate)} of calls ({increase.candidate_count:,.0f})"
    if increase.baseline_rate is None:
        return FindingDetail("errors", f"Error {increase.error} is new: {candidate}.")
    baseline = format_percent(increase.baseline_rate)
    return FindingDetail("errors", f"Error {increase.error} grew from {baseline} to {candidate}.")


def _format_blame_target(row: ComparisonRow) -> str:
    return _BLAME_PREFIXES.get(row.definition.blame_cause or "", "") + (row.tool_name or "the tools")


def _format_dimension(dimension: str) -> str:
    return _DIMENSION_NOUNS.get(dimension, dimension.removeprefix(LABEL_PREFIX))
