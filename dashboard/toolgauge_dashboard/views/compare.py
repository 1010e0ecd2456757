"""The Compare page: the verdict on a candidate release against a baseline, overall and for each tool."""

from collections.abc import Mapping, Sequence

import streamlit as st
from markupsafe import Markup

from toolgauge_analytics import Comparison
from toolgauge_analytics.explore import Explorer
from toolgauge_analytics.metrics.definition import SummaryCard
from toolgauge_analytics.metrics.registry import CALL_COUNT, get_dashboard_columns, get_summary_cards
from toolgauge_analytics.rendering.formatting import NO_VALUE, format_value
from toolgauge_analytics.results.finding_views import group_findings
from toolgauge_collector.csv_escaping import to_csv
from toolgauge_collector.pluralization import format_count
from toolgauge_dashboard.components import comparison_table, query_params, widgets
from toolgauge_dashboard.components.badges import (
    format_verdict_label,
    get_tone,
    render_badge,
    render_verdict_badge,
)
from toolgauge_dashboard.components.comparison_table import ComparisonRow
from toolgauge_dashboard.components.findings import render_findings
from toolgauge_dashboard.components.html import (
    render_card,
    render_card_grid,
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
from toolgauge_dashboard.components.text import format_metric_title, render_name, render_sentence

_TOOLS_PER_PAGE = 25
_REGRESSED_TOOLS_PER_PAGE = 6
_MAX_GROUPS_WITHOUT_SEARCH = 12


def show_page(explorer: Explorer) -> None:
    """Show the Compare page, for the `baseline` and `candidate` parameters or the two latest releases."""
    releases = explorer.list_releases()
    if len(releases) < 2 and not (query_params.get_text("baseline") and query_params.get_text("candidate")):
        show_title("Compare")
        if releases:
            _show_single_release(explorer, releases[0])
        else:
            show_notice(
                "No release matches the filters", "Calls and runs without times match no time filter."
            )
        return
    with st.container(horizontal=True, vertical_alignment="bottom", key="top"):
        show_title("Compare")
        baseline, candidate = _select_releases(releases)
        download_container = st.container(width="content")
    if baseline == candidate:
        show_notice("Pick two different releases", "The baseline and the candidate are the same.")
        return
    with st.spinner("Comparing"):
        report = explorer.compute_comparison(baseline, candidate)
    with download_container, st.popover("Download"):
        widgets.show_download_button(
            "Markdown", lambda: report.to_markdown(every_row=True), "comparison.md", width="stretch"
        )
        widgets.show_download_button("CSV", lambda: to_csv(report.rows), "comparison.csv", width="stretch")

    # The key None holds the rows for all tools together.
    rows_by_tool: dict[str | None, list[ComparisonRow]] = {}
    for row in report.rows.iter_rows(named=True):
        rows_by_tool.setdefault(row["tool_name"], []).append(row)
    overall_rows = {row["metric"]: row for row in rows_by_tool.get(None, [])}
    cards = [_render_summary_card(metric, card, overall_rows) for metric, card in get_summary_cards().items()]
    show_html(
        _render_verdict_banner(report),
        _render_latest_release_note(releases, report),
        render_card_grid(cards),
        _render_regressions(report),
    )
    _show_tool_table(report, rows_by_tool)


def _select_releases(releases: list[str]) -> tuple[str, str]:
    """Select the baseline and the candidate. The default baseline is the release before the candidate."""
    baseline, candidate = query_params.get_text("baseline"), query_params.get_text("candidate")
    candidate = candidate or next(release for release in reversed(releases) if release != baseline)
    earlier_releases = releases[: releases.index(candidate)] if candidate in releases else []
    baseline = baseline or (earlier_releases or [release for release in releases if release != candidate])[-1]
    query_params.update_params(baseline=baseline, candidate=candidate)
    width_pixels = min(310, max(170, 60 + 8 * max(map(len, [baseline, candidate, *releases]))))
    return (
        widgets.select_option("Baseline", "baseline", releases[::-1], baseline, width=width_pixels),
        widgets.select_option("Candidate", "candidate", releases[::-1], candidate, width=width_pixels),
    )


def _render_verdict_banner(report: Comparison) -> Markup:
    sample_sizes = (
        f"{report.baseline}: {report.baseline_size.format_counts()}; "
        f"{report.candidate}: {report.candidate_size.format_counts()}."
    )
    return render_tag(
        f"section.verdict.{get_tone(report.verdict)}",
        render_tag("div.status-label", format_verdict_label(report.verdict)),
        render_tag("p.lead", render_sentence(report.headline)),
        render_note(render_sentence(" ".join([sample_sizes, *report.notes]))),
    )


def _render_latest_release_note(releases: list[str], report: Comparison) -> Markup | None:
    if len(releases) < 2 or releases[-1] in (report.baseline, report.candidate):
        return None
    url = query_params.build_page_url("", baseline=releases[-2], candidate=releases[-1])
    return render_note(
        "The latest release is ", render_name(releases[-1]), ". ", render_link(url, "Compare it →")
    )


def _render_summary_card(metric: str, card: SummaryCard, rows: Mapping[str, ComparisonRow]) -> Markup:
    row, title = rows.get(metric), card.title or format_metric_title(metric)
    if row is None:
        return render_card(title, NO_VALUE, render_note(card.empty_text))
    candidate_value: list[object] = [format_value(metric, row["candidate"])]
    baseline_value, verdict = format_value(metric, row["baseline"]), row["verdict"]
    if card.suspected_metric and (suspected_row := rows.get(card.suspected_metric)):
        suspected_value = format_value(metric, suspected_row["candidate"])
        candidate_value.append(render_tag("small", f" + {suspected_value} suspected"))
        baseline_value += f" + {format_value(metric, suspected_row['baseline'])}"
        verdict = "regressed" if suspected_row["verdict"] == "regressed" else verdict
    footer = render_tag(
        "div.baseline", render_tag("span", f"was {baseline_value}"), render_verdict_badge(verdict)
    )
    return render_card(title, candidate_value, footer)


def _render_regressions(report: Comparison) -> list[Markup | None]:
    groups = group_findings(report.findings)
    if not groups:
        return []
    visible_groups, pager = paginate(groups, "tools that got worse", _REGRESSED_TOOLS_PER_PAGE, "worse")
    return [render_heading("What got worse"), render_findings(report, visible_groups), pager]


def _show_tool_table(report: Comparison, rows_by_tool: Mapping[str | None, list[ComparisonRow]]) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", key="section"):
        show_html(render_heading("Every tool, worst first"))
        search_text = None
        if len(rows_by_tool) > _MAX_GROUPS_WITHOUT_SEARCH:
            search_text = widgets.input_text("Find a tool", "find", "Find a tool", width=200)
        metric_set = widgets.select_segment(
            "Metrics", "metrics", {"key": "Key metrics", "all": "All metrics"}
        )
    tools: list[str | None] = [
        tool for tool in rows_by_tool if tool and (search_text or "").casefold() in tool.casefold()
    ]
    if not tools:
        show_notice("No tool matches" if search_text else "Neither release called a tool")
        return
    has_all_metrics = metric_set == "all"
    visible_tools, pager = paginate([*tools, None] if has_all_metrics else tools, "tools", _TOOLS_PER_PAGE)
    row_groups = [
        _render_tool_rows(report, tool, rows_by_tool.get(tool, []), has_all_metrics) for tool in visible_tools
    ]
    table = render_table_with_body([TableColumn("Tool"), *comparison_table.COLUMNS], row_groups, "comparison")
    show_html(table, pager, comparison_table.LEGEND)


def _render_tool_rows(
    report: Comparison, tool: str | None, rows: Sequence[ComparisonRow], has_all_metrics: bool
) -> Markup:
    """Return a `<tbody>` with the rows of `tool`. Its call counts are in the row group's header."""
    call_count_row = next((row for row in rows if row["metric"] == CALL_COUNT), None)
    if call_count_row is None:
        return Markup()
    first_row, *other_rows = [
        row
        for row in comparison_table.sort_rows(rows)
        if row is not call_count_row and (has_all_metrics or comparison_table.is_key_row(row))
    ] or [call_count_row]
    baseline_calls, candidate_calls = (
        format_value(CALL_COUNT, call_count_row[side] or 0) for side in ("baseline", "candidate")
    )
    url = query_params.build_page_url("tool", tool=tool, baseline=report.baseline, candidate=report.candidate)
    presence = call_count_row["presence"]
    row_header = render_tag(
        "th.tool",
        render_link(url, render_name(tool, 60)) if tool else "All tools together",
        render_badge(presence.capitalize(), "accent") if presence != "both" else None,
        render_tag("div.muted.small", f"{baseline_calls} → {candidate_calls} calls"),
        rowspan=1 + len(other_rows),
        scope="rowgroup",
    )
    return render_tag(
        "tbody",
        comparison_table.render_row(first_row, row_header),
        [comparison_table.render_row(row) for row in other_rows],
    )


def _show_single_release(explorer: Explorer, release: str) -> None:
    show_notice(
        "There is only one release so far",
        render_name(release),
        " will be compared with the next one as soon as that sends its first calls.",
    )
    metrics = [metric for metric, column in get_dashboard_columns().items() if column.is_in_overview]
    cells_by_tool: dict[str, list[object]] = {}
    for metric in metrics:
        history = explorer.compute_metric_history([release], metric)
        for tool, value in history.select("tool_name", "value").iter_rows():
            tool_link = render_link(query_params.build_page_url("tool", tool=tool), render_name(tool))
            cells_by_tool.setdefault(tool, [tool_link]).append(format_value(metric, value))
    rows, pager = paginate(list(cells_by_tool.values()), "tools", _TOOLS_PER_PAGE)
    if rows:
        columns = [create_numeric_column(format_metric_title(metric)) for metric in metrics]
        heading = render_heading(f"Its {format_count(len(cells_by_tool), 'tool')}")
        show_html(heading, render_table(["Tool", *columns], rows), pager)
