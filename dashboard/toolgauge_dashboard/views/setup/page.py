"""The Set-up page: the collector's status and ingest counters, and code samples that connect an agent."""

import streamlit as st
from markupsafe import Markup

from toolgauge_analytics import Data, ToolgaugeError
from toolgauge_analytics.explore import Explorer
from toolgauge_analytics.rendering.formatting import NO_VALUE
from toolgauge_collector import DatabaseStatus, read_status
from toolgauge_collector.pluralization import format_count
from toolgauge_dashboard import session
from toolgauge_dashboard.components import query_params
from toolgauge_dashboard.components.badges import render_badge
from toolgauge_dashboard.components.html import (
    Tone,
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
from toolgauge_dashboard.components.tables import TableColumn, create_numeric_column, render_table
from toolgauge_dashboard.components.text import format_timestamp, render_inline_code, render_name
from toolgauge_dashboard.views.setup.snippets import SETUP_SNIPPETS

_DEFAULT_ENDPOINT = "http://localhost:4318"
_STATUS_REFRESH_SECONDS = 3
_MAX_COUNTER_ROWS = 50
_TONE_BY_DISPOSITION: dict[str, Tone] = {
    "received": "plain",
    "ignored": "neutral",
    "rejected": "error",
    "dropped": "error",
}


def show_page(explorer: Explorer) -> None:
    """Show the Set-up page, which also replaces the report pages while the database is empty."""
    show_title("Set-up")
    _show_status(explorer.data)
    endpoint = st.session_state.get("collector_url") or _DEFAULT_ENDPOINT
    show_html(render_heading("Connect an agent"))
    for tab, snippet in zip(st.tabs(list(SETUP_SNIPPETS)), SETUP_SNIPPETS.values(), strict=True):
        with tab:
            show_html(render_tag("p.muted", snippet.description))
            st.code(snippet.code.replace("ENDPOINT", endpoint), snippet.language)
    if session.get_read_token():
        token_note = (
            "This collector needs its ingest token. Set `TOOLGAUGE_TOKEN`, or for another exporter "
            "`OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20<token>`. "
            "From another machine, use this server's name in the address."
        )
        show_html(render_note(render_inline_code(token_note)))
    show_html(
        render_note(render_inline_code("To look around first, `toolgauge demo` serves simulated data."))
    )


@st.fragment(run_every=_STATUS_REFRESH_SECONDS)
def _show_status(data: Data) -> None:
    try:
        status = read_status(data.connection)
    except ToolgaugeError as error:
        show_notice("Can't reach the data", str(error), tone="warning")
        return
    st.session_state["collector_url"] = status.collector
    totals = _render_totals(status) if status.calls or status.runs else None
    show_html(_render_banner(status), totals, _render_counters(status))


def _render_banner(status: DatabaseStatus) -> Markup:
    if status.advice:
        tone, label, text = "accent", "◌ Waiting for the first tool call", status.advice
    elif status.collector:
        tone, label, text = "success", "✓ Collecting", f"The collector is listening at {status.collector}."
    else:
        tone, label = "warning", "! Not collecting"
        text = "No collector is running. The stored data is still here; `toolgauge serve` starts one."
    compare_link = render_link(query_params.build_page_url(""), "Compare releases →")
    return render_tag(
        f"section.verdict.{tone}",
        render_tag("div.status-label", label),
        render_tag("p.lead", render_inline_code(text)),
        render_note(
            "Database: ", render_name(status.database, 160), [" · ", compare_link] if status.calls else None
        ),
    )


def _render_totals(status: DatabaseStatus) -> Markup:
    last_call: object = NO_VALUE
    if last_call_at := status.last_call_at:
        last_call = [f"{last_call_at:%H:%M}", render_tag("small", f" UTC, {last_call_at:%Y-%m-%d}")]
    return render_card_grid(
        [
            render_card("Tool calls", f"{status.calls:,}"),
            render_card("Runs", f"{status.runs:,}"),
            render_card("Pauses for a person", f"{status.pauses:,}"),
            render_card("Latest call", last_call),
        ]
    )


def _render_counters(status: DatabaseStatus) -> list[Markup | None]:
    if status.counters.is_empty():
        return []
    rows = [
        [
            render_badge(disposition.capitalize(), _TONE_BY_DISPOSITION.get(disposition, "neutral")),
            render_name(reason, 200),
            f"{count:,}",
            format_timestamp(last_seen),
        ]
        for disposition, reason, count, last_seen in status.counters.head(_MAX_COUNTER_ROWS).iter_rows()
    ]
    columns = [
        TableColumn("Disposition"),
        TableColumn("Description", "wide"),
        create_numeric_column("Count"),
        TableColumn("Last (UTC)", "nowrap"),
    ]
    omitted_count = status.counters.height - len(rows)
    omitted_note = render_note(f"toolgauge status lists {format_count(omitted_count, 'more row')}.")
    return [
        render_heading("What arrived"),
        render_table(columns, rows),
        omitted_note if omitted_count else None,
    ]
