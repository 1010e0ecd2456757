"""Locates a regression in the summary of a `SegmentJob`: by traffic mix, error, version, segment and time.

The excess is the number of the candidate's adverse events beyond those expected at the baseline's rate.
"""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Self

import polars as pl

from toolgauge_analytics.engine.job import Summary
from toolgauge_analytics.engine.scope import LABEL_PREFIX
from toolgauge_analytics.reports.comparison.rows import ComparisonRow
from toolgauge_analytics.reports.comparison.segments import MAX_LABEL_VALUES, select_worst_runs
from toolgauge_analytics.reports.comparison.statistics import ComparisonPair

# A segment, time range or traffic shift explains a regression if it has this fraction of the excess.
_MIN_EXCESS_FRACTION = 0.6
# A segment's fraction of the excess must also exceed its fraction of the traffic by this much.
_MIN_CONCENTRATION = 0.25
_MIN_SEGMENT_Z_SCORE = 3
_MIN_TIME_RANGE_Z_SCORE = 4
# For a traffic shift, this fraction of the candidate's traffic must be in segments that the baseline has.
_MIN_COMMON_TRAFFIC_FRACTION = 0.9
_MIN_BASELINE_GAP_Z_SCORE = 2
_MAX_SEGMENTS = 2
_MAX_ERRORS = 3


class TrafficShift(NamedTuple):
    """A segment that was already worse than the others, and grew as a fraction of the traffic."""

    dimension: str
    value: str
    explained_excess: float
    baseline_traffic_fraction: float
    candidate_traffic_fraction: float


class ErrorIncrease(NamedTuple):
    """An error that became more frequent. `baseline_rate` is None if the baseline never had it."""

    error: str
    baseline_rate: float | None
    candidate_rate: float
    candidate_count: float


class VersionChange(NamedTuple):
    """The baseline's tool versions, and the versions with adverse events that only the candidate has."""

    baseline_versions: list[str]
    new_versions: list[str]


class DominantSegment(NamedTuple):
    """A segment that has most of the excess."""

    dimension: str
    value: str
    excess_fraction: float
    traffic_fraction: float


class DominantTimeRange(NamedTuple):
    """A range of whole minutes that has most of the excess. `end` is exclusive."""

    start: datetime
    end: datetime
    excess_fraction: float
    traffic_fraction: float


@dataclass(frozen=True)
class RegressionAnalysis:
    """The explanations of one regression. A traffic shift excludes all the others."""

    example_runs: tuple[str, ...]
    traffic_shift: TrafficShift | None = None
    error_increases: tuple[ErrorIncrease, ...] = ()
    version_change: VersionChange | None = None
    segments: tuple[DominantSegment, ...] = ()
    time_range: DominantTimeRange | None = None


class _EventSums(NamedTuple):
    event_count: float = 0
    event_squares: float = 0
    observation_count: float = 0

    @classmethod
    def from_frame(cls, rows: pl.DataFrame) -> Self:
        return cls(*rows.select(pl.sum(*cls._fields)).row(0))

    @property
    def rate(self) -> float:
        return self.event_count / self.observation_count if self.observation_count else 0

    @property
    def rate_variance(self) -> float:
        return (self.event_squares + 1) / self.observation_count**2 if self.observation_count else math.inf

    def subtract(self, subset: "_EventSums") -> "_EventSums":
        return _EventSums(*(max(0, total - part) for total, part in zip(self, subset, strict=True)))

    def compute_excess(self, expected_rate: float) -> float:
        return self.event_count - self.observation_count * expected_rate

    def has_higher_rate(self, other: "_EventSums", min_z_score: float) -> bool:
        return self.rate - other.rate > min_z_score * math.sqrt(self.rate_variance + other.rate_variance)


# For each value of one dimension, the sums of the baseline and of the candidate.
_SumsByValue = dict[str, tuple[_EventSums, _EventSums]]


