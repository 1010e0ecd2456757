"""Formats metric values, counts, lists and verdicts as plain text."""

from collections.abc import Sequence
from datetime import datetime

from toolgauge_analytics.metrics.registry import METRICS
from toolgauge_collector.pluralization import format_count

ALL_TOOLS = "all tools"
NO_VALUE = "–"
VERDICT_SYMBOLS = {"regressed": "✗", "improved": "✓", "unchanged": "=", "inconclusive": "?"}


def format_percent(rate: float) -> str:
    """Format a fraction with one decimal, or up to three where one would round it to 0% or 100%."""
    decimals = 0
    if 0 < rate < 1:
        decimals = next((digits for digits in (1, 2, 3) if 0 < round(100 * rate, digits) < 100), 3)
    return f"{100 * rate:.{decimals}f}%"


def format_duration(duration_ms: float) -> str:
    magnitude_ms = abs(duration_ms)
    if magnitude_ms >= 999.5:
        return f"{duration_ms / 1000:,.{2 if magnitude_ms < 10_000 else 1}f} s"
    return f"{duration_ms:.0f} ms" if magnitude_ms >= 10 else f"{duration_ms:.2g} ms"


def format_value(metric_name: str, value: float | None) -> str:
    """Format `value` in the metric's unit."""
    if value is None:
        return NO_VALUE
    match METRICS[metric_name].unit:
        case "rate":
            return format_percent(value)
        case "ms":
            return format_duration(value)
        case "mean":
            return f"{value:.2f}"
        case "count":
            return f"{value:,.0f}"


def format_change(metric_name: str, change: float | None, *, with_unit: bool = True) -> str:
    """Format a signed difference. A difference of rates is in percentage points."""
    if change is None:
        return NO_VALUE
    if METRICS[metric_name].unit == "rate":
        magnitude = f"{100 * abs(change):.1f}" + (" pts" if with_unit else "")
    else:
        magnitude = format_value(metric_name, abs(change))
    return ("" if not change else "+" if change > 0 else "-") + magnitude


def format_interval(metric_name: str, low: float | None, high: float | None) -> str:
    """Format the bounds of a difference. `high` is None if there is no upper bound."""
    if low is None:
        return NO_VALUE
    if high is None:
        return f"{format_change(metric_name, low)} or more"
    return f"{format_change(metric_name, low, with_unit=False)} to {format_change(metric_name, high)}"


def format_metric_subject(metric_name: str, tool_name: str | None) -> str:
    """Return a noun phrase such as "success rate of search", or only the title of a run-level metric."""
    metric = METRICS[metric_name]
    return metric.title if metric.level == "run" else f"{metric.title} of {tool_name or ALL_TOOLS}"


def format_points(rate: float) -> str:
    """Format a difference of rates, such as "2.5 points"."""
    return format_count(round(100 * rate, 1), "point")


def format_list(names: Sequence[str], max_names: int = 8) -> str:
    """Return "a, b and c". The names beyond `max_names` are replaced by their count."""
    items = (
        list(names) if len(names) <= max_names else [*names[:max_names], f"{len(names) - max_names:,} more"]
    )
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)


def format_time_range(start: datetime, end: datetime) -> str:
    """Format two UTC times to the minute. The end has a date only if it differs from the start's."""
    end_date = "" if end.date() == start.date() else f"{end:%Y-%m-%d} "
    return f"{start:%Y-%m-%d %H:%M} to {end_date}{end:%H:%M} UTC"


def format_verdict(verdict: str | None) -> str:
    return f"{VERDICT_SYMBOLS[verdict]} {verdict}" if verdict else ""


def format_unjudged_tools(tool_names: Sequence[str]) -> str:
    return f"Too few calls to judge yet: {format_list(tool_names, 60)}."


def capitalize_sentence(text: str) -> str:
    """Uppercase the first letter of `text`, unless it starts with a percentile such as "p95"."""
    return text if text[1:2].isdigit() else text[:1].upper() + text[1:]
