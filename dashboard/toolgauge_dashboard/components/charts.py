"""Vega-Lite charts. Text from the data is used only in values and titles, never as a field or expression."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import streamlit as st

from toolgauge_analytics.explore import ToolProfile
from toolgauge_analytics.metrics.registry import CALL_COUNT, METRICS
from toolgauge_analytics.rendering.formatting import format_duration, format_percent, format_value
from toolgauge_dashboard.components.text import format_metric_title, truncate_middle

ChartSpec = dict[str, Any]

NO_VERSION_LABEL = "no version"

# The legend keys in style.css have the same colors.
_BASELINE_COLOR, _CANDIDATE_COLOR = "#8a94a3", "#4a7fdb"
_DURATION_LABEL_EXPRESSION = (
    "datum.value >= 1000 ? format(datum.value / 1000, '~r') + ' s' : format(datum.value, '~r') + ' ms'"
)
_AXIS_BY_UNIT: dict[str, ChartSpec] = {
    "rate": {"format": ".1~%"},
    "ms": {"labelExpr": _DURATION_LABEL_EXPRESSION},
    "mean": {"format": ".2~f"},
    "count": {"format": "~s", "tickMinStep": 1},
}
_UTC_TIME_ENCODING: ChartSpec = {"type": "temporal", "scale": {"type": "utc"}}
_TIME_LABEL_EXPRESSION = (
    "utcFormat(datum.value, utchours(datum.value) + utcminutes(datum.value) ? '%H:%M' : '%b %-d')"
)
# The legend is vertical, because a horizontal one with many names overflows the chart.
_LEGEND = {"orient": "right", "title": None, "labelLimit": 180, "symbolLimit": 12}
_MAX_RELEASE_MARKERS = 12


def show_chart(spec: ChartSpec, height_pixels: int) -> None:
    """Write the chart to the page, at the full width of its container."""
    layout = {"background": "transparent", "padding": {"left": 2, "right": 8, "top": 6, "bottom": 2}}
    st.vega_lite_chart(spec=spec | layout, height=height_pixels, width="stretch")


def _build_tooltip(**titles: str) -> list[ChartSpec]:
    return [{"field": field, "title": title, "type": "nominal"} for field, title in titles.items()]


def build_timeline_chart(profile: ToolProfile, metric: str, group_title: str) -> ChartSpec:
    """Return a line chart of `metric` over time. Its tooltip labels the release or version `group_title`."""
    points = [
        {
            "time": row["midpoint"].isoformat(),
            "value": row[metric],
            "group": row["group"],
            "is_partial": row["is_partial"],
            "period": f"{row['period']:%Y-%m-%d %H:%M}" + (" (in part)" if row["is_partial"] else ""),
            "text": format_value(metric, row[metric]),
            "calls": format_value(CALL_COUNT, row["calls"]),
        }
        for row in profile.timeline.drop_nulls(metric).iter_rows(named=True)
    ]
    release_markers = [
        {"time": first_seen.isoformat(), "name": truncate_middle(release, 14)}
        for release, first_seen in profile.release_starts.tail(_MAX_RELEASE_MARKERS).iter_rows()
    ]
    # A scale that fits the points tightly would make noise look like an outage.
    y_scale: ChartSpec = {"zero": True}
    if METRICS[metric].direction == "higher_is_better":
        y_scale = {"domain": {"unionWith": [0.9, 1]}, "zero": False}
    x_encoding = {
        "field": "time",
        **_UTC_TIME_ENCODING,
        "title": None,
        "axis": {"labelExpr": _TIME_LABEL_EXPRESSION, "tickCount": 6},
    }
    y_encoding = {
        "field": "value",
        "type": "quantitative",
        "title": None,
        "axis": _AXIS_BY_UNIT[METRICS[metric].unit] | {"tickCount": 4},
        "scale": y_scale,
    }
    tooltip = _build_tooltip(
        period="From (UTC)", group=group_title, text=format_metric_title(metric), calls="Of calls"
    )
    return {
        "layer": [
            {
                "data": {"values": release_markers},
                "encoding": {"x": x_encoding},
                "layer": [
                    {
                        "mark": {
                            "type": "rule",
                            "color": _BASELINE_COLOR,
                            "strokeDash": [3, 3],
                            "opacity": 0.7,
                        }
                    },
                    {
                        "mark": {
                            "type": "text",
                            "color": _BASELINE_COLOR,
                            "align": "left",
                            "dx": 1,
                            "dy": -9,
                        },
                        "encoding": {"y": {"value": 0}, "text": {"field": "name"}},
                    },
                ],
            },
            {
                "data": {"values": points},
                "encoding": {"x": x_encoding, "y": y_encoding, "detail": {"field": "group"}},
                "layer": [
                    {"mark": {"type": "line", "color": _CANDIDATE_COLOR, "strokeWidth": 1.75}},
                    {
                        "mark": {
                            "type": "point",
                            "stroke": _CANDIDATE_COLOR,
                            "fill": _CANDIDATE_COLOR,
                            "size": 24,
                            "opacity": 1,
                        },
                        "encoding": {
                            "fillOpacity": {
                                "condition": {"test": "datum.is_partial", "value": 0},
                                "value": 1,
                            },
                            "tooltip": tooltip,
                        },
                    },
                ],
            },
        ]
    }


def build_latency_chart(bins: pl.DataFrame, groups: Sequence[str]) -> ChartSpec:
    """Return the histograms in `bins` of one or two `groups`: the last solid, and the one before dashed."""
    points = [
        {
            "group": row["group"] or NO_VERSION_LABEL,
            "ms": (row["from_ms"] * row["to_ms"]) ** 0.5,
            "share": row["share"],
            "range": f"{format_duration(row['from_ms'])} to {format_duration(row['to_ms'])}",
            "text": f"{format_percent(row['share'])} ({row['calls']:,})",
        }
        for row in bins.iter_rows(named=True)
        if row["group"] in groups
    ]
    domain, style_range = [group or NO_VERSION_LABEL for group in groups], slice(-len(groups), None)
    color = {
        "field": "group",
        "scale": {"domain": domain, "range": [_BASELINE_COLOR, _CANDIDATE_COLOR][style_range]},
    }
    dashes = {"field": "group", "scale": {"domain": domain, "range": [[5, 3], [1, 0]][style_range]}}
    return {
        "data": {"values": points},
        "encoding": {
            "x": {
                "field": "ms",
                "type": "quantitative",
                "title": None,
                "scale": {"type": "log", "nice": False},
                "axis": {
                    "labelExpr": _DURATION_LABEL_EXPRESSION,
                    "grid": False,
                    "values": [step * 10**power for power in range(-2, 8) for step in (1, 2, 5)],
                },
            },
            "y": {
                "field": "share",
                "type": "quantitative",
                "title": None,
                "stack": None,
                "axis": _AXIS_BY_UNIT["rate"] | {"tickCount": 4},
            },
            "tooltip": _build_tooltip(group="Of", range="Latency", text="Calls"),
        },
        "layer": [
            {
                "mark": {"type": "area", "opacity": 0.16, "interpolate": "step"},
                "encoding": {"fill": color | {"legend": None}},
            },
            {
                "mark": {"type": "line", "interpolate": "step", "strokeWidth": 1.75},
                "encoding": {
                    "stroke": color | {"legend": None},
                    "strokeDash": dashes | {"legend": None},
                },
            },
        ],
    }


def build_query_chart(
    rows: pl.DataFrame, mark: str, x_column: str, y_column: str, series_column: str | None
) -> ChartSpec:
    """Return a chart of a query's result in row order. `mark` is "bar", "line" or "point"."""
    x_dtype = rows.schema[x_column]
    is_time = x_dtype in (pl.Date, pl.Datetime)
    is_number = x_dtype.is_numeric() and mark != "bar"
    x_values = pl.col(x_column).cast(pl.Float64 if is_number else pl.String)
    points = rows.select(
        x=rows[x_column].cast(pl.Datetime("ms")).dt.epoch("ms") if is_time else x_values,
        y=rows[y_column].cast(pl.Float64),
        series=rows[series_column].cast(pl.String) if series_column else pl.lit(""),
    ).with_columns(pl.when(pl.selectors.float().is_finite()).then(pl.selectors.float()))
    x_encoding: ChartSpec = {"field": "x", "title": x_column}
    if is_time:
        x_encoding |= _UTC_TIME_ENCODING | {
            "title": f"{x_column} (UTC)",
            "axis": {"labelExpr": _TIME_LABEL_EXPRESSION},
        }
    elif is_number:
        x_encoding |= {"type": "quantitative"}
    else:
        label_options = {"labelAngle": -30, "labelLimit": 160, "labelOverlap": rows[x_column].n_unique() > 25}
        x_encoding |= {"type": "nominal", "sort": None, "axis": label_options}
    y_encoding = {"field": "y", "type": "quantitative", "title": y_column}
    encoding: ChartSpec = {"x": x_encoding, "y": y_encoding}
    if series_column:
        legend = _LEGEND | ({"symbolType": "stroke"} if mark == "line" else {})
        encoding["color"] = {"field": "series", "type": "nominal", "legend": legend}
        # A second channel distinguishes the series without relying on color.
        redundant_channel = {"bar": "xOffset", "line": "strokeDash", "point": "shape"}[mark]
        if mark != "bar" or not is_time:
            encoding[redundant_channel] = {"field": "series", "type": "nominal"}
    encoding["tooltip"] = [
        {"field": "x", "type": x_encoding["type"], "title": f"{x_column}:"},
        y_encoding | {"title": f"{y_column}:"},
        *(_build_tooltip(series=f"{series_column}:") if series_column else []),
    ]
    # Lines also have points, because a series with one row would otherwise be invisible.
    mark_definition = {"type": mark, "point": True} if mark == "line" else {"type": mark}
    return {"data": {"values": points.to_dicts()}, "mark": mark_definition, "encoding": encoding}
