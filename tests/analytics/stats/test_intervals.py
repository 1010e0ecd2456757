"""The confidence intervals against known answers."""

import math
import random

import pytest

from toolgauge_analytics.stats.intervals import (
    ConfidenceSequence,
    RatioMoments,
    compute_effective_sample_sizes,
    compute_poisson_interval,
    compute_ratio_interval,
)

SEQUENCE = ConfidenceSequence(alpha=0.025, tuned_run_count=100)


def test_ratio_interval_of_a_large_sample_equals_the_wald_interval():
    baseline, candidate = RatioMoments.from_bernoulli(2e5, 1e6), RatioMoments.from_bernoulli(3e5, 1e6)
    _, low, high = compute_ratio_interval(baseline, candidate, SEQUENCE)
    half_width = math.sqrt(SEQUENCE.compute_critical_value(1e6) * (0.2 * 0.8 + 0.3 * 0.7) / 1e6)
    assert (0.1 - low, high - 0.1) == pytest.approx((half_width, half_width), rel=0.01)


def test_poisson_interval_with_no_events_follows_the_rule_of_three():
    """A likelihood ratio of 20 allows ln 20, or about 3, events in a sample that had none."""
    interval = compute_poisson_interval(0, 0, (500, 500), 2 * math.log(20))
    assert interval.high == pytest.approx(3 / 500, rel=0.01)


@pytest.mark.parametrize("run_count", [1, 7, 1e4, 1e9])
@pytest.mark.parametrize("rates", [(0, 0), (0, 1), (1, 1), (1e-9, 1 - 1e-9), (0.5, 0.5)])
def test_ratio_interval_is_ordered_and_bounded_for_extreme_samples(run_count, rates):
    baseline, candidate = (RatioMoments.from_bernoulli(rate * run_count, run_count) for rate in rates)
    estimate, low, high = compute_ratio_interval(baseline, candidate, SEQUENCE)
    assert -1 <= low <= estimate <= high <= 1
    assert low < high


def test_effective_sample_size_of_perfectly_correlated_calls_is_the_run_count():
    # 1,000 runs of 20 calls. In 100 runs every call fails, and in the others none does.
    moments = RatioMoments(
        numerator_sum=100 * 20,
        denominator_sum=1000 * 20,
        numerator_squares=100 * 20**2,
        cross_products=100 * 20**2,
        denominator_squares=1000 * 20**2,
        run_count=1000,
    )
    assert compute_effective_sample_sizes(moments, moments) == pytest.approx((1000, 1000))


def test_confidence_sequence_keeps_its_alpha_over_100_looks_unlike_a_fixed_critical_value():
    rng = random.Random(0)
    sequential_rejections = fixed_rejections = 0
    for _ in range(1000):
        total, interim_analyses = 0, []
        for run_count in range(20, 2001, 20):
            total += rng.gauss(0, math.sqrt(20))
            interim_analyses.append(
                (total / math.sqrt(run_count), math.sqrt(SEQUENCE.compute_critical_value(run_count)))
            )
        sequential_rejections += any(z_score > boundary for z_score, boundary in interim_analyses)
        fixed_rejections += any(z_score > 1.96 for z_score, _ in interim_analyses)
    assert 5 <= sequential_rejections <= 25
    assert fixed_rejections > 100
