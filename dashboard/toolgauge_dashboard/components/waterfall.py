"""The waterfall chart of one run: its calls on a time axis, each expandable to show its fields."""

import json
from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from toolgauge_analytics.explore import RunDetail
from toolgauge_analytics.rendering.formatting import NO_VALUE, format_duration
from toolgauge_collector.pluralization import format_count
from toolgauge_collector.schema.columns import CALL_COLUMNS
from toolgauge_dashboard.components import query_params
from toolgauge_dashboard.components.badges import get_tone, render_badge, render_status_badge
from toolgauge_dashboard.components.html import (
    Tone,
    render_definition_list,
    render_heading,
    render_link,
    render_note,
    render_tag,
    show_html,
    show_notice,
)
from toolgauge_dashboard.components.pagination import paginate
from toolgauge_dashboard.components.text import format_timestamp, render_name

CallRow = Mapping[str, Any]

_CALLS_PER_PAGE = 100
# A call's field list omits these, because they are displayed above it.
_OMITTED_CALL_FIELDS = {"run_id", "service", "release", "environment", "error_message"}


def show_run(run: RunDetail, requested_call_index: int | None) -> None:
    """Show the run's summary and calls, expanding the requested call or else the one with the most blame."""
    calls = run.calls.to_dicts()
    blamed_call = next((call for call in calls if call["likeliest_call"]), None)
    expanded_index = requested_call_index
    if expanded_index is None and blamed_call:
        expanded_index = blamed_call["call_index"]
    show_html(_render_summary(run.fields), _render_failure_explanation(run, blamed_call))
    if not calls:
        show_notice("This run called no tool")
        return
    visible_calls, pager = paginate(calls, "calls", _CALLS_PER_PAGE, default_index=expanded_index or 0)
    timeline_ms = run.timeline_duration_ms
    rows = [
        _render_call(call, timeline_ms, len(calls), is_expanded=call["call_index"] == expanded_index)
        for call in visible_calls
    ]
    untimed_note = "" if timeline_ms else " They have no times, so the bars show only their order."
    show_html(
        render_heading(format_count(len(calls), "call"), f"Click a call for its fields.{untimed_note}"),
        render_tag("div.frame.waterfall", _render_header_row(timeline_ms), rows),
        pager,
    )


def _render_summary(fields: Mapping[str, Any]) -> list[Markup]:
    properties = {
        "Release": render_name(fields["release"]),
        "Service": fields["service"],
        "Environment": fields["environment"],
        "Model": fields["model"],
        "Task": fields["task_id"],
        "Started": fields["started_at"] and f"{format_timestamp(fields['started_at'])} UTC",
        "Took": None if fields["duration_ms"] is None else format_duration(fields["duration_ms"]),
        "Labels": _format_labels(fields["labels"]),
    }
    run_name = render_name(fields["run_id"] or "Outside any run", 160)
    return [
        render_tag("h1", run_name, " ", render_status_badge(fields["outcome"])),
        render_tag("div.run-summary", render_definition_list(properties.items())),
    ]


def _format_labels(labels_json: str | None) -> str | None:
    return ", ".join(f"{name}={value}" for name, value in json.loads(labels_json or "{}").items()) or None


def _render_failure_explanation(run: RunDetail, blamed_call: CallRow | None) -> Markup | None:
    if run.unexplained_share is None:
        return None
    if blamed_call is None:
        text = "No failed call explains this failure. Look at the model and the prompt."
        return render_tag("section.verdict.warning", render_tag("p.lead", text))
    is_mostly_unexplained = run.unexplained_share > 0.5
    return render_tag(
        "section.verdict.warning" if is_mostly_unexplained else "section.verdict.error",
        render_tag(
            "p.lead",
            "Failed calls explain little of this failure. " if is_mostly_unexplained else None,
            f"The likeliest call to blame is #{blamed_call['call_index']}, ",
            render_name(blamed_call["tool_name"]),
            ".",
        ),
        render_note(
            "It ended in ",
            render_name(blamed_call["error_code"] or blamed_call["result_status"]),
            f" and was never recovered. It takes {blamed_call['blame']:.0%} of the blame, with the cause "
            f"“{blamed_call['cause'] or 'tool'}”; {run.unexplained_share:.0%} is unexplained.",
        ),
    )


