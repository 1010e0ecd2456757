"""Builds the table blocks of a report from the rows of a `Comparison` or an `Attribution`."""

from collections.abc import Sequence
from typing import Any

from toolgauge_analytics.metrics.registry import CALL_COUNT, METRICS
from toolgauge_analytics.rendering.blocks import TableBlock
from toolgauge_analytics.rendering.formatting import (
    ALL_TOOLS,
    NO_VALUE,
    format_change,
    format_interval,
    format_percent,
    format_value,
    format_verdict,
)

RowDict = dict[str, Any]

_CHANGED_VERDICTS = ("regressed", "improved")


def select_notable_rows(rows: list[RowDict], leading_metric: str | None) -> list[RowDict]:
    """Return the comparison's leading row, the rows that changed, and any tool's non-zero duplicate counts.

    A row for all tools is omitted if one tool has the same change. A tool with a duplicate on either side
    has all its duplicate counts included, whatever their verdicts.
    """
    leading_rows = [row for row in rows if row["metric"] == leading_metric][:1]
    changed_rows = [row for row in rows if row["verdict"] in _CHANGED_VERDICTS]
    tool_changes = {(row["metric"], row["verdict"]) for row in changed_rows if row["tool_name"]}
    notable_rows = leading_rows + [
        row
        for row in changed_rows
        if row not in leading_rows
        and (row["tool_name"] or (row["metric"], row["verdict"]) not in tool_changes)
    ]
    duplicate_rows = [row for row in rows if row["tool_name"] and METRICS[row["metric"]].duplicate_kind]
    tools_with_duplicates = {
        row["tool_name"] for row in duplicate_rows if row["baseline"] or row["candidate"]
    }
    return notable_rows + [
        row for row in duplicate_rows if row["tool_name"] in tools_with_duplicates and row not in notable_rows
    ]


def build_changes_table(rows: list[RowDict], *, is_truncatable: bool) -> TableBlock:
    """Return a table with a line for each of a comparison's `rows`."""

    def format_row(row: RowDict) -> list[str]:
        metric_name, baseline, candidate = row["metric"], row["baseline"], row["candidate"]
        return [
            row["tool_name"] or ALL_TOOLS,
            METRICS[metric_name].title,
            format_value(metric_name, baseline),
            format_value(metric_name, candidate),
            format_change(metric_name, None if None in (baseline, candidate) else candidate - baseline),
            format_interval(metric_name, row["low"], row["high"]),
            format_verdict(row["verdict"]),
        ]

    numeric_headers = ("before", "after", "change", "interval")
    headers = ("tool", "metric", *numeric_headers, "verdict")
    table = TableBlock.from_rows(headers, map(format_row, rows), numeric_headers)
    return table._replace(is_truncatable=is_truncatable)


def build_tools_table(rows: list[RowDict], unjudged_tools: Sequence[str]) -> TableBlock:
    """Return a table with a line for each tool in a comparison's `rows`: its calls and key metrics."""
    rows_by_tool: dict[str, dict[str, RowDict]] = {}
    for row in rows:
        if row["tool_name"]:
            rows_by_tool.setdefault(row["tool_name"], {})[row["metric"]] = row
    metric_names = [
        name
        for name in (CALL_COUNT, *(name for name, metric in METRICS.items() if metric.is_key_metric))
        if any(name in tool_rows for tool_rows in rows_by_tool.values())
    ]

    def format_both_values(row: RowDict | None) -> str:
        if row is None:
            return NO_VALUE
        return " → ".join(format_value(row["metric"], row[side]) for side in ("baseline", "candidate"))

    def format_status(tool_name: str, tool_rows: dict[str, RowDict]) -> str:
        verdicts = {row["verdict"] for row in tool_rows.values()}
        status = next((format_verdict(verdict) for verdict in _CHANGED_VERDICTS if verdict in verdicts), "")
        if (presence := tool_rows[CALL_COUNT]["presence"]) != "both":
            status = f"{status}, {presence}" if status else presence
        return status or (format_verdict("inconclusive") if tool_name in unjudged_tools else "= no worse")

    lines = (
        [
            tool_name,
            *(format_both_values(tool_rows.get(name)) for name in metric_names),
            format_status(tool_name, tool_rows),
        ]
        for tool_name, tool_rows in rows_by_tool.items()
    )
    titles = [METRICS[name].title for name in metric_names]
    table = TableBlock.from_rows(["tool", *titles, "verdict"], lines, titles)
    return table._replace(collapsed_title="Every tool", is_truncatable=True)


def build_attribution_table(rows: list[RowDict]) -> TableBlock:
    """Return a table with a line for each of an attribution's `rows`."""

    def format_row(row: RowDict) -> list[str]:
        exposed_runs = row["exposed_runs"]
        return [
            row["tool_name"] or "(no failed call)",
            row["cause"],
            f"{row['failed_runs']:,.1f}",
            format_percent(row["share"]),
            f"{row['saved_runs']:,.1f}" if exposed_runs else NO_VALUE,
            f"{row['exposed_failed_runs']:,} of {exposed_runs:,}" if exposed_runs else NO_VALUE,
        ]

    numeric_headers = ("failed runs", "share", "a fix saves", "runs that failed with it")
    return TableBlock.from_rows(("tool", "cause", *numeric_headers), map(format_row, rows), numeric_headers)
