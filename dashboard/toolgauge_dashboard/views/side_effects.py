"""The Side effects page: duplicate writes, writes with an unknown outcome, and idempotency key conflicts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import streamlit as st
from markupsafe import Markup

from toolgauge_analytics.explore import Explorer, SideEffectSummary
from toolgauge_analytics.rendering.formatting import NO_VALUE
from toolgauge_collector.csv_escaping import to_csv
from toolgauge_collector.pluralization import format_count
from toolgauge_dashboard.components import query_params, widgets
from toolgauge_dashboard.components.badges import render_status_badge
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
from toolgauge_dashboard.components.run_table import render_run_link
from toolgauge_dashboard.components.tables import TableColumn, create_numeric_column, render_table
from toolgauge_dashboard.components.text import format_timestamp, render_inline_code, render_name


class _WriteCategory(NamedTuple):
    title: str
    description: str
    call_kind: str | None  # The `RunQuery.kind` that finds its runs.
    requires_key: bool = False  # Whether only a write with an idempotency key can be in it.


# Keyed by the name of the count in `SideEffectSummary`.
_CATEGORIES = {
    "duplicate": _WriteCategory("Duplicates", "A write succeeded twice", "duplicate"),
    "suspected": _WriteCategory("Suspected", "It ran again after a timeout", "suspected"),
    "unknown": _WriteCategory("Outcome unknown", "It may or may not have landed", "unknown"),
    "mismatch": _WriteCategory(
        "Key misused", "Refused: same key, other arguments", "conflict", requires_key=True
    ),
    "in_flight": _WriteCategory(
        "Key in flight", "Refused: the first had not ended", "conflict", requires_key=True
    ),
    "replayed": _WriteCategory("Replayed", "Harmless: the key did its job", None, requires_key=True),
}
_WRITES_PER_PAGE = 8
_TOOL_ROWS_PER_PAGE = 15


def show_page(explorer: Explorer) -> None:
    """Show the Side effects page, for the release in the `release` parameter or else for all releases."""
    with st.container(horizontal=True, vertical_alignment="bottom", key="top"):
        show_title("Side effects")
        release = widgets.select_option_or_none(
            "Release", "release", explorer.list_releases()[::-1], "All releases", width=290
        )
        download_container = st.container(width="content")
    with st.spinner("Checking the writes"):
        summary = explorer.compute_side_effects(release)
    if not summary.totals["writes"]:
        hint = (
            "Only tools that are known to write are checked. Give them a side_effect, or run "
            "`toolgauge tools declare NAME --side-effect write_high`."
        )
        show_notice("No writes match", render_inline_code(hint))
        return
    if summary.repeated_write_count:
        with download_container:
            widgets.show_download_button(
                "Download repeats", lambda: to_csv(explorer.list_duplicates(release)), "repeated-writes.csv"
            )
    cards = [
        render_card(
            category.title, _format_category_count(summary.totals, name), render_note(category.description)
        )
        for name, category in _CATEGORIES.items()
    ]
    show_html(
        _render_banner(summary.totals),
        render_card_grid(cards),
        _render_repeated_writes(summary),
        _render_unknown_outcomes(summary),
        _render_counts_by_tool(summary),
    )


def _format_category_count(counts: Mapping[str, int], name: str) -> str:
    return NO_VALUE if _CATEGORIES[name].requires_key and not counts["keyed"] else f"{counts[name]:,}"


def _render_banner(totals: Mapping[str, int]) -> Markup:
    writes = format_count(totals["writes"], "write")
    duplicate_count, suspected_count = totals["duplicate"], totals["suspected"]
    if duplicate_count or suspected_count:
        text = f"Of {writes}, {duplicate_count:,} repeated an earlier one, and {suspected_count:,} may have."
    else:
        text = f"No write happened twice, in {writes}."
    tone = "error" if duplicate_count else "warning" if suspected_count else "success"
    return render_tag(f"section.verdict.{tone}", render_tag("p.lead", text))


def _render_repeated_writes(summary: SideEffectSummary) -> list[Markup | None]:
    if summary.repeated_writes.is_empty():
        return []
    writes, pager = paginate(summary.repeated_writes.to_dicts(), "writes", _WRITES_PER_PAGE, "repeated")
    no_key_label = render_tag("span.disabled", "same arguments")
    rows = [
        [
            render_name(write["business_key"], 48) if write["business_key"] else no_key_label,
            render_name(write["tool_name"], 48),
            render_name(write["release"], 32),
            f"{write['duplicate']:,}",
            f"{write['suspected']:,}",
            format_timestamp(write["started_at"]),
            render_run_link(write),
        ]
        for write in writes
    ]
    columns: list[TableColumn | str] = [
        "Business key",
        "Tool",
        "Release",
        create_numeric_column("Duplicates"),
        create_numeric_column("Suspected"),
        TableColumn("Last repeat (UTC)", "nowrap"),
        "Run",
    ]
    subtitle = (
        f"{format_count(summary.repeated_write_count, 'write')} to check in the system that received them."
    )
    return [render_heading("Repeated writes", subtitle), render_table(columns, rows), pager]


def _render_unknown_outcomes(summary: SideEffectSummary) -> list[Markup | None]:
    if summary.unknown_outcomes.is_empty():
        return []
    writes, pager = paginate(summary.unknown_outcomes.to_dicts(), "writes", _WRITES_PER_PAGE, "unknown")
    rows = [
        [
            render_name(write["business_key"], 48),
            render_name(write["tool_name"], 48),
            render_name(write["release"], 48),
            render_name(write["idempotency_key"], 48),
            render_status_badge(write["result_status"]),
            format_timestamp(write["started_at"]),
            render_run_link(write),
        ]
        for write in writes
    ]
    columns: list[TableColumn | str] = [
        "Business key",
        "Tool",
        "Release",
        "Idempotency key",
        "Status",
        TableColumn("Started (UTC)", "nowrap"),
        "Run",
    ]
    subtitle = "They failed in a way that may have left their effect. Newest first."
    return [render_heading("Writes whose outcome is unknown", subtitle), render_table(columns, rows), pager]


def _render_counts_by_tool(summary: SideEffectSummary) -> list[Markup | None]:
    tool_rows, pager = paginate(summary.by_tool.to_dicts(), "rows", _TOOL_ROWS_PER_PAGE)
    rows = [
        [
            render_name(row["tool_name"], 48),
            render_name(row["release"], 32),
            f"{row['writes']:,}",
            *(_render_category_cell(row, name) for name in _CATEGORIES),
        ]
        for row in tool_rows
    ]
    columns: list[TableColumn | str] = [
        "Tool",
        "Release",
        create_numeric_column("Writes"),
        *(create_numeric_column(category.title) for category in _CATEGORIES.values()),
    ]
    subtitle = "Worst first. A dash means that none of those writes has an idempotency key."
    return [render_heading("By tool and release", subtitle), render_table(columns, rows), pager]


def _render_category_cell(row: Mapping[str, Any], name: str) -> object:
    text, call_kind = _format_category_count(row, name), _CATEGORIES[name].call_kind
    if not row[name]:
        return render_tag("span.disabled", text)
    if call_kind is None:
        return text
    url = query_params.build_page_url("run", release=row["release"], tool=row["tool_name"], kind=call_kind)
    return render_link(url, text)