def _render_header_row(timeline_ms: float | None) -> Markup:
    ticks = ["first", "last"]
    if timeline_ms:
        ticks = ["0", format_duration(timeline_ms / 2), format_duration(timeline_ms)]
    return render_tag(
        "div.call-row.header-row",
        [render_tag("span", title) for title in ("#", "Tool", "Status")],
        render_tag("span.axis", [render_tag("span", tick) for tick in ticks]),
        render_tag("span.num", "Latency"),
    )


def _render_call(call: CallRow, timeline_ms: float | None, call_count: int, *, is_expanded: bool) -> Markup:
    summary = render_tag(
        "summary.call-row",
        render_tag("span.muted", call["call_index"]),
        render_tag("span", render_name(call["tool_name"], 60), " ", _render_call_badges(call)),
        render_tag("span", render_status_badge(call["result_status"])),
        render_tag("span.track", _render_time_bar(call, timeline_ms, call_count)),
        render_tag(
            "span.num", NO_VALUE if call["latency_ms"] is None else format_duration(call["latency_ms"])
        ),
    )
    selector = "details.call.blamed" if call["likeliest_call"] else "details.call"
    return render_tag(selector, summary, _render_call_fields(call), open="" if is_expanded else None)


def _render_time_bar(call: CallRow, timeline_ms: float | None, call_count: int) -> Markup | None:
    """Position the bar by time, or by `call_index` if no call of the run has a start time."""
    if not timeline_ms:
        left, width = call["call_index"] / call_count, 1 / call_count
    elif call["offset_ms"] is None:
        return None
    else:
        left, width = call["offset_ms"] / timeline_ms, (call["latency_ms"] or 0) / timeline_ms
    tone = "accent" if call["result_status"] == "success" else get_tone(call["result_status"])
    return render_tag(f"i.{tone}", style=f"left:{left:.2%};width:{width:.2%}")


def _render_call_badges(call: CallRow) -> list[Markup]:
    retry_count = call["retry_count"]
    badges: tuple[tuple[object, str, Tone], ...] = (
        (call["likeliest_call"], f"◆ Blamed {call['blame'] or 0:.0%}", "error"),
        (call["duplicate_kind"] == "duplicate", "Duplicate", "error"),
        (call["duplicate_kind"] == "suspected", "Suspected duplicate", "warning"),
        (call["idempotency_outcome"] == "replayed", "Replayed", "neutral"),
        (call["recovered"], "Recovered", "neutral"),
        (retry_count, "1 retry" if retry_count == 1 else f"{retry_count} retries", "neutral"),
    )
    return [render_badge(text, tone) for condition, text, tone in badges if condition]


def _render_call_fields(call: CallRow) -> Markup:
    tool_url = query_params.build_page_url("tool", tool=call["tool_name"], candidate=call["release"])
    duplicate_note = None
    if (earlier_run_id := call["earlier_run_id"]) and earlier_run_id != call["run_id"]:
        run_url = query_params.build_page_url("run", id=earlier_run_id)
        duplicate_note = [" It repeats a write of ", render_link(run_url, render_name(earlier_run_id)), "."]
    return render_tag(
        "div.fields",
        call["error_message"] and render_tag("p.message", call["error_message"]),
        render_definition_list(
            (column.name, _format_field(column.name, call[column.name]))
            for column in CALL_COLUMNS
            if column.name not in _OMITTED_CALL_FIELDS
        ),
        render_note(render_link(tool_url, "About this tool →"), duplicate_note),
    )


def _format_field(column_name: str, value: Any) -> object:
    if column_name == "labels":
        return _format_labels(value)
    if column_name == "started_at" and value:
        return value.isoformat(" ", "milliseconds").replace("+00:00", " UTC")
    return str(value).lower() if isinstance(value, bool) else value
