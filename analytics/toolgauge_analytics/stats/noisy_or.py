"""The blame model: a noisy-OR, fitted to the failure rate of runs with each set of unrecovered failures.

A candidate cause is a `cause` and a tool, written `cause:tool`. A run's cause set holds the candidate causes
of its unrecovered failed calls. Each candidate cause independently fails a run with its own probability, and
any run fails for an unexplained reason with the leak probability. A failed run is divided among them in
proportion to their hazards, -log(1 - probability).
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from toolgauge_analytics.stats.run_clusters import FloatArray

UNEXPLAINED = "unexplained"

# Priors, as pseudo-counts of (failed runs, runs). In a small sample they favor failed calls over the leak.
_CAUSE_PRIOR = (0.5, 1.0)
_LEAK_PRIOR = (0.2, 2.0)
_TOLERANCE = 1e-7
_MAX_EM_ITERATIONS = 500
# The quadrature grid for the marginal likelihood. It is finer near zero, where large samples peak.
_GRID_EDGES = np.linspace(0, 1, 101) ** 2
_GRID_PROBABILITIES = (_GRID_EDGES[1:] + _GRID_EDGES[:-1]) / 2
_GRID_WEIGHTS = np.diff(_GRID_EDGES)


class _NoisyOrModel:
    """Holds the cause sets as a sparse matrix: entry i puts cause `_cause_ids[i]` in set `_set_ids[i]`."""

    def __init__(
        self,
        entries: pl.DataFrame,
        cause_sets: pl.DataFrame,
        graded_run_count: float,
        failed_run_count: float,
    ) -> None:
        self._set_ids = entries["set_id"].to_numpy().astype(np.intp)
        self._cause_ids = entries["candidate_cause"].rank("dense").to_numpy().astype(np.intp) - 1
        self._failures_by_set = cause_sets["failed_runs"].to_numpy()
        self._graded_run_count = graded_run_count
        self._failures_without_cause = failed_run_count - self._failures_by_set.sum()
        self._exposures_by_cause = np.bincount(self._cause_ids, cause_sets["runs"].to_numpy()[self._set_ids])

    def fit_entries(self) -> dict[str, FloatArray]:
        """Return the columns that `fit_blame_shares` describes, with one value per entry."""
        probabilities, leak = self._run_em(np.full(len(self._exposures_by_cause), 0.5), 0.1)
        unpruned_shares = self._compute_shares(probabilities, leak)
        while (is_prunable := self._find_prunable_causes(probabilities, leak)).any():
            probabilities, leak = self._run_em(np.where(is_prunable, 0, probabilities), leak)
        hazards = self._compute_set_hazards(probabilities, leak)[self._set_ids]
        hazards_without_cause = hazards + np.log1p(-probabilities[self._cause_ids])
        return {
            "share": self._compute_shares(probabilities, leak),
            "probability_of_necessity": 1 - np.expm1(-hazards_without_cause) / np.expm1(-hazards),
            "unpruned_share": unpruned_shares,
        }

    def _compute_set_hazards(self, probabilities: FloatArray, leak: float) -> FloatArray:
        cause_hazards = np.bincount(self._set_ids, -np.log1p(-probabilities)[self._cause_ids])
        return np.asarray(cause_hazards - np.log1p(-leak))

    def _compute_shares(self, probabilities: FloatArray, leak: float) -> FloatArray:
        cause_hazards = np.abs(np.log1p(-probabilities))[self._cause_ids]
        return np.asarray(cause_hazards / self._compute_set_hazards(probabilities, leak)[self._set_ids])

    def _run_em(self, probabilities: FloatArray, leak: float) -> tuple[FloatArray, float]:
        """Run expectation-maximization from these initial values. A probability of zero stays zero."""
        for _ in range(_MAX_EM_ITERATIONS):
            weights = self._failures_by_set / -np.expm1(-self._compute_set_hazards(probabilities, leak))
            caused_failures = probabilities * np.bincount(self._cause_ids, weights[self._set_ids])
            new_probabilities = (
                (probabilities > 0)
                * (caused_failures + _CAUSE_PRIOR[0])
                / (self._exposures_by_cause + _CAUSE_PRIOR[1])
            )
            leak_failures = self._failures_without_cause + leak * weights.sum()
            leak = (leak_failures + _LEAK_PRIOR[0]) / (self._graded_run_count + _LEAK_PRIOR[1])
            max_change = np.abs(new_probabilities - probabilities).max()
            probabilities = new_probabilities
            if max_change < _TOLERANCE:
                break
        return probabilities, leak

    def _find_prunable_causes(self, probabilities: FloatArray, leak: float) -> NDArray[np.bool_]:
        """Return which causes have a likelihood at probability zero above their marginal likelihood."""
        hazards = self._compute_set_hazards(probabilities, leak)[self._set_ids]
        hazards_without_cause = hazards + np.log1p(-probabilities[self._cause_ids])
        failures = self._failures_by_set[self._set_ids]
        successes_by_cause = self._exposures_by_cause - np.bincount(self._cause_ids, failures)

        def compute_log_likelihood(probability: float) -> FloatArray:
            failure_terms = failures * np.log(-np.expm1(np.log1p(-probability) - hazards_without_cause))
            success_terms = successes_by_cause * np.log1p(-probability)
            return np.asarray(np.bincount(self._cause_ids, failure_terms) + success_terms)

        log_marginal_likelihood = np.logaddexp.reduce(
            [
                compute_log_likelihood(probability) + np.log(weight)
                for probability, weight in zip(_GRID_PROBABILITIES, _GRID_WEIGHTS, strict=True)
            ]
        )
        return np.asarray((probabilities > 0) & (log_marginal_likelihood < compute_log_likelihood(0)))


def fit_blame_shares(summary: Mapping[str, pl.DataFrame], population: Sequence[str]) -> pl.DataFrame:
    """Fit one model for each group of the `population` columns.

    Args:
        summary: The tables `runs` and `cause_sets` of an `AggregationJob`.
        population: The columns whose values identify the runs of one model.

    Returns:
        A row for each `candidate_cause` of each `cause_set`, with the set's `runs` and `failed_runs`.
        `cause` and `cause_tool` are the parts of the candidate cause. `share` is its fraction of such a
        failed run, and `probability_of_necessity` the probability that the run would have succeeded without
        it. `unpruned_share` is the share before causes with insufficient evidence are set to zero.
    """
    totals = summary["runs"].group_by(population).agg(pl.col("graded_runs", "failed_runs").sum())
    run_counts_by_group = {row[:-2]: row[-2:] for row in totals.iter_rows()}

    def explode_cause_sets(cause_sets: pl.DataFrame) -> pl.DataFrame:
        return (
            cause_sets.with_row_index("set_id")
            .with_columns(candidate_cause="cause_set")
            .explode("candidate_cause")
        )

    # An empty frame gives the result its schema when no run has a cause set.
    zero = pl.lit(0.0)
    fitted_groups = [
        explode_cause_sets(summary["cause_sets"].clear()).with_columns(
            share=zero, probability_of_necessity=zero, unpruned_share=zero
        )
    ]
    # Sorted, so that floating-point rounding doesn't depend on how the data was sliced.
    sorted_sets = summary["cause_sets"].sort(*population, "cause_set")
    for group, cause_sets in sorted_sets.group_by(population, maintain_order=True):
        entries = explode_cause_sets(cause_sets)
        columns = _NoisyOrModel(entries, cause_sets, *run_counts_by_group[group]).fit_entries()
        fitted_groups.append(entries.with_columns(pl.Series(*column) for column in columns.items()))
    cause_parts = pl.col("candidate_cause").str.splitn(":", 2).struct.rename_fields(["cause", "cause_tool"])
    return pl.concat(fitted_groups).drop("set_id").with_columns(cause_parts.struct.unnest())


def sum_blame_by_cause(shares: pl.DataFrame, population: Sequence[str]) -> pl.DataFrame:
    """Return a row for each tool and cause: the failed runs blamed on it, and the runs exposed to it."""
    failed_runs = pl.col("failed_runs")
    return shares.group_by(*population, "cause", tool_name="cause_tool", maintain_order=True).agg(
        failed_runs=(failed_runs * pl.col("share")).sum(),
        saved_runs=(failed_runs * pl.col("probability_of_necessity")).sum().clip(0),
        unpruned_failed_runs=(failed_runs * pl.col("unpruned_share")).sum(),
        exposed_runs=pl.col("runs").sum().cast(pl.Int64),
        exposed_failed_runs=failed_runs.sum().cast(pl.Int64),
    )
