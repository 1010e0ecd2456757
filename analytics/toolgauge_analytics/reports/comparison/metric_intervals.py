"""Computes the confidence interval of a row, with one function for each kind of `StatisticalTest`.

Every function requires a row that has both values.
"""

import math

from toolgauge_analytics.metrics.definition import LatencyPercentile, RateSum
from toolgauge_analytics.metrics.ratios import KEYED_WRITES_RATIO
from toolgauge_analytics.reports.comparison.rows import ComparisonRow
from toolgauge_analytics.reports.comparison.statistics import (
    BlameEstimate,
    ComparisonPair,
    ComparisonStatistics,
)
from toolgauge_analytics.stats.intervals import (
    ConfidenceInterval,
    ConfidenceSequence,
    RatioMoments,
    compute_effective_sample_sizes,
    compute_poisson_interval,
    compute_ratio_interval,
    compute_tail_fraction_bounds,
)


def compute_row_interval(
    statistics: ComparisonStatistics, sides: ComparisonPair, row: ComparisonRow, sequence: ConfidenceSequence
) -> ConfidenceInterval:
    """Return the unpaired interval for any test but "duplicates", which needs `get_duplicate_moments`."""
    match test := row.definition.test:
        case "proportion" | "poisson_mean":
            baseline, candidate = (
                _get_moments(statistics, side, row.tool_name, row.metric) for side in sides
            )
            return compute_ratio_interval(baseline, candidate, sequence, is_poisson=test == "poisson_mean")
        case "quantile":
            return _compute_quantile_interval(statistics, sides, row, sequence)
        case "task_failures" | "blame":
            return _compute_failed_runs_interval(statistics, sides, row, sequence)
        case "components":
            return _compute_rate_sum_interval(statistics, sides, row, sequence)
        case _:
            raise ValueError(f"metric {row.metric!r} has test={test!r}, which has no single interval")


def get_duplicate_moments(
    statistics: ComparisonStatistics, side: str, row: ComparisonRow
) -> RatioMoments | None:
    """Return the moments of one side's duplicates per write, or None if it has no writes."""
    writes = statistics.get_moments(side, row.tool_name, KEYED_WRITES_RATIO)
    if writes is None:
        return None
    kind, duplicate_count = (
        row.definition.duplicate_kind,
        statistics.get_value(side, row.tool_name, row.metric),
    )
    assert kind is not None and duplicate_count is not None
    squared_counts = statistics.get_duplicate_sums(side, row.tool_name, kind).squared_counts
    return _replace_numerator(writes, duplicate_count, squared_counts)


def compute_duplicate_count_interval(
    baseline: RatioMoments, candidate: RatioMoments, sequence: ConfidenceSequence
) -> ConfidenceInterval:
    """Return the interval for the difference in the number of duplicates, not in their rate."""
    baseline_size, candidate_size = compute_effective_sample_sizes(baseline, candidate)
    return compute_poisson_interval(
        baseline.numerator_sum,
        candidate.numerator_sum,
        (baseline_size / baseline.denominator_sum, candidate_size / candidate.denominator_sum),
        sequence.compute_two_sample_critical_value(baseline, candidate),
    )


def _compute_quantile_interval(
    statistics: ComparisonStatistics, sides: ComparisonPair, row: ComparisonRow, sequence: ConfidenceSequence
) -> ConfidenceInterval:
    """Return the shifts of the candidate's latencies that a two-sample quantile test would not reject."""
    formula = row.definition.formula
    assert isinstance(formula, LatencyPercentile) and row.baseline is not None
    tail_fraction = (100 - formula.percent) / 100
    baseline, candidate = (statistics.get_latency_distribution(side, row.tool_name) for side in sides)
    tail_moments = baseline.compute_tail_moments(tail_fraction), candidate.compute_tail_moments(tail_fraction)
    baseline_size, candidate_size = sample_sizes = compute_effective_sample_sizes(*tail_moments)
    baseline_tails = compute_tail_fraction_bounds(
        sample_sizes, tail_fraction, sequence.compute_two_sample_critical_value(*tail_moments)
    )
    # Rounded, so that a fraction that should be zero is exactly zero: the quantile then has no upper bound.
    candidate_tails = [
        round((tail_fraction * sum(sample_sizes) - baseline_tail * baseline_size) / candidate_size, 12)
        for baseline_tail in baseline_tails
    ]
    low = (
        candidate.get_quantile_bounds(candidate_tails[0])[0]
        - baseline.get_quantile_bounds(baseline_tails[0])[1]
    )
    high = (
        candidate.get_quantile_bounds(candidate_tails[1])[1]
        - baseline.get_quantile_bounds(baseline_tails[1])[0]
    )
    return ConfidenceInterval(row.change, low if math.isfinite(low) else -row.baseline, high)


def _compute_failed_runs_interval(
    statistics: ComparisonStatistics, sides: ComparisonPair, row: ComparisonRow, sequence: ConfidenceSequence
) -> ConfidenceInterval:
    """Return the interval for a fraction of graded runs, widened by the variance of the blame model."""
    moments, model_variance = [], 0.0
    for side in sides:
        if cause := row.definition.blame_cause:
            graded_runs = statistics.get_run_counts(side).graded_runs
            blame = statistics.get_blame(side, row.tool_name, cause) or BlameEstimate()
            moments.append(RatioMoments.from_bernoulli(blame.failed_runs, graded_runs))
            model_variance += blame.variance / graded_runs**2
        else:
            moments.append(_get_moments(statistics, side, None, row.metric))
    baseline, candidate = moments
    center, low, high = compute_ratio_interval(baseline, candidate, sequence)
    model_error = math.sqrt(model_variance * sequence.compute_two_sample_critical_value(baseline, candidate))
    # `center` is from the unpruned blame, so the bounds are extended to include the reported change.
    return ConfidenceInterval(
        row.change,
        max(-1, min(row.change, center - math.hypot(center - low, model_error))),
        min(1, max(row.change, center + math.hypot(high - center, model_error))),
    )


def _compute_rate_sum_interval(
    statistics: ComparisonStatistics, sides: ComparisonPair, row: ComparisonRow, sequence: ConfidenceSequence
) -> ConfidenceInterval:
    formula = row.definition.formula
    assert isinstance(formula, RateSum)

    def approximate_moments(side: str, rate: float | None) -> RatioMoments:
        components = [_get_moments(statistics, side, row.tool_name, name) for name in formula.components]
        event_count = (rate or 0) * components[0].denominator_sum
        squared_counts = max(event_count, sum(component.numerator_squares for component in components))
        return _replace_numerator(components[0], event_count, squared_counts)

    baseline, candidate = map(approximate_moments, sides, (row.baseline, row.candidate))
    return compute_ratio_interval(baseline, candidate, sequence)


def _replace_numerator(moments: RatioMoments, event_count: float, squared_counts: float) -> RatioMoments:
    """Return the moments of other events on the same denominator, assumed proportional to cluster size."""
    return moments._replace(
        numerator_sum=event_count,
        numerator_squares=squared_counts,
        cross_products=event_count * moments.denominator_squares / moments.denominator_sum,
    )


def _get_moments(
    statistics: ComparisonStatistics, side: str, tool_name: str | None, ratio_name: str
) -> RatioMoments:
    moments = statistics.get_moments(side, tool_name, ratio_name)
    assert moments is not None
    return moments
