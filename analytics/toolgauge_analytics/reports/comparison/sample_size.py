"""Estimates how many more runs an inconclusive row needs."""

import math
from collections.abc import Iterable

from toolgauge_analytics.reports.comparison.rows import ComparisonRow
from toolgauge_analytics.stats.intervals import ConfidenceInterval, ConfidenceSequence, compute_harmonic_mean

_FIXED_POINT_ITERATIONS = 20
_MIN_ADDITIONAL_RUNS = 10


def estimate_additional_runs(
    row: ComparisonRow,
    degradation: ConfidenceInterval,
    sequence: ConfidenceSequence,
    run_counts: Iterable[float],
    *,
    non_inferiority_only: bool,
) -> int | None:
    """Estimate the runs that the smaller side needs for a verdict, if the observed difference persists.

    Args:
        row: The inconclusive row, with its margin.
        degradation: Its interval, with the sign that makes a change for the worse positive.
        sequence: The confidence sequence of the interval.
        run_counts: The current number of runs of each side.
        non_inferiority_only: Whether only the upper bound of `degradation` has to be within the margin.

    Returns:
        The estimate to two significant digits, or None if a side has no runs or the interval is unbounded.
    """
    assert row.margin is not None
    smaller_count, larger_count = sorted(run_counts)
    # An observed improvement may be noise, so a non-inferiority estimate assumes no change instead.
    effect_size = max(degradation.estimate, 0) if non_inferiority_only else abs(degradation.estimate)
    upper_width, lower_width = degradation.high - degradation.estimate, degradation.estimate - degradation.low
    if effect_size >= row.margin:
        current_width = lower_width if degradation.estimate > 0 else upper_width
        target_width = effect_size
    else:
        current_width = upper_width if non_inferiority_only else max(upper_width, lower_width)
        # An estimate at the margin would need infinitely many runs, but it is unlikely to stay there.
        target_width = max(row.margin - effect_size, row.margin / 2)
    if not smaller_count or not 0 < current_width < math.inf:
        return None

    # With no events, the width is inversely proportional to the sample size, not to its square root.
    has_no_events = (
        row.definition.test != "quantile" and row.baseline == row.candidate and row.baseline in (0, 1)
    )
    size_factor = (current_width / target_width) ** (1 if has_no_events else 2)
    # The critical value depends on the sample size, so the required size is a (damped) fixed point.
    current_size = required_size = compute_harmonic_mean(smaller_count, larger_count)
    for _ in range(_FIXED_POINT_ITERATIONS):
        critical_ratio = sequence.compute_critical_value(required_size) / sequence.compute_critical_value(
            current_size
        )
        required_size = math.sqrt(required_size * current_size * size_factor * critical_ratio)
    required_count = (
        required_size if required_size >= larger_count else 1 / (2 / required_size - 1 / larger_count)
    )
    additional_runs = max(required_count - smaller_count, smaller_count / 10, _MIN_ADDITIONAL_RUNS)
    return int(float(f"{additional_runs:.2g}"))
