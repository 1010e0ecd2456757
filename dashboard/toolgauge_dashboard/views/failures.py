"""The Task failures page: attributes one release's failed runs to tools and causes, and ranks the fixes."""

from collections.abc import Mapping
from typing import Any

import streamlit as st
from markupsafe import Markup

from toolgauge_analytics import Attribution
from toolgauge_analytics.explore import Explorer, RunQuery
from toolgauge_analytics.rendering.formatting import NO_VALUE, format_percent
from toolgauge_dashboard.components import query_params, run_table, widgets
from toolgauge_dashboard.components.html import (
    render_bar,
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
from toolgauge_dashboard.components.pagination import paginate, paginate_releases
from toolgauge_dashboard.components.tables import TableColumn, create_numeric_column, render_table
from toolgauge_dashboard.components.text import render_name, render_sentence

_CAUSE_DESCRIPTIONS = {
    "tool": "It broke, timed out or was throttled",
    "model": "The model misused a tool",
    "policy": "A permission, rule or approver said no",
    "unexplained": "No failed call accounts for it",
}
_FIXES_PER_PAGE = 8
_MIN_BAR_SEGMENT_FRACTION = 0.001


def show_page(explorer: Explorer) -> None:
    """Show the Task failures page, for the `release` parameter, else `candidate`, else the latest release."""
    releases = explorer.list_releases()
    if not releases:
        show_title("Task failures")
        show_notice("No release matches the filters")
        return
    with st.container(horizontal=True, vertical_alignment="bottom", key="top"):
        show_title("Task failures")
        candidate = query_params.get_text("candidate")
        default_release = candidate if candidate and candidate in releases else releases[-1]
        release = widgets.select_option("Release", "release", releases[::-1], default_release, width=290)
    visible_releases, release_pager = paginate_releases(releases)
    query_params.update_params(release=release)
    with st.spinner("Sharing out the blame"):
        report = explorer.compute_attribution(release)
    if not report.runs_with_outcome:
        show_notice(report.headline, "Wrap each task in toolgauge.run(), or grade it with record_outcome().")
    else:
        show_html(
            render_tag("section.verdict.neutral", render_tag("p.lead", render_sentence(report.headline))),
            _render_cause_cards(report),
            _render_fix_ranking(report),
        )
    with st.spinner("Sharing out the blame"):
        reports = [explorer.compute_attribution(name) for name in reversed(visible_releases)]
        show_html(_render_release_table(reports, release), release_pager)
        if report.failed_runs:
            result = explorer.find_runs(RunQuery(release, outcome="failure", limit=run_table.get_row_limit()))
            show_html(
                render_heading(run_table.format_run_count(result, "failed run")),
                run_table.render_run_table(result, is_blame_table=True),
            )


def _format_fractional_count(run_count: float) -> str:
    return f"{run_count:,.1f}".removesuffix(".0")


def _render_cause_label(cause: str) -> list[object]:
    return [render_tag(f"i.legend-key.cause-{cause}"), cause.capitalize()]


def _render_cause_cards(report: Attribution) -> Markup | None:
    if not report.failed_runs:
        return None
    cards = [
        render_card(
            cause.capitalize(),
            [
                _format_fractional_count(run_count),
                render_tag("small", f" runs, {run_count / report.failed_runs:.0%}"),
            ],
            render_note(_CAUSE_DESCRIPTIONS[cause]),
        )
        for cause, run_count in report.causes.items()
    ]
    return render_card_grid(cards)


def _render_fix_ranking(report: Attribution) -> list[Markup | None]:
    rows = report.rows.drop_nulls("tool_name").to_dicts()
    if not rows or not report.failed_runs:
        return []
    max_saved_runs = max(row["saved_runs"] for row in rows) or 1

    def render_row(row: Mapping[str, Any]) -> list[object]:
        tool, cause = row["tool_name"], row["cause"]
        tool_url = query_params.build_page_url("tool", tool=tool, candidate=report.release)
        runs_url = query_params.build_page_url(
            "run", release=report.release, tool=tool, kind="unrecovered", cause=cause, outcome="failure"
        )
        return [
            render_link(tool_url, render_name(tool, 60)),
            _render_cause_label(cause),
            f"{_format_fractional_count(row['saved_runs'])} runs",
            render_bar(row["saved_runs"] / max_saved_runs),
            f"{_format_fractional_count(row['failed_runs'])} runs",
            f"{row['exposed_failed_runs']:,} of {row['exposed_runs']:,}",
            render_link(runs_url, "See the runs →") if row["exposed_failed_runs"] else None,
        ]

    visible_rows, pager = paginate(rows, "suspects", _FIXES_PER_PAGE)
    columns = [
        TableColumn("Tool"),
        TableColumn("Cause", "nowrap"),
        create_numeric_column("A fix would save"),
        TableColumn("", "plot"),
        create_numeric_column("Blamed for"),
        create_numeric_column("Runs lost when it failed"),
        create_numeric_column(""),
    ]
    subtitle = "Evidence from observed traffic, not proof. A failed run can be shared among several causes."
    table = render_table(columns, map(render_row, visible_rows))
    return [render_heading("What to fix first", subtitle), table, pager]


def _format_failure_rate(report: Attribution, run_count: float) -> str:
    return format_percent(run_count / report.runs_with_outcome) if report.runs_with_outcome else NO_VALUE


def _render_release_table(reports: list[Attribution], selected_release: str) -> list[Markup]:
    """Return each release's failure rate by cause. `reports` is ordered newest first."""
    max_failure_rate = max(report.failed_runs / (report.runs_with_outcome or 1) for report in reports) or 1

    def render_row(report: Attribution) -> list[object]:
        full_bar_run_count = (report.runs_with_outcome or 1) * max_failure_rate
        bar_segments = [
            render_tag(
                f"i.cause-{cause}",
                style=f"width:{run_count / full_bar_run_count:.2%}",
                title=f"{cause}: {_format_fractional_count(run_count)} runs",
            )
            for cause, run_count in report.causes.items()
            if run_count / full_bar_run_count > _MIN_BAR_SEGMENT_FRACTION
        ]
        label = render_name(report.release, 48)
        url = query_params.build_current_url(
            release=report.release, through=reports[0].release, page=None, rows=None
        )
        return [
            render_tag("strong", label) if report.release == selected_release else render_link(url, label),
            f"{report.failed_runs:,} of {report.runs_with_outcome:,}",
            render_tag("strong", _format_failure_rate(report, report.failed_runs)),
            render_tag("span.stack", bar_segments),
            *(_format_failure_rate(report, run_count) for run_count in report.causes.values()),
        ]

    columns = [
        TableColumn("Release"),
        create_numeric_column("Failed runs"),
        create_numeric_column("Rate"),
        TableColumn("", "stacked"),
        *(create_numeric_column(_render_cause_label(cause)) for cause in _CAUSE_DESCRIPTIONS),
    ]
    return [
        render_heading("By release", "As a share of the runs that have an outcome."),
        render_table(columns, map(render_row, reports)),
    ]