class RegressionAnalyzer:
    """Analyzes the regression in `row`, which is target `target_index` of `summary`."""

    def __init__(
        self, summary: Summary, target_index: int, row: ComparisonRow, side_column: str, sides: ComparisonPair
    ) -> None:
        self._row, self._side_column, self._sides = row, side_column, sides
        self._high_cardinality_labels = set(summary["high_cardinality_labels"]["dimension"])
        self._tables = {
            name: table.filter(target_index=target_index)
            for name, table in summary.items()
            if name != "high_cardinality_labels"
        }
        self._baseline, self._candidate = (
            _EventSums.from_frame(self._tables["minutes"].filter(side=side)) for side in sides
        )
        self._excess = self._candidate.compute_excess(self._baseline.rate)

    def analyze_regression(self) -> RegressionAnalysis:
        if self._excess <= 0 or not self._candidate.observation_count:
            return RegressionAnalysis(self._select_example_runs())
        dimensions = self._group_segments_by_dimension()
        shifts = [shift for item in dimensions.items() if (shift := self._find_traffic_shift(*item))]
        if shifts:
            largest_shift = max(
                shifts, key=lambda shift: (shift.explained_excess, shift.dimension.removeprefix(LABEL_PREFIX))
            )
            return RegressionAnalysis(self._select_example_runs(), traffic_shift=largest_shift)
        segments = sorted(
            (segment for item in dimensions.items() if (segment := self._find_dominant_segment(*item))),
            key=_get_concentration_key,
            reverse=True,
        )
        time_range = self._find_dominant_time_range()
        versions = dimensions.get("tool_version", {}) if self._row.tool_name else {}
        return RegressionAnalysis(
            self._select_example_runs(segments[0] if segments else None, time_range),
            error_increases=self._find_error_increases() if self._row.definition.has_error_breakdown else (),
            version_change=_find_version_change(versions),
            segments=tuple(segments[:_MAX_SEGMENTS]),
            time_range=time_range,
        )

    def _select_example_runs(
        self, segment: DominantSegment | None = None, time_range: DominantTimeRange | None = None
    ) -> tuple[str, ...]:
        """Return the candidate's worst runs in `time_range`, or else in `segment`, or else overall."""
        minute_examples = self._tables["minute_examples"]
        sources = []
        if time_range:
            is_in_range = pl.col("minute").is_between(time_range.start, time_range.end, closed="left")
            sources.append(minute_examples.filter(is_in_range))
        if segment:
            sources.append(
                self._tables["segment_examples"].filter(dimension=segment.dimension, value=segment.value)
            )
        for examples in (*sources, minute_examples):
            if run_ids := tuple(select_worst_runs(examples.filter(side=self._sides.candidate))["run_id"]):
                return run_ids
        return ()

    def _group_segments_by_dimension(self) -> dict[str, _SumsByValue]:
        dimensions: dict[str, _SumsByValue] = {}
        segments = self._tables["segments"].sort("dimension", "value")
        for dimension, value, side, *sums in segments.select(
            "dimension", "value", "side", *_EventSums._fields
        ).iter_rows():
            baseline, candidate = dimensions.setdefault(dimension, {}).get(
                value, (_EventSums(), _EventSums())
            )
            is_baseline = side == self._sides.baseline
            dimensions[dimension][value] = (
                (_EventSums(*sums), candidate) if is_baseline else (baseline, _EventSums(*sums))
            )
        # A label can be under the limit in every slice and over it after merging.
        return {
            dimension: sums_by_value
            for dimension, sums_by_value in dimensions.items()
            if dimension != self._side_column
            and dimension not in self._high_cardinality_labels
            and not (dimension.startswith(LABEL_PREFIX) and len(sums_by_value) > MAX_LABEL_VALUES)
        }

    def _find_traffic_shift(self, dimension: str, sums_by_value: _SumsByValue) -> TrafficShift | None:
        """Return a shift if the baseline's rates, weighted by the candidate's traffic, explain the excess."""
        common_segments = {
            value: (baseline, candidate)
            for value, (baseline, candidate) in sums_by_value.items()
            if baseline.observation_count and candidate.observation_count
        }
        pairs = common_segments.values()
        common_traffic = sum(candidate.observation_count for _, candidate in pairs)
        if common_traffic < _MIN_COMMON_TRAFFIC_FRACTION * self._candidate.observation_count:
            return None
        if any(candidate.has_higher_rate(baseline, _MIN_SEGMENT_Z_SCORE) for baseline, candidate in pairs):
            return None
        explained_excess = sum(
            candidate.observation_count * (baseline.rate - self._baseline.rate)
            for baseline, candidate in pairs
        )
        if explained_excess < _MIN_EXCESS_FRACTION * self._excess:
            return None

        contributions = {}
        for value, (baseline, candidate) in common_segments.items():
            baseline_fraction = baseline.observation_count / self._baseline.observation_count
            candidate_fraction = candidate.observation_count / self._candidate.observation_count
            was_worse = baseline.has_higher_rate(self._baseline.subtract(baseline), _MIN_BASELINE_GAP_Z_SCORE)
            if was_worse and candidate_fraction > baseline_fraction:
                shift = TrafficShift(
                    dimension, value, explained_excess, baseline_fraction, candidate_fraction
                )
                contributions[shift] = (candidate_fraction - baseline_fraction) * (
                    baseline.rate - self._baseline.rate
                )
        return max(contributions, key=lambda shift: contributions[shift], default=None)

    def _find_dominant_segment(self, dimension: str, sums_by_value: _SumsByValue) -> DominantSegment | None:
        """Return the most concentrated segment whose difference in differences is significant."""
        segments = []
        for value, (baseline, candidate) in sums_by_value.items():
            candidate_complement = self._candidate.subtract(candidate)
            # Where the baseline has no traffic, its overall rate is the reference.
            reference, reference_complement = (
                sums if sums.observation_count else self._baseline
                for sums in (baseline, self._baseline.subtract(baseline))
            )
            excess_fraction = min(1, candidate.compute_excess(reference.rate) / self._excess)
            traffic_fraction = candidate.observation_count / self._candidate.observation_count
            difference = (candidate.rate - reference.rate) - (
                candidate_complement.rate - reference_complement.rate
            )
            standard_error = math.sqrt(
                sum(
                    sums.rate_variance
                    for sums in (candidate, reference, candidate_complement, reference_complement)
                )
            )
            is_concentrated = excess_fraction >= max(
                _MIN_EXCESS_FRACTION, traffic_fraction + _MIN_CONCENTRATION
            )
            if is_concentrated and difference > _MIN_SEGMENT_Z_SCORE * standard_error:
                segments.append(DominantSegment(dimension, value, excess_fraction, traffic_fraction))
        return max(segments, key=_get_concentration_key, default=None)

    def _find_dominant_time_range(self) -> DominantTimeRange | None:
        minutes = (
            self._tables["minutes"].filter(side=self._sides.candidate).drop_nulls("minute").sort("minute")
        )
        if minutes.is_empty():
            return None
        # The maximum subarray of the events beyond a rate that has twice the average increase.
        threshold_rate = self._baseline.rate + 2 * self._excess / self._candidate.observation_count
        excess_event_counts = minutes["event_count"] - threshold_rate * minutes["observation_count"]
        prefix_sums = pl.Series([0.0]).append(excess_event_counts.cum_sum())
        end_index = (prefix_sums - prefix_sums.cum_min()).arg_max() or 0
        start_index = prefix_sums[: end_index + 1].arg_min() or 0
        range_sums = _EventSums.from_frame(minutes[start_index:end_index])
        excess_fraction = min(1, range_sums.compute_excess(self._baseline.rate) / self._excess)
        is_significant = range_sums.has_higher_rate(
            self._candidate.subtract(range_sums), _MIN_TIME_RANGE_Z_SCORE
        )
        if excess_fraction < _MIN_EXCESS_FRACTION or not is_significant:
            return None
        return DominantTimeRange(
            start=minutes["minute"][start_index],
            end=minutes["minute"][end_index - 1] + timedelta(minutes=1),
            excess_fraction=excess_fraction,
            traffic_fraction=range_sums.observation_count / self._candidate.observation_count,
        )

    def _find_error_increases(self) -> tuple[ErrorIncrease, ...]:
        """Return the errors with the largest excess, if each has at least a tenth of the total."""
        baseline_counts, candidate_counts = (
            dict(self._tables["errors"].filter(side=side).select("error", "event_count").iter_rows())
            for side in self._sides
        )
        baseline_size, candidate_size = self._baseline.observation_count, self._candidate.observation_count
        baseline_rates = {error: count / max(baseline_size, 1) for error, count in baseline_counts.items()}
        excesses = {
            error: count - candidate_size * baseline_rates.get(error, 0)
            for error, count in candidate_counts.items()
        }
        return tuple(
            ErrorIncrease(
                error,
                baseline_rates.get(error),
                candidate_counts[error] / candidate_size,
                candidate_counts[error],
            )
            for error in sorted(excesses, key=lambda error: (-excesses[error], error))[:_MAX_ERRORS]
            if excesses[error] >= self._excess / 10
        )


def _find_version_change(sums_by_version: _SumsByValue) -> VersionChange | None:
    baseline_versions = [
        version for version, (baseline, _) in sums_by_version.items() if baseline.observation_count
    ]
    new_versions = [
        version
        for version, (baseline, candidate) in sums_by_version.items()
        if candidate.event_count and not baseline.observation_count
    ]
    return VersionChange(baseline_versions, new_versions) if baseline_versions and new_versions else None


def _get_concentration_key(segment: DominantSegment) -> tuple[float, str, str]:
    return segment.excess_fraction - segment.traffic_fraction, segment.dimension, segment.value
