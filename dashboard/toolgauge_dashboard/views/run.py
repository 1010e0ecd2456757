"""The Run page: a search for runs, or the waterfall of the run that the URL identifies."""

from collections.abc import Sequence

import streamlit as st
from markupsafe import Markup

from toolgauge_analytics.explore import Explorer, RunDetail, RunQuery
from toolgauge_analytics.rendering.formatting import format_duration
from toolgauge_dashboard.components import query_params, run_table, waterfall, widgets
from toolgauge_dashboard.components.badges import render_status_badge
from toolgauge_dashboard.components.html import (
    render_heading,
    render_link,
    render_note,
    render_tag,
    show_html,
    show_notice,
    show_title,
)
from toolgauge_dashboard.components.tables import render_table
from toolgauge_dashboard.components.text import format_timestamp, render_name

_OUTCOME_LABELS = {"failure": "Failed", "success": "Succeeded", "unknown": "No outcome"}
_CALL_KIND_LABELS = {
    "failed": "Did not succeed",
    "unrecovered": "Failed and was not recovered",
    "repeated": "Failed and was called again",
    "slow": "Was slow",
    "retried": "Was retried",
    "duplicate": "Duplicated a write",
    "suspected": "May have duplicated a write",
    "conflict": "Had a key conflict",
    "unknown": "Has an unknown outcome",
}


def show_page(explorer: Explorer) -> None:
    """Show the run that the `id` or `key` parameter identifies, or the search if neither is set."""
    run_id, run_key = query_params.get_text("id"), query_params.get_integer("key")
    if run_id is None and run_key is None:
        _show_search(explorer)
        return
    release = query_params.get_text("release")
    with st.spinner("Reading the run"):
        runs = explorer.get_run_details(run_id, release, run_key=run_key)
    search_url = query_params.build_page_url("run", release=release)
    show_html(render_link(search_url, "← Find another run", css_class="small"))
    if len(runs) == 1:
        waterfall.show_run(runs[0], query_params.get_integer("call"))
    elif not runs:
        identifier = render_name(run_id or str(run_key))
        show_notice("No such run", "Nothing has the id ", identifier, ". It may have been pruned.")
    else:
        show_title(render_name(run_id), "Several runs have this id.")
        show_html(_render_runs_with_same_id(run_id, runs))


def _render_runs_with_same_id(run_id: str | None, runs: Sequence[RunDetail]) -> Markup:
    rows = []
    for run in runs:
        params = {column: run.fields[column] or "" for column in ("service", "environment", "release")}
        url = query_params.build_page_url("run", id=run_id, **params)
        rows.append(
            [
                render_link(url, render_name(run.fields["release"])),
                render_name(run.fields["service"]),
                render_name(run.fields["environment"]),
                format_timestamp(run.fields["started_at"]),
                render_status_badge(run.fields["outcome"]),
            ]
        )
    return render_table(["Release", "Service", "Environment", "Started (UTC)", "Outcome"], rows)


def _show_search(explorer: Explorer) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", key="top"):
        show_title("Run")
        text = widgets.input_text("Find by id", "q", "Run id, task id, trace id or business key", width=420)
    with st.container(horizontal=True):
        query = RunQuery(
            text=text,
            release=widgets.select_option_or_none(
                "Release", "release", explorer.list_releases()[::-1], "Any"
            ),
            outcome=widgets.select_option_or_none("Outcome", "outcome", _OUTCOME_LABELS, "Any"),
            tool=widgets.select_option_or_none(
                "With a call of", "tool", sorted(explorer.list_tools()), "Any tool"
            ),
            kind=widgets.select_option_or_none("That", "kind", _CALL_KIND_LABELS, "Did anything"),
            tool_version=query_params.get_text("version"),
            cause=query_params.get_text("cause"),
            error=query_params.get_text("error"),
            slower_than_ms=query_params.get_number("slower"),
            limit=run_table.get_row_limit(),
        )
    with st.spinner("Searching"):
        result = explorer.find_runs(query)
    sort_order = "slowest first" if query.kind == "slow" else "newest first"
    sort_note = render_tag("span.muted", f", {sort_order} " if result.total > 1 else " ")
    show_html(
        render_heading([run_table.format_run_count(result), sort_note, _render_filter_chips(query)]),
        run_table.render_run_table(result, "The call" if query.has_call_filter else "Failed call")
        if result.total
        else render_note("No run matches. The filters in the sidebar apply too."),
    )


def _render_filter_chips(query: RunQuery) -> list[Markup]:
    """Return a link that removes each active filter that has no widget. Other pages' links set them."""
    label_by_param = {
        "version": query.tool_version and f"version {query.tool_version}",
        "cause": query.cause and f"cause: {query.cause}",
        "error": query.error and f"error: {query.error}",
        "slower": query.slower_than_ms and f"slower than {format_duration(query.slower_than_ms)}",
    }
    return [
        render_tag(
            "a.chip",
            render_name(label, 60),
            " ✕",
            href=query_params.build_current_url(**{param: None}),
            title="Remove this filter",
        )
        for param, label in label_by_param.items()
        if label
    ]
