"""A paired comparison of task failures, for two sides that ran the same evaluation tasks."""

from typing import NamedTuple

import polars as pl

from toolgauge_analytics.reports.comparison.statistics import ComparisonPair, ComparisonStatistics
from toolgauge_analytics.stats.intervals import (
    ConfidenceInterval,
    ConfidenceSequence,
    compute_poisson_interval,
)

# At least one side must have this fraction of its graded runs in tasks that both sides ran.
_MIN_PAIRED_FRACTION = 0.5


class TaskPairing(NamedTuple):
    """The sums over the tasks that both sides ran.

    Attributes:
        task_count: The number of those tasks.
        pair_count: The effective number of pairs of runs.
        baseline_rate: The baseline's weighted failure rate.
        candidate_rate: The candidate's weighted failure rate.
        discordant_pair_count: The number of pairs with different outcomes that the null hypothesis expects.
        broken_tasks: The tasks that always passed in the baseline and always fail in the candidate.
    """

    task_count: int
    pair_count: float
    baseline_rate: float
    candidate_rate: float
    discordant_pair_count: float
    broken_tasks: tuple[str, ...]

    def compute_interval(self, sequence: ConfidenceSequence) -> ConfidenceInterval:
        """Return the interval for the rate of pairs that got worse, minus the rate that got better."""
        change = self.candidate_rate - self.baseline_rate
        discordant_rate = max(self.discordant_pair_count / self.pair_count, abs(change))
        improved_pair_rate, regressed_pair_rate = (
            (discordant_rate - change) / 2,
            (discordant_rate + change) / 2,
        )
        _, low, high = compute_poisson_interval(
            improved_pair_rate,
            regressed_pair_rate,
            (self.pair_count, self.pair_count),
            sequence.compute_critical_value(self.pair_count),
        )
        return ConfidenceInterval(change, max(low, -1), min(high, 1))


def pair_tasks(statistics: ComparisonStatistics, sides: ComparisonPair) -> TaskPairing | None:
    """Return the pairing, or None if too few runs are in tasks that both sides ran.

    Tasks have Mantel-Haenszel weights. With one run per task on each side, this is McNemar's test.
    """
    baseline_tasks, candidate_tasks = (
        statistics.summary["tasks"].filter(pl.col(statistics.side_column) == side) for side in sides
    )
    common_tasks = baseline_tasks.join(candidate_tasks, on="task_id", suffix="_candidate").sort("task_id")
    paired_fractions = [
        float(common_tasks[column].sum()) / max(statistics.get_run_counts(side).graded_runs, 1)
        for column, side in zip(("graded_runs", "graded_runs_candidate"), sides, strict=True)
    ]
    if max(paired_fractions) < _MIN_PAIRED_FRACTION:
        return None

    baseline_runs, candidate_runs = pl.col("graded_runs"), pl.col("graded_runs_candidate")
    baseline_failures, candidate_failures = pl.col("failed_runs"), pl.col("failed_runs_candidate")
    baseline_rate, candidate_rate = baseline_failures / baseline_runs, candidate_failures / candidate_runs
    runs, failures = baseline_runs + candidate_runs, baseline_failures + candidate_failures
    pairs = 2 * baseline_runs * candidate_runs / runs
    totals = common_tasks.select(
        pair_count=pairs.sum(),
        baseline_rate=(pairs * baseline_rate).sum() / pairs.sum(),
        candidate_rate=(pairs * candidate_rate).sum() / pairs.sum(),
        discordant_pair_count=(2 * pairs * failures * (runs - failures) / (runs * (runs - 1))).sum(),
    )
    broken_tasks = common_tasks.filter((baseline_rate == 0) & (candidate_rate == 1))["task_id"]
    return TaskPairing(common_tasks.height, **totals.row(0, named=True), broken_tasks=tuple(broken_tasks))
