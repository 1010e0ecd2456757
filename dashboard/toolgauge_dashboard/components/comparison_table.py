"""The rows of a comparison table, each with a plot of its change, confidence interval and margin."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from toolgauge_analytics.metrics.registry import METRICS, get_metric_rank
from toolgauge_analytics.rendering.formatting import format_change, format_interval, format_value
from toolgauge_dashboard.components.badges import SIGNIFICANT_VERDICTS, get_tone, render_verdict_badge
from toolgauge_dashboard.components.html import render_note, render_tag
from toolgauge_dashboard.components.tables import TableColumn, create_numeric_column, render_cells
from toolgauge_dashboard.components.text import format_metric_title

# A row of `Comparison.rows`.
ComparisonRow = Mapping[str, Any]

COLUMNS = (
    TableColumn("Metric"),
    create_numeric_column("Before"),
    create_numeric_column("After"),
    create_numeric_column("Change"),
    TableColumn(
        render_tag("span.axis", render_tag("span", "← better"), render_tag("span", "worse →")), "plot"
    ),
    TableColumn("Interval", "range"),
    TableColumn("Verdict"),
)
LEGEND = render_note(
    "The dot is the change, and the line is the interval that it lies in. The grey band is the margin: a "
    "change inside it is too small to matter. Inconclusive means that there are too few runs to tell yet."
)
# The plot's axis extends this many margins to each side of zero.
_AXIS_LIMIT_MARGINS = 24


def sort_rows(rows: Sequence[ComparisonRow]) -> list[ComparisonRow]:
    """Return `rows` with the regressions first, and otherwise in the metrics' order of importance."""
    return sorted(rows, key=lambda row: (row["verdict"] != "regressed", get_metric_rank(row["metric"])))


def is_key_row(row: ComparisonRow) -> bool:
    """Return whether `row` is displayed by default: it has a key metric or a significant change."""
    return METRICS[row["metric"]].is_key_metric or row["verdict"] in SIGNIFICANT_VERDICTS


def render_row(row: ComparisonRow, row_header: Markup | None = None) -> Markup:
    """Return a `<tr>` with a cell for each of `COLUMNS`, preceded by `row_header` if there is one."""
    metric, baseline, candidate = row["metric"], row["baseline"], row["candidate"]
    change = None if None in (baseline, candidate) else candidate - baseline
    has_interval = row["verdict"] is not None and row["low"] is not None
    tooltip = f"About {row['more_runs']:,} more runs should settle it" if row["more_runs"] else None
    values = (
        format_metric_title(metric),
        format_value(metric, baseline),
        format_value(metric, candidate),
        format_change(metric, change),
        _render_interval_plot(row, change) if has_interval and change is not None else None,
        format_interval(metric, row["low"], row["high"]) if has_interval else None,
        render_tag("span", render_verdict_badge(row["verdict"]), title=tooltip),
    )
    return render_tag(f"tr.{row['verdict'] or ''}", row_header, render_cells(COLUMNS, values))


def _render_interval_plot(row: ComparisonRow, change: float) -> Markup:
    """Plot `row` in units of its own margin, on an asinh scale, with worse values to the right."""
    signed_margin = (row["margin"] or 1) * METRICS[row["metric"]].degradation_sign

    def compute_position(value: float) -> float:
        scaled_value = math.asinh(value / signed_margin) / math.asinh(_AXIS_LIMIT_MARGINS)
        return 0.5 + max(-1, min(1, scaled_value)) / 2

    def format_range_style(*bounds: float) -> str:
        left, right = sorted(map(compute_position, bounds))
        return f"left:{left:.1%};width:{right - left:.1%}"

    tone = get_tone(row["verdict"]) if row["verdict"] in SIGNIFICANT_VERDICTS else "neutral"
    upper_bound = math.inf if row["high"] is None else row["high"]
    return render_tag(
        f"span.interval.{tone}",
        render_tag("i.margin", style=format_range_style(-signed_margin, signed_margin)),
        render_tag("i.line", style=format_range_style(row["low"], upper_bound)),
        render_tag("i.dot", style=f"left:{compute_position(change):.1%}"),
        aria_hidden="true",
    )
