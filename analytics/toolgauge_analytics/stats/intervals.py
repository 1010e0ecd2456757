"""Confidence intervals that are valid for clustered calls, rare events and repeated reads of a report.

- Calls of one run are correlated, so each sample size is divided by its design effect.
- Bounds come from the binomial likelihood ratio, which unlike a normal approximation is valid at zero events.
- The critical value comes from a confidence sequence (Waudby-Smith et al., arXiv 2103.06476), so the
  intervals hold at every sample size simultaneously.

A critical value here is always a squared z-score, which is the scale of a likelihood-ratio statistic.
"""

import math
from typing import NamedTuple, Self

# A Poisson mean is approximated by a binomial with this many trials per observation, times the larger mean.
_TRIALS_PER_COUNT = 1000
_BISECTION_STEPS = 24
_MAX_NEWTON_STEPS = 100
_NEWTON_TOLERANCE = 1e-7


class RatioMoments(NamedTuple):
    """Sums over runs of each run's numerator and denominator, and of their squares and products.

    They are the sufficient statistics of a ratio estimator whose sampling unit is the run.
    """

    numerator_sum: float
    denominator_sum: float
    numerator_squares: float
    cross_products: float
    denominator_squares: float
    run_count: float

    @classmethod
    def from_bernoulli(cls, event_count: float, run_count: float) -> Self:
        """Return the moments of `run_count` runs of one trial each, of which `event_count` had the event."""
        return cls(event_count, run_count, event_count, event_count, run_count, run_count)

    @property
    def ratio(self) -> float:
        return self.numerator_sum / self.denominator_sum

    def compute_residual_sum_of_squares(self, ratio: float) -> float:
        """Return the sum over runs of (numerator - ratio * denominator)².

        Divided by `denominator_sum`², it is the delta method's variance of the ratio.
        """
        return max(
            0, self.numerator_squares - 2 * ratio * self.cross_products + ratio**2 * self.denominator_squares
        )


class ConfidenceInterval(NamedTuple):
    """An estimate of candidate minus baseline, with its bounds."""

    estimate: float
    low: float
    high: float

    def negate(self) -> "ConfidenceInterval":
        return ConfidenceInterval(-self.estimate, -self.high, -self.low)


class ConfidenceSequence(NamedTuple):
    """The parameters of a normal-mixture boundary.

    Attributes:
        alpha: The probability that an interval ever lies entirely above the true value.
        tuned_run_count: The sample size at which the boundary is tightest.
    """

    alpha: float
    tuned_run_count: float

    def compute_critical_value(self, run_count: float) -> float:
        """Return the squared z-score that a difference must exceed after `run_count` runs per side."""
        log_term = -2 * math.log(2 * self.alpha)
        intrinsic_time = (log_term + math.log1p(log_term)) * run_count / self.tuned_run_count
        return (1 + 1 / intrinsic_time) * (log_term + math.log1p(intrinsic_time))

    def compute_two_sample_critical_value(self, baseline: RatioMoments, candidate: RatioMoments) -> float:
        return self.compute_critical_value(compute_harmonic_mean(baseline.run_count, candidate.run_count))


def compute_harmonic_mean(first_size: float, second_size: float) -> float:
    """Return the size of two equal samples that are as precise as samples of these two sizes."""
    return 2 / (1 / first_size + 1 / second_size)


def compute_effective_sample_sizes(
    baseline: RatioMoments, candidate: RatioMoments, *, is_poisson: bool = False
) -> tuple[float, float]:
    """Return each side's number of observations divided by its design effect."""

    def compute_design_effect(
        residual_squares: float, ratio: float, sample_size: float, *, prior: float, maximum: float
    ) -> float:
        # A few events don't determine the design effect, so `prior` has the weight of one more event.
        independent_squares = sample_size * ratio * (1 if is_poisson else 1 - ratio)
        design_effect = (residual_squares + prior) / (independent_squares + 1)
        return max(1, design_effect if is_poisson else min(design_effect, maximum))

    # Under the null hypothesis both sides have one design effect. It is largest, and equal to the
    # size-weighted mean cluster size, when the calls of each run are perfectly correlated.
    pooled_size = baseline.denominator_sum + candidate.denominator_sum
    pooled_ratio = (baseline.numerator_sum + candidate.numerator_sum) / pooled_size
    mean_cluster_size = (baseline.denominator_squares + candidate.denominator_squares) / pooled_size
    pooled_effect = compute_design_effect(
        sum(side.compute_residual_sum_of_squares(pooled_ratio) for side in (baseline, candidate)),
        pooled_ratio,
        pooled_size,
        prior=mean_cluster_size,
        maximum=mean_cluster_size,
    )

    def compute_effective_size(side: RatioMoments) -> float:
        unpooled_effect = compute_design_effect(
            side.compute_residual_sum_of_squares(side.ratio),
            side.ratio,
            side.denominator_sum,
            prior=pooled_effect,
            maximum=side.denominator_squares / side.denominator_sum,
        )
        return side.denominator_sum / max(pooled_effect, unpooled_effect)

    return compute_effective_size(baseline), compute_effective_size(candidate)


