"""The Tool page: one tool's comparison, timeline and distributions, across releases or its versions.

A group is one release or one version of the tool, depending on the `by` parameter.
"""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl
import streamlit as st
from markupsafe import Markup

from toolgauge_analytics.explore import LAST_RETRY_BUCKET, Explorer, ToolProfile
from toolgauge_analytics.metrics.registry import METRICS, get_dashboard_columns
from toolgauge_analytics.rendering.formatting import format_list, format_percent, format_value
from toolgauge_analytics.results.finding_views import group_findings
from toolgauge_collector.pluralization import format_count
from toolgauge_dashboard.components import charts, comparison_table, query_params, widgets
from toolgauge_dashboard.components.badges import render_status_badge
from toolgauge_dashboard.components.comparison_table import ComparisonRow
from toolgauge_dashboard.components.findings import render_findings
from toolgauge_dashboard.components.html import (
    render_heading,
    render_link,
    render_note,
    render_tag,
    show_html,
    show_notice,
    show_title,
)
from toolgauge_dashboard.components.pagination import paginate
from toolgauge_dashboard.components.tables import (
    TableColumn,
    create_numeric_column,
    render_table,
    render_table_with_body,
)
from toolgauge_dashboard.components.text import format_metric_title, render_name

_GROUPING_LABELS = {"release": "Releases", "tool_version": "Versions"}
_GROUPS_PER_PAGE = 15
_PERIOD_UNITS = {"day": timedelta(days=1), "hour": timedelta(hours=1), "minute": timedelta(minutes=1)}


def show_page(explorer: Explorer) -> None:
    """Show the Tool page, for the `tool` parameter or else the most called tool."""
    tools = explorer.list_tools()
    if not tools:
        show_title("Tool")
        show_notice("No tool has been called yet")
        return
    with st.container(horizontal=True, vertical_alignment="bottom", key="top"):
        show_title("Tool")
        tool = widgets.select_option(
            "Tool", "tool", sorted(tools), tools[0], reset_params=("old", "new"), width=250
        )
        by = widgets.select_segment("Across", "by", _GROUPING_LABELS)
        with st.spinner(""):
            profile = explorer.compute_tool_profile(tool, by)
        groups = _select_groups(profile, by, tool)
    if not groups:
        show_notice("No calls match", render_name(tool), " was not called under these filters.")
        return
    comparison_container = st.container()
    _show_timelines(profile, by)
    _show_latency_histogram(profile, by, groups)
    show_html(_render_breakdowns(profile, tool, by, groups), _render_group_table(profile, tool, by))
    # The comparison is the slowest part, so it is computed last although it is displayed first.
    with comparison_container, st.spinner("Comparing"):
        _show_comparison(explorer, tool, by, groups)


def _select_groups(profile: ToolProfile, by: str, tool: str) -> list[str]:
    """Return the baseline and the candidate, or fewer groups if there are not two different ones."""
    groups = profile.metrics["group"].to_list()
    if by == "tool_version" and any(groups):
        groups = [version for version in groups if version]
    if len(groups) < 2:
        query_params.update_params(tool=tool)
        return groups
    baseline_param, candidate_param = ("baseline", "candidate") if by == "release" else ("old", "new")
    baseline, candidate = query_params.get_text(baseline_param), query_params.get_text(candidate_param)
    if candidate not in groups:
        candidate = groups[-1]
    if baseline not in groups:
        baseline = groups[groups.index(candidate) - 1] if candidate != groups[0] else groups[1]
    query_params.update_params(tool=tool, **{baseline_param: baseline, candidate_param: candidate})
    width_pixels = 140 if max(map(len, groups)) < 12 else 200
    baseline = widgets.select_option(
        "Baseline", baseline_param, groups[::-1], str(baseline), width=width_pixels
    )
    candidate = widgets.select_option(
        "Candidate", candidate_param, groups[::-1], str(candidate), width=width_pixels
    )
    return list(dict.fromkeys([baseline, candidate]))


def _show_comparison(explorer: Explorer, tool: str, by: str, groups: Sequence[str]) -> None:
    if len(groups) < 2:
        message = f"Two different {_GROUPING_LABELS[by].lower()} that called it are needed for a verdict."
        show_html(render_heading(render_name(tool)), render_note(message))
        return
    baseline, candidate = groups
    # Releases are compared over all tools, so that the verdicts are the same as on the Compare page.
    report = explorer.compute_comparison(baseline, candidate, by=by, tool=None if by == "release" else tool)
    rows = comparison_table.sort_rows(report.rows.filter(tool_name=tool).to_dicts())
    key_rows = [row for row in rows if comparison_table.is_key_row(row)]
    other_rows = [row for row in rows if not comparison_table.is_key_row(row)]
    finding_groups = group_findings(finding for finding in report.findings if finding.tool_name == tool)
    prefix = " from " if by == "release" else " from version "
    subtitle = render_tag("span.muted", prefix, render_name(baseline, 40), " to ", render_name(candidate, 40))
    show_html(
        render_heading([render_name(tool), subtitle]),
        _render_comparison_table(key_rows),
        render_tag(
            "details.expander",
            render_tag("summary", format_count(len(other_rows), "more metric")),
            _render_comparison_table(other_rows),
            comparison_table.LEGEND,
        ),
        render_findings(report, finding_groups) if finding_groups else None,
    )


def _render_comparison_table(rows: Sequence[ComparisonRow]) -> Markup:
    body = render_tag("tbody", [comparison_table.render_row(row) for row in rows])
    return render_table_with_body(comparison_table.COLUMNS, body, "comparison.single-tool")


