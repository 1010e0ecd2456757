"""Checks that a comparison's sides and tools exist, and restricts its scope to them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from toolgauge_analytics.engine.executor import JobExecutor
from toolgauge_analytics.engine.job import ScopedJob, Summary, count_rows
from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS, Scope
from toolgauge_analytics.metrics.predicates import get_required_columns, select_calls, select_runs
from toolgauge_analytics.rendering.formatting import format_list
from toolgauge_analytics.reports.comparison.limits import TOOL_WILDCARD, MetricLimit
from toolgauge_analytics.reports.comparison.statistics import ComparisonPair, ComparisonStatistics
from toolgauge_analytics.reports.scope_validation import (
    create_unknown_value_error,
    format_origin,
    restrict_to_common_origin,
    validate_scope,
)
from toolgauge_collector import ToolgaugeError


@dataclass(frozen=True)
class _DistinctValuesJob(ScopedJob):
    """Lists the combinations of origin, `dimension` and `tool_name` in scope."""

    dimension: str

    @property
    def columns(self) -> set[str]:
        return get_required_columns(self.scope, [*ORIGIN_COLUMNS, self.dimension])

    def __call__(self, calls: pl.DataFrame, runs: pl.DataFrame) -> Summary:
        keys = list(dict.fromkeys([*ORIGIN_COLUMNS, self.dimension]))
        call_values = select_calls(calls, self.scope, keys).select(*keys, "tool_name")
        run_values = select_runs(calls, runs, self.scope, keys).select(keys)
        values = pl.concat([call_values, run_values], how="diagonal")
        return {"values": values.group_by(pl.all()).agg(count_rows("row_count"))}


def resolve_comparison_scope(
    executor: JobExecutor, sides: ComparisonPair, scope: Scope, by: str, tool_name: str | None
) -> tuple[Scope, str | None, list[str]]:
    """Restrict `scope` to the two sides, one service and environment, and `tool_name` if it is given.

    Returns:
        The scope; the tool, which is inferred when comparing tool versions; and notes for the report.

    Raises:
        ToolgaugeError: The sides are equal or unknown, or the tool, service or environment is ambiguous.
    """
    if sides.baseline == sides.candidate:
        raise ToolgaugeError(f"The baseline and the candidate are both {sides.baseline!r}. They must differ.")
    validate_scope(executor.catalog, scope, sides if by == "release" else scope.get_values("release") or ())
    if tool_name:
        scope = scope.restrict("tool_name", tool_name)
    if by == "release":
        values = executor.catalog.filter(scope.build_dimension_filter(ORIGIN_COLUMNS))
    else:
        values = executor.run_job(_DistinctValuesJob(scope, by))["values"]
    rows_by_side = [values.filter(pl.col(by) == side) for side in sides]
    for side, rows in zip(sides, rows_by_side, strict=True):
        if rows.is_empty():
            stored_values = sorted(set(values[by].drop_nulls()))
            raise create_unknown_value_error(by, side, stored_values, tool_name or format_origin(scope))

    if by == "tool_version" and not tool_name:
        common_tools = sorted(
            set.intersection(*(set(rows["tool_name"].drop_nulls()) for rows in rows_by_side))
        )
        if len(common_tools) != 1:
            subject = f"{format_list(common_tools)} have" if common_tools else "No tool has"
            raise ToolgaugeError(f"{subject} both versions {format_list(sides)}. Name one tool with --tool.")
        return resolve_comparison_scope(executor, sides, scope, by, common_tools[0])
    # If `by` is an origin column, the sides differ in it by definition, so it is treated as pooled here.
    origin_scope, notes = restrict_to_common_origin(
        replace(scope, pooled=(*scope.pooled, by)), rows_by_side, format_list(sides)
    )
    return replace(origin_scope, pooled=scope.pooled).restrict(by, *sides), tool_name, notes


def validate_tool_names(
    executor: JobExecutor,
    statistics: ComparisonStatistics,
    sides: ComparisonPair,
    scope: Scope,
    tool_name: str | None,
    limits: Iterable[MetricLimit],
) -> None:
    """Raise ToolgaugeError if `tool_name` or the tool of a limit has no calls, or if the two conflict."""
    for name in (tool_name, *(limit.tool_name for limit in limits if limit.tool_name != TOOL_WILDCARD)):
        if tool_name and name not in (None, tool_name):
            raise ToolgaugeError(f"A limit names {name!r}, but --tool leaves only {tool_name!r} to check.")
        if name and name not in statistics.tool_names:
            job = _DistinctValuesJob(scope.remove_filter("tool_name"), statistics.side_column)
            stored_names = sorted(set(executor.run_job(job)["values"]["tool_name"].drop_nulls()))
            raise create_unknown_value_error("tool", name, stored_names, format_list(sides))


def validate_sides_have_data(
    catalog: pl.DataFrame, statistics: ComparisonStatistics, sides: ComparisonPair, scope: Scope
) -> None:
    """Raise ToolgaugeError if the filters leave a side with no calls and no runs."""
    for side in sides:
        if not statistics.get_run_counts(side).runs and not statistics.get_call_count(side):
            message = f"Nothing of {statistics.side_column} {side!r} matches the filters."
            catalog = catalog.filter(scope.build_dimension_filter([*ORIGIN_COLUMNS, "release"]))
            if (scope.since or scope.until) and catalog["untimed_rows"].sum():
                message += " Calls and runs without times match no time filter."
            raise ToolgaugeError(message)
