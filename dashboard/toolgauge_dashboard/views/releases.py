"""The Releases page: one metric in a grid of tools by release, with significant changes marked."""

import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import streamlit as st
from markupsafe import Markup

from toolgauge_analytics import ToolgaugeError
from toolgauge_analytics.explore import Explorer
from toolgauge_analytics.metrics.registry import METRICS, TOOL_SUCCESS_RATE
from toolgauge_analytics.rendering.formatting import VERDICT_SYMBOLS, format_value
from toolgauge_collector import UnavailableError
from toolgauge_collector.pluralization import format_count
from toolgauge_dashboard.components import query_params, widgets
from toolgauge_dashboard.components.badges import SIGNIFICANT_VERDICTS, get_tone
from toolgauge_dashboard.components.html import (
    render_bar,
    render_link,
    render_note,
    render_tag,
    show_html,
    show_notice,
    show_title,
)
from toolgauge_dashboard.components.pagination import paginate, paginate_releases
from toolgauge_dashboard.components.tables import TableColumn, render_table
from toolgauge_dashboard.components.text import format_metric_title, render_name

_DEFAULT_METRIC = TOOL_SUCCESS_RATE
_TOOLS_PER_PAGE = 40
_PARTIAL_RESULT_DELAY_SECONDS = 1

# A tool name and a release.
CellKey = tuple[str, str]


def show_page(explorer: Explorer) -> None:
    """Show the Releases page, for the metric in the `metric` parameter."""
    metric_titles = {
        name: format_metric_title(name)
        for name in (_DEFAULT_METRIC, *METRICS)
        if METRICS[name].level == "tool"
    }
    with st.container(horizontal=True, vertical_alignment="bottom", key="top"):
        show_title("Releases")
        search_text = widgets.input_text("Find a tool", "find", "Any", width=200) or ""
        metric = widgets.select_fixed_option("Metric", "metric", metric_titles, width=240)
    start_time, releases = time.monotonic(), explorer.list_releases()
    visible_releases, release_pager = paginate_releases(releases)
    with st.spinner("Reading the releases"):
        history = explorer.compute_metric_history(visible_releases, metric) if visible_releases else None
    if history is None or history.is_empty():
        show_notice("No calls match the filters", release_pager)
        return
    cells = {(row["tool_name"], row["release"]): row for row in history.iter_rows(named=True)}
    tools = [
        tool for tool in dict.fromkeys(history["tool_name"]) if search_text.casefold() in tool.casefold()
    ]
    baseline_by_release = {
        release: previous for previous, release in pairwise(releases) if release in visible_releases
    }

    # Each column's verdicts require a comparison, so a slow page displays partial results, newest first.
    grid_placeholder = st.empty()
    verdicts: dict[CellKey, str] = {}
    for candidate in reversed(baseline_by_release if METRICS[metric].is_tested else {}):
        if time.monotonic() - start_time > _PARTIAL_RESULT_DELAY_SECONDS:
            with grid_placeholder:
                grid = _render_grid(tools, visible_releases, metric, cells, verdicts, baseline_by_release)
                show_html(grid, render_note("Judging the changes…"))
        verdicts |= _compute_verdicts(explorer, metric, baseline_by_release[candidate], candidate)
    regressed_tools = {tool for (tool, _), verdict in verdicts.items() if verdict == "regressed"}
    tools.sort(key=lambda tool: tool not in regressed_tools)
    with grid_placeholder:
        grid = _render_grid(tools, visible_releases, metric, cells, verdicts, baseline_by_release)
        show_html(grid, release_pager, _render_legend(metric))


def _compute_verdicts(explorer: Explorer, metric: str, baseline: str, candidate: str) -> dict[CellKey, str]:
    try:
        rows = explorer.compute_comparison(baseline, candidate).rows.filter(metric=metric)
    except UnavailableError:
        raise
    except ToolgaugeError:  # The filters exclude all of the baseline or all of the candidate.
        return {}
    return {(tool, candidate): verdict for tool, verdict in rows.select("tool_name", "verdict").iter_rows()}


def _render_legend(metric: str) -> Markup:
    symbols = "✗ regressed and ✓ improved mark a change from the release before that is more than noise. "
    bar_description = "more failures" if METRICS[metric].direction == "higher_is_better" else "a higher value"
    return render_note(
        symbols if METRICS[metric].is_tested else None,
        f"A longer bar means {bar_description}, on each tool's own scale. Click a cell for details.",
    )


def _render_grid(
    tools: Sequence[str],
    releases: Sequence[str],
    metric: str,
    cells: Mapping[CellKey, Mapping[str, Any]],
    verdicts: Mapping[CellKey, str],
    baseline_by_release: Mapping[str, str],
) -> list[Markup | None]:
    def render_cell(tool: str, release: str) -> Markup:
        if (row := cells.get((tool, release))) is None:
            return render_tag("span.disabled", "not called")
        verdict = verdicts.get((tool, release), "")
        is_significant = verdict in SIGNIFICANT_VERDICTS
        return render_tag(
            f"a.cell.{get_tone(verdict) if is_significant else ''}",
            f"{VERDICT_SYMBOLS[verdict]} " if is_significant else None,
            format_value(metric, row["value"]),
            None if row["severity"] is None else render_bar(row["severity"], "current"),
            href=query_params.build_page_url(
                "tool", tool=tool, baseline=baseline_by_release.get(release), candidate=release, metric=metric
            ),
            title=", ".join(filter(None, [format_count(row["calls"], "call"), verdict])),
        )

    def create_release_column(release: str) -> TableColumn:
        title = render_name(release, 64)
        if release in baseline_by_release:
            url = query_params.build_page_url("", baseline=baseline_by_release[release], candidate=release)
            title = render_link(url, title)
        return TableColumn(title, "release")

    visible_tools, pager = paginate(tools, "tools", _TOOLS_PER_PAGE)
    rows = [
        [
            render_link(query_params.build_page_url("tool", tool=tool), render_name(tool, 60)),
            *(render_cell(tool, release) for release in releases),
        ]
        for tool in visible_tools
    ]
    columns = [TableColumn("Tool", "tool"), *map(create_release_column, releases)]
    return [render_table(columns, rows, "grid"), pager]