def _show_timelines(profile: ToolProfile, by: str) -> None:
    """Chart the first key metric, next to a selectable metric that defaults to the next key metric."""
    if profile.timeline.is_empty():
        show_html(render_heading("Over time", "These calls have no times."))
        return
    first_metric, *other_metrics = sorted(
        (name for name in METRICS if name in profile.timeline.columns),
        key=lambda name: not METRICS[name].is_key_metric,
    )
    metric_titles = {
        name: format_metric_title(name)
        for name in other_metrics
        if profile.timeline[name].is_not_null().any()
    }
    subtitle = (
        f"A point for every {_format_period(profile.period)}, in UTC; a hollow one covers part of that. "
        "Dashed lines mark releases."
    )
    with st.container(horizontal=True, vertical_alignment="bottom", key="section"):
        show_html(render_heading("Over time", subtitle))
        second_metric = widgets.select_fixed_option("Second chart", "metric", metric_titles, width=220)
    for column, metric in zip(st.columns(2, gap="medium"), (first_metric, second_metric), strict=True):
        with column:
            show_html(render_tag("h3", format_metric_title(metric)))
            spec = charts.build_timeline_chart(profile, metric, _GROUPING_LABELS[by].removesuffix("s"))
            charts.show_chart(spec, height_pixels=220)


def _format_period(period: timedelta) -> str:
    """Return `period` in its largest unit, such as "6 hours" or "day"."""
    unit_name, unit = next((name, unit) for name, unit in _PERIOD_UNITS.items() if period >= unit)
    return format_count(period / unit, unit_name).removeprefix("1 ")


def _show_latency_histogram(profile: ToolProfile, by: str, groups: Sequence[str]) -> None:
    if profile.latencies.filter(pl.col("group").is_in(groups)).is_empty():
        show_html(render_heading("Latency", "None of these calls has a latency."))
        return
    legend = [
        [
            render_tag("i.legend-key.candidate" if group == groups[-1] else "i.legend-key.baseline"),
            _render_group_name(group, by),
        ]
        for group in groups
    ]
    show_html(render_heading("Latency", ["The share of calls that took each time.", legend]))
    charts.show_chart(charts.build_latency_chart(profile.latencies, groups), height_pixels=240)


def _render_group_name(group: str, by: str) -> Markup:
    if by == "tool_version":
        group = f"version {group}" if group else charts.NO_VERSION_LABEL
    return render_name(group, 36)


def _build_search_url(tool: str, by: str, group: str, **params: object) -> str:
    group_param = "release" if by == "release" else "version"
    return query_params.build_page_url("run", tool=tool, **{group_param: group or None}, **params)


def _render_breakdowns(profile: ToolProfile, tool: str, by: str, groups: Sequence[str]) -> Markup:
    def render_breakdown(title: str, call_counts: pl.DataFrame, key_column: str, empty_text: str) -> Markup:
        cells_by_key: dict[object, dict[str, object]] = {}
        for row in call_counts.filter(pl.col("group").is_in(groups)).iter_rows(named=True):
            call_count = render_tag("div.muted.small", format_count(row["calls"], "call"))
            cell: object = [format_percent(row["share"]), call_count]
            if key_column == "error":
                cell = render_link(_build_search_url(tool, by, row["group"], error=row["error"]), cell)
            cells_by_key.setdefault(row[key_column], {})[row["group"]] = cell
        if not cells_by_key:
            return render_tag("div", render_heading(title), render_note(empty_text))
        empty_cell = render_tag("span.disabled", "none")
        rows = [
            [_render_breakdown_key(key_column, key), *(cells.get(group, empty_cell) for group in groups)]
            for key, cells in cells_by_key.items()
        ]
        columns = [create_numeric_column(_render_group_name(group, by)) for group in groups]
        return render_tag("div", render_heading(title), render_table(["", *columns], rows))

    return render_tag(
        "div.breakdowns",
        render_breakdown("Statuses", profile.statuses, "result_status", "No calls."),
        render_breakdown("Error codes", profile.errors, "error", "No call failed."),
        render_breakdown("Retries", profile.retries, "retries", "No call reports its retries."),
    )


def _render_breakdown_key(key_column: str, key: object) -> object:
    if key_column == "result_status":
        return render_status_badge(str(key))
    if key_column == "retries":
        return {0: "None", LAST_RETRY_BUCKET: f"{LAST_RETRY_BUCKET} or more"}.get(int(str(key)), key)
    return render_name(str(key), 48)


def _render_group_table(profile: ToolProfile, tool: str, by: str) -> list[Markup | None]:
    """Return the metrics of every group, newest first."""
    noun, list_column = ("release", "versions") if by == "release" else ("version", "releases")
    metric_columns = get_dashboard_columns()
    group_rows, pager = paginate(profile.metrics.reverse().to_dicts(), f"{noun}s", _GROUPS_PER_PAGE)
    rows = [
        [
            render_link(
                _build_search_url(tool, by, row["group"]),
                render_name(row["group"] or charts.NO_VERSION_LABEL, 60),
            ),
            render_name(format_list(row[list_column], 3), 60),
            *(format_value(metric, row[metric]) for metric in metric_columns),
        ]
        for row in group_rows
    ]
    columns = [
        TableColumn(noun.capitalize()),
        TableColumn(list_column.capitalize()),
        *(create_numeric_column(column.header) for column in metric_columns.values()),
    ]
    return [render_heading(f"Every {noun}"), render_table(columns, rows), pager]