def compute_ratio_interval(
    baseline: RatioMoments, candidate: RatioMoments, sequence: ConfidenceSequence, *, is_poisson: bool = False
) -> ConfidenceInterval:
    """Return the interval for a difference of proportions or, with `is_poisson`, of mean counts."""
    critical_value = sequence.compute_two_sample_critical_value(baseline, candidate)
    sample_sizes = compute_effective_sample_sizes(baseline, candidate, is_poisson=is_poisson)
    compute_interval = compute_poisson_interval if is_poisson else _compute_newcombe_interval
    return compute_interval(baseline.ratio, candidate.ratio, sample_sizes, critical_value)


def compute_poisson_interval(
    baseline_mean: float, candidate_mean: float, sample_sizes: tuple[float, float], critical_value: float
) -> ConfidenceInterval:
    """Return the interval for a difference of Poisson means."""
    trials = _TRIALS_PER_COUNT * max(1, baseline_mean, candidate_mean)
    _, low, high = _compute_newcombe_interval(
        baseline_mean / trials,
        candidate_mean / trials,
        (sample_sizes[0] * trials, sample_sizes[1] * trials),
        critical_value,
    )
    return ConfidenceInterval(candidate_mean - baseline_mean, low * trials, high * trials)


def compute_tail_fraction_bounds(
    sample_sizes: tuple[float, float], tail_fraction: float, critical_value: float
) -> tuple[float, float]:
    """Return the acceptance region of a two-sample quantile test.

    `tail_fraction` of the pooled sample lies above the pooled quantile. The result is the smallest and the
    largest fraction of the first sample that can lie above it under the null hypothesis. A bound that
    leaves either sample with none of the tail means that the test rejects nothing in that direction.
    """
    first_size, second_size = sample_sizes
    tail_count = tail_fraction * (first_size + second_size)

    def is_rejected(first_fraction: float) -> bool:
        second_fraction = min(max((tail_count - first_fraction * first_size) / second_size, 0), 1)
        first_term = first_size * _compute_kl_divergence(first_fraction, tail_fraction)
        second_term = second_size * _compute_kl_divergence(second_fraction, tail_fraction)
        return 2 * (first_term + second_term) > critical_value

    def bisect_bound(outer: float) -> float:
        inner = tail_fraction
        if is_rejected(outer):
            for _ in range(_BISECTION_STEPS):
                middle = (inner + outer) / 2
                inner, outer = (inner, middle) if is_rejected(middle) else (middle, outer)
        return outer

    return (
        bisect_bound(max(0, (tail_count - second_size) / first_size)),
        bisect_bound(min(1, tail_count / first_size)),
    )


def _compute_newcombe_interval(
    baseline_rate: float, candidate_rate: float, sample_sizes: tuple[float, float], critical_value: float
) -> ConfidenceInterval:
    """Combine each side's likelihood-ratio bounds, as Newcombe's interval combines Wilson bounds."""
    (baseline_lower, baseline_upper), (candidate_lower, candidate_upper) = (
        (
            _compute_upper_margin(1 - rate, sample_size, critical_value),
            _compute_upper_margin(rate, sample_size, critical_value),
        )
        for rate, sample_size in zip((baseline_rate, candidate_rate), sample_sizes, strict=True)
    )
    estimate = candidate_rate - baseline_rate
    return ConfidenceInterval(
        estimate,
        estimate - math.hypot(candidate_lower, baseline_upper),
        estimate + math.hypot(candidate_upper, baseline_lower),
    )


def _compute_upper_margin(rate: float, sample_size: float, critical_value: float) -> float:
    """Return the distance from the observed `rate` to its upper likelihood-ratio bound."""
    max_divergence = critical_value / (2 * sample_size)
    if rate <= 0:
        return -math.expm1(-max_divergence)
    if rate >= 1:
        return 0
    # Newton's method. The divergence is convex in the log-odds, so any start above `rate` converges.
    entropy = -rate * math.log(rate) - (1 - rate) * math.log1p(-rate)
    log_odds = math.log(rate / (1 - rate)) + min(math.sqrt(2 * max_divergence / (rate * (1 - rate))), 30)
    bound = 1.0
    for _ in range(_MAX_NEWTON_STEPS):
        softplus = max(log_odds, 0) + math.log1p(math.exp(-abs(log_odds)))
        bound = math.exp(log_odds - softplus)
        step = (softplus - rate * log_odds - entropy - max_divergence) / (bound - rate)
        log_odds -= step
        if abs(step) < _NEWTON_TOLERANCE:
            break
    return bound - rate


def _compute_kl_divergence(observed_rate: float, true_rate: float) -> float:
    """Return the Kullback-Leibler divergence between two Bernoulli distributions."""
    outcomes = (observed_rate, true_rate), (1 - observed_rate, 1 - true_rate)
    return sum(observed * math.log(observed / expected) for observed, expected in outcomes if observed > 0)
