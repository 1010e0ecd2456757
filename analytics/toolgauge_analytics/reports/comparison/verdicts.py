"""Assigns an interval and a verdict to each tool and metric, and one verdict to the whole comparison."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from toolgauge_analytics.metrics.definition import MetricDefinition, RateSum
from toolgauge_analytics.metrics.ratios import KEYED_WRITES_RATIO
from toolgauge_analytics.metrics.registry import METRICS
from toolgauge_analytics.reports.comparison.margins import compute_absolute_margin, resolve_margins
from toolgauge_analytics.reports.comparison.metric_intervals import (
    compute_duplicate_count_interval,
    compute_row_interval,
    get_duplicate_moments,
)
from toolgauge_analytics.reports.comparison.pairing import TaskPairing, pair_tasks
from toolgauge_analytics.reports.comparison.rows import ComparisonRow, ToolPresence, sort_rows_by_severity
from toolgauge_analytics.reports.comparison.sample_size import estimate_additional_runs
from toolgauge_analytics.reports.comparison.statistics import ComparisonPair, ComparisonStatistics
from toolgauge_analytics.results.comparison import Verdict
from toolgauge_analytics.stats.intervals import ConfidenceInterval, ConfidenceSequence, compute_ratio_interval

# A weighted Bonferroni correction keeps the probability of any false alarm under 5%. The leading row has
# its own alpha, and the other rows divide a second alpha by `alpha_weight`.
_LEADING_ROW_SEQUENCE = ConfidenceSequence(alpha=0.015, tuned_run_count=200)
_OTHER_ROWS_SEQUENCE = ConfidenceSequence(alpha=0.03, tuned_run_count=200)
_MAX_GRADED_FRACTION_DIFFERENCE = 0.1


@dataclass
class VerdictResult:
    """The result of `VerdictEvaluator.evaluate`.

    Attributes:
        verdict: The verdict of the whole comparison.
        rows: Every row, in report order.
        leading_row: The row of the first primary metric. The verdict passes only if it is non-inferior.
        pairing: The task pairing, if task failures were compared by task.
        is_grading_unequal: Whether the fractions of runs with an outcome are too different to compare.
    """

    verdict: Verdict
    rows: list[ComparisonRow]
    leading_row: ComparisonRow | None
    pairing: TaskPairing | None
    is_grading_unequal: bool


@dataclass
class VerdictEvaluator:
    """Evaluates one comparison.

    Attributes:
        sides: The baseline and the candidate.
        statistics: The statistics of the compared time range, which for a canary is the shared time.
        all_time_statistics: The statistics of the whole scope. Duplicates are counted from these.
        margins: The result of `resolve_margins`.
        only_tool: The only tool to evaluate, or None for every tool and for all tools together.
    """

    sides: ComparisonPair
    statistics: ComparisonStatistics
    all_time_statistics: ComparisonStatistics
    margins: Mapping[str, float] = field(default_factory=resolve_margins)
    only_tool: str | None = None

    def __post_init__(self) -> None:
        run_counts = [self.statistics.get_run_counts(side) for side in self.sides]
        self._run_counts = [counts.runs for counts in run_counts]
        self._pairing = pair_tasks(self.statistics, self.sides)
        lower_fraction, higher_fraction = sorted(
            counts.graded_runs / max(counts.runs, 1) for counts in run_counts
        )
        self._is_grading_unequal = (
            higher_fraction - lower_fraction > _MAX_GRADED_FRACTION_DIFFERENCE + 1e-9
            or lower_fraction < higher_fraction / 2
        )

    def evaluate(self) -> VerdictResult:
        tool_names = [self.only_tool] if self.only_tool else [None, *self.all_time_statistics.tool_names]
        rows = [row for tool_name in tool_names for row in self._create_rows(tool_name)]
        primary_rows = (row for row in rows if row.definition.is_primary and row.tool_name == tool_names[0])
        leading_row = next(primary_rows, None)

        tested_rows = [row for row in rows if row.definition.is_tested and row.has_both_values]
        total_weight = sum(row.definition.alpha_weight for row in tested_rows if row is not leading_row)
        for row in tested_rows:
            alpha = _OTHER_ROWS_SEQUENCE.alpha * (row.definition.alpha_weight / max(total_weight, 1))
            sequence = (
                _LEADING_ROW_SEQUENCE if row is leading_row else _OTHER_ROWS_SEQUENCE._replace(alpha=alpha)
            )
            if row.definition.test == "duplicates":
                self._test_duplicates(row, sequence)
            else:
                self._test_row(row, sequence, is_leading=row is leading_row)

        regressions = {(row.tool_name, row.metric) for row in rows if row.verdict == "regressed"}
        for row in rows:
            if self._is_first_keyed_duplicate(row):
                row.verdict, row.more_runs = "regressed", None
            elif row.definition.test == "components" and row.has_both_values:
                self._derive_from_components(row, regressions)

        verdict = self._combine_verdicts(rows, leading_row)
        return VerdictResult(
            verdict, sort_rows_by_severity(rows), leading_row, self._pairing, self._is_grading_unequal
        )

    def _create_rows(self, tool_name: str | None) -> Iterator[ComparisonRow]:
        baseline_calls, candidate_calls = (
            self.all_time_statistics.get_call_count(side, tool_name) for side in self.sides
        )
        presence: ToolPresence = "both"
        if tool_name is not None and not (baseline_calls and candidate_calls):
            presence = "new" if candidate_calls else "removed"
        for metric in METRICS.values():
            statistics = self.all_time_statistics if metric.duplicate_kind else self.statistics
            baseline, candidate = (statistics.get_value(side, tool_name, metric.name) for side in self.sides)
            if (baseline, candidate) != (None, None) and self._is_applicable(metric, tool_name):
                verdict: Verdict | None = "inconclusive" if metric.is_tested else None
                yield ComparisonRow(tool_name, metric.name, baseline, candidate, presence, verdict=verdict)

    def _is_applicable(self, metric: MetricDefinition, tool_name: str | None) -> bool:
        if not metric.is_in_comparison:
            return False
        if metric.duplicate_kind:
            return any(
                self.all_time_statistics.get_moments(side, tool_name, KEYED_WRITES_RATIO)
                for side in self.sides
            )
        # Any tool can fail, but the other causes get a row only where they occurred.
        if metric.blame_cause and metric.blame_cause != "tool":
            return any(self.statistics.get_blame(side, tool_name, metric.blame_cause) for side in self.sides)
        return metric.level == "tool" or tool_name is None

    def _test_row(self, row: ComparisonRow, sequence: ConfidenceSequence, *, is_leading: bool) -> None:
        metric = row.definition
        assert row.baseline is not None
        row.margin = compute_absolute_margin(metric, self.margins[metric.name], row.baseline)
        if metric.test == "task_failures" and self._pairing:
            row.baseline, row.candidate = self._pairing.baseline_rate, self._pairing.candidate_rate
            interval = self._pairing.compute_interval(sequence)
        else:
            interval = compute_row_interval(self.statistics, self.sides, row, sequence)
        row.low, row.high = interval.low, (interval.high if math.isfinite(interval.high) else None)
        if self._is_biased_by_grading(row):
            return
        degradation = interval if metric.degradation_sign > 0 else interval.negate()
        row.verdict = _classify_degradation(degradation, row.margin)
        if row.verdict == "inconclusive":
            non_inferiority_only = is_leading and not row.is_non_inferior
            row.more_runs = estimate_additional_runs(
                row, degradation, sequence, self._run_counts, non_inferiority_only=non_inferiority_only
            )

    def _test_duplicates(self, row: ComparisonRow, sequence: ConfidenceSequence) -> None:
        """Test duplicates per write, where any significant change counts. Report the bounds as counts."""
        row.margin = self.margins[row.metric]
        baseline, candidate = (
            get_duplicate_moments(self.all_time_statistics, side, row) for side in self.sides
        )
        if baseline is None or candidate is None:
            return
        rate_interval = compute_ratio_interval(baseline, candidate, sequence)
        if rate_interval.low > 0:
            row.verdict = "regressed"
        elif rate_interval.high < 0:
            row.verdict = "improved"
        else:
            row.verdict = _classify_degradation(rate_interval, row.margin)
        if row.verdict == "inconclusive":
            row.more_runs = estimate_additional_runs(
                row, rate_interval, sequence, self._run_counts, non_inferiority_only=False
            )
        _, row.low, row.high = compute_duplicate_count_interval(baseline, candidate, sequence)
        row.margin *= candidate.denominator_sum

    def _is_first_keyed_duplicate(self, row: ComparisonRow) -> bool:
        """Return whether the candidate repeated a business key and the baseline has no such duplicate."""
        kind = row.definition.duplicate_kind
        if kind is None or row.baseline:
            return False
        sums = self.all_time_statistics.get_duplicate_sums(self.sides.candidate, row.tool_name, kind)
        return sums.keyed_count > 0

    def _derive_from_components(self, row: ComparisonRow, regressions: set[tuple[str | None, str]]) -> None:
        """Give a sum of rates an interval for information. It regresses only if a component does."""
        formula = row.definition.formula
        assert isinstance(formula, RateSum)
        _, row.low, row.high = compute_row_interval(self.statistics, self.sides, row, _OTHER_ROWS_SEQUENCE)
        if any((row.tool_name, component) in regressions for component in formula.components):
            row.verdict = "regressed"

    def _is_biased_by_grading(self, row: ComparisonRow) -> bool:
        return row.definition.depends_on_outcomes and self._is_grading_unequal

    def _combine_verdicts(self, rows: list[ComparisonRow], leading_row: ComparisonRow | None) -> Verdict:
        verdicts = {row.verdict for row in rows}
        if "regressed" in verdicts:
            return "regressed"
        if leading_row is None or not leading_row.is_non_inferior or self._is_biased_by_grading(leading_row):
            return "inconclusive"
        return "improved" if "improved" in verdicts else "unchanged"


def _classify_degradation(degradation: ConfidenceInterval, margin: float) -> Verdict:
    """Return the verdict for an interval in which positive values are changes for the worse."""
    if -margin <= degradation.low and degradation.high <= margin:
        return "unchanged"
    # A significant change that is estimated within the margin is no alarm: more data makes it "unchanged".
    if degradation.low > 0 and degradation.estimate >= margin:
        return "regressed"
    if degradation.high < 0 and degradation.estimate <= -margin:
        return "improved"
    return "inconclusive"
