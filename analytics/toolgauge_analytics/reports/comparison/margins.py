"""Validates the user's margins, and converts a margin to the unit of its metric."""

import math
from collections.abc import Mapping

from toolgauge_analytics.metrics.definition import MetricDefinition
from toolgauge_analytics.metrics.registry import METRICS
from toolgauge_collector import ToolgaugeError


def resolve_margins(overrides: Mapping[str, float] | None = None) -> dict[str, float]:
    """Return the margin of every tested metric: its value in `overrides`, or else its default.

    Raises:
        ToolgaugeError: `overrides` names a metric that is not tested, or has a value out of range.
    """
    defaults = {name: metric.margin.default for name, metric in METRICS.items() if metric.margin}
    for name, margin in (overrides or {}).items():
        if name not in defaults:
            raise ToolgaugeError(f"Metric {name!r} takes no margin. Choose from {', '.join(defaults)}.")
        is_fraction = METRICS[name].unit in ("rate", "count")
        if not 0 < margin < (1 if is_fraction else math.inf):
            valid_range = "between 0 and 1" if is_fraction else "positive and finite"
            raise ToolgaugeError(
                f"The margin of {name} must be {valid_range}, got {margin:g}. Write 0.02 or 2% for 2 points."
            )
    return defaults | dict(overrides or {})


def compute_absolute_margin(metric: MetricDefinition, margin: float, baseline_value: float) -> float:
    """Return `margin` unchanged or, if the metric's margin is relative, scaled by `baseline_value`."""
    if metric.margin and metric.margin.is_relative:
        return max(margin * baseline_value, metric.margin.minimum)
    return margin
