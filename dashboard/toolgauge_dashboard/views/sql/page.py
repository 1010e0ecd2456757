"""The SQL page: a query editor, the result as a table and a chart, example queries and the schema."""

import time
from collections.abc import Sequence

import polars as pl
import streamlit as st
from markupsafe import Markup

from toolgauge_analytics import Data
from toolgauge_analytics.explore import Explorer, QueryPreview, preview_query
from toolgauge_analytics.rendering.formatting import format_duration
from toolgauge_collector import TABLES, QueryError
from toolgauge_collector.csv_escaping import to_csv
from toolgauge_collector.pluralization import format_count
from toolgauge_collector.schema.columns import Column
from toolgauge_dashboard.components import charts, query_params, widgets
from toolgauge_dashboard.components.html import render_heading, render_note, render_tag, show_html, show_title
from toolgauge_dashboard.components.text import render_inline_code
from toolgauge_dashboard.views.sql.examples import EXAMPLE_QUERIES

_MAX_DISPLAYED_ROWS = 5000
_MAX_DOWNLOAD_ROWS = 1_000_000
_MAX_CHART_ROWS = 500
_MAX_CHART_SERIES = 8
_TABLE_DESCRIPTIONS = {
    "tool_calls": "One row for each call",
    "runs": "One row for each task of the agent",
    "tool_pauses": "Calls that waited for a person",
}


def show_page(explorer: Explorer) -> None:
    """Show the SQL page, and run the query in the `sql` parameter or else the first example."""
    show_title(
        "SQL", "One read-only DuckDB statement, over all the data: the other pages' filters don't apply."
    )
    query = query_params.get_text("sql") or next(iter(EXAMPLE_QUERIES.values()))
    main_column, side_column = st.columns([5, 2], gap="medium")
    with side_column:
        table_schemas = [_render_table_schema(table, columns) for table, columns in TABLES.items()]
        show_html(_render_examples(query), render_tag("h3", "Tables"), table_schemas)
    with main_column:
        with st.form("query", border=False):
            binding = widgets.bind_to_param("sql", query)
            st.text_area("Query", key=binding["key"], height="content", label_visibility="collapsed")
            with st.container(horizontal=True, vertical_alignment="center"):
                is_submitted = st.form_submit_button("Run", type="primary", on_click=binding["on_change"])
                show_html(render_note("or Ctrl+Enter"))
        try:
            preview, elapsed_seconds = _run_cached_query(explorer.data, query, force=is_submitted)
        except QueryError as error:
            show_html(_render_query_error(error))
            return
        _show_result(explorer.data, query, preview, elapsed_seconds)


def _run_cached_query(data: Data, query: str, *, force: bool) -> tuple[QueryPreview, float]:
    """Return the result and its duration in seconds. The session caches them, so chart changes are quick."""
    if force or st.session_state.get("cached_query") != query:
        start_time = time.perf_counter()
        with st.spinner("Running"):
            preview = preview_query(data, query, _MAX_DISPLAYED_ROWS)
        st.session_state.update(cached_query=query, cached_result=(preview, time.perf_counter() - start_time))
    result: tuple[QueryPreview, float] = st.session_state["cached_result"]
    return result


def _render_query_error(error: QueryError) -> Markup:
    lines = [[line, Markup("<br>")] for line in str(error).strip().splitlines()]
    headline = render_tag("strong", "✗ The query failed")
    return render_tag("div.notice.error", headline, render_tag("pre", lines), role="alert")


def _show_result(data: Data, query: str, preview: QueryPreview, elapsed_seconds: float) -> None:
    rows, is_truncated = preview
    row_count_text = ("The first " if is_truncated else "") + format_count(rows.height, "row")
    duration = render_tag("span.muted", f" in {format_duration(elapsed_seconds * 1000)}")
    with st.container(horizontal=True, vertical_alignment="bottom", key="section"):
        show_html(render_heading([row_count_text, duration]))
        st.download_button(
            "Download CSV",
            lambda: to_csv(preview_query(data, query, _MAX_DOWNLOAD_ROWS).rows if is_truncated else rows),
            "query.csv",
            help=f"Up to {_MAX_DOWNLOAD_ROWS:,} rows" if is_truncated else None,
            on_click="ignore",
        )
    height_pixels = min(316, 38 + 35 * max(rows.height, 1))
    st.dataframe(_stringify_unsupported_columns(rows), height=height_pixels, placeholder="NULL")
    if rows.height > 1:
        _show_chart(rows)


def _stringify_unsupported_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Convert the nested, binary and null columns, which `st.dataframe` cannot display, to strings."""
    return rows.with_columns(
        pl.Series(
            column.name,
            [None if value is None else str(value) for value in column.to_list()],
            dtype=pl.String,
        )
        for column in rows
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Null)
    )


def _show_chart(rows: pl.DataFrame) -> None:
    scalar_columns = [
        column.name for column in rows if not column.dtype.is_nested() and column.dtype != pl.Binary
    ]
    # The first column is the default x axis, so it is the last choice for the y axis.
    numeric_columns = [
        column for column in scalar_columns[1:] + scalar_columns[:1] if rows.schema[column].is_numeric()
    ]
    if not numeric_columns or len(scalar_columns) < 2:
        return
    subtitle = f"Of the first {_MAX_CHART_ROWS} rows." if rows.height > _MAX_CHART_ROWS else None
    show_html(render_heading("Quick chart", subtitle))
    rows = rows.head(_MAX_CHART_ROWS)
    with st.container(horizontal=True):
        x_column = widgets.select_fixed_option("Across", "x", {column: column for column in scalar_columns})
        y_column = widgets.select_fixed_option("Value", "y", {column: column for column in numeric_columns})
        series_options = {
            column: column
            for column in scalar_columns
            if column not in (x_column, *numeric_columns) and rows[column].n_unique() <= _MAX_CHART_SERIES
        }
        # Marks with the same x value would overlap, so a series column is then the default.
        default_options = series_options if rows[x_column].is_duplicated().any() else {}
        series_column = widgets.select_fixed_option(
            "Split by", "split", {**default_options, "-": "Nothing", **series_options}
        )
        mark_labels = {"bar": "Bars", "line": "Lines", "point": "Points"}
        if rows.schema[x_column].is_temporal():
            mark_labels = {"line": mark_labels["line"], **mark_labels}
        mark = widgets.select_fixed_option("As", "mark", mark_labels)
    spec = charts.build_query_chart(rows, mark, x_column, y_column, series_options.get(series_column))
    charts.show_chart(spec, height_pixels=340)


def _render_examples(current_query: str) -> list[Markup]:
    links = [
        render_tag(
            "a",
            title,
            href=query_params.build_page_url("sql", sql=query),
            aria_current="true" if query == current_query else None,
        )
        for title, query in EXAMPLE_QUERIES.items()
    ]
    return [render_tag("h3", "Examples"), render_tag("nav.examples", links)]


def _render_table_schema(table: str, columns: Sequence[Column]) -> Markup:
    description = render_tag("span.muted.small", _TABLE_DESCRIPTIONS.get(table))
    entries = [
        render_tag(
            "div",
            render_tag("strong", column.name),
            " ",
            render_tag("span.disabled.small", column.type.lower()),
            render_note(render_inline_code(column.description)),
        )
        for column in columns
    ]
    return render_tag(
        "details.schema",
        render_tag("summary", render_tag("code", table), " ", description),
        render_tag("div.columns", entries),
        open="" if table == "tool_calls" else None,
    )
