"""The table of run search results, in which each row links to the run's waterfall."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

from markupsafe import Markup

from toolgauge_analytics.explore import MAX_SEARCH_RESULTS, RunSearchResult
from toolgauge_analytics.rendering.formatting import NO_VALUE, format_duration
from toolgauge_collector.pluralization import format_count
from toolgauge_dashboard.components import query_params
from toolgauge_dashboard.components.badges import render_badge, render_status_badge
from toolgauge_dashboard.components.html import render_link, render_tag
from toolgauge_dashboard.components.pagination import render_pager, render_pager_link
from toolgauge_dashboard.components.tables import TableColumn, create_numeric_column, render_table
from toolgauge_dashboard.components.text import format_timestamp, render_name

_DEFAULT_ROW_LIMIT = 20


def get_row_limit() -> int:
    """Return the number of runs to list, from the `rows` query parameter."""
    return min(query_params.get_integer("rows") or _DEFAULT_ROW_LIMIT, MAX_SEARCH_RESULTS)


def render_run_link(row: Mapping[str, Any]) -> Markup:
    """Return a link to the run of `row`, with the call at its `call_index` expanded."""
    if row["run_id"] is None:
        url = query_params.build_page_url("run", key=row["run_key"], call=row["call_index"])
        return render_link(url, "Outside any run")
    url = query_params.build_page_url("run", id=row["run_id"], release=row["release"], call=row["call_index"])
    return render_link(url, render_name(row["run_id"], 56), css_class="run")


def format_run_count(result: RunSearchResult, noun: str = "run") -> str:
    """Return the number of matching runs, marked as a lower bound if it is not exact."""
    return ("" if result.is_total_exact else "At least ") + format_count(result.total, noun)


def render_run_table(
    result: RunSearchResult, call_column_title: str = "Likeliest call", *, is_blame_table: bool = False
) -> list[Markup | None]:
    """Return the table, followed by a link to more rows if there are more.

    Args:
        result: The runs to list.
        call_column_title: The title of the column that describes one call of each run.
        is_blame_table: Whether the rows are one release's failed runs. The table then omits the release,
            outcome and latency, and displays a call only if it has a share of the blame.
    """
    rows = result.rows.to_dicts()
    if is_blame_table:
        rows = [row if row["blame"] else row | {"tool_name": None, "call_index": None} for row in rows]
    has_start_times = any(row["started_at"] for row in rows)
    has_latencies = any(row["latency_ms"] is not None for row in rows)
    is_visible_by_column = {
        TableColumn("Run"): True,
        TableColumn("Release"): not is_blame_table,
        TableColumn("Started (UTC)", "nowrap"): has_start_times,
        TableColumn("Outcome"): not is_blame_table,
        create_numeric_column("Calls"): True,
        TableColumn(call_column_title, "wide"): True,
        create_numeric_column("Latency"): has_latencies and not is_blame_table,
    }
    table_rows = [
        [
            render_run_link(row),
            render_name(row["release"], 32),
            format_timestamp(row["started_at"]),
            render_status_badge(row["outcome"]),
            f"{row['calls']:,}",
            _render_call(row, "Unexplained" if is_blame_table else "No call failed"),
            NO_VALUE if row["latency_ms"] is None else format_duration(row["latency_ms"]),
        ]
        for row in rows
    ]
    mask = is_visible_by_column.values()
    table = render_table(
        list(compress(is_visible_by_column, mask)), [list(compress(cells, mask)) for cells in table_rows]
    )
    return [table, _render_more_rows_link(len(rows), result.total)]


def _render_more_rows_link(row_count: int, total: int) -> Markup | None:
    if total <= row_count:
        return None
    action = (
        render_pager_link("Show more", "rows", min(row_count * 3, MAX_SEARCH_RESULTS))
        if row_count < MAX_SEARCH_RESULTS
        else "Narrow the filters to see others."
    )
    return render_pager(f"The first {row_count:,} of {total:,}", action)


def _render_call(row: Mapping[str, Any], empty_text: str) -> object:
    if row["tool_name"] is None:
        return render_tag("span.disabled", empty_text)
    detail = row["error_code"] or row["business_key"] or row["result_status"]
    blame_badge = None
    if blame := row["blame"]:
        blame_badge = render_badge(f"{blame:.0%} of the blame", "error" if blame >= 0.5 else "neutral")
    return [
        render_name(row["tool_name"], 48),
        render_tag("span.muted", " · ", render_name(detail, 40), " "),
        blame_badge,
    ]
