"""Detects a canary: a candidate that served traffic at the same time as the baseline.

Comparing only the shared time range keeps an outage at another time from being attributed to either side.
"""

from datetime import UTC, datetime, timedelta

import polars as pl

from toolgauge_analytics.metrics.ratios import ALL_CALLS_RATIO
from toolgauge_analytics.reports.comparison.statistics import ComparisonPair, ComparisonStatistics
from toolgauge_analytics.results.comparison import SharedTime

_MIN_RUNS_PER_SIDE = 20
# A rolling deploy also overlaps, but for a small fraction of both the candidate's calls and its duration.
_MIN_CALL_FRACTION = 0.1
_MIN_DURATION_FRACTION = 0.25
# A few late baseline calls are no overlap. The range is split into bins, and this fraction of the
# candidate's calls must be in a bin that also has baseline calls.
_BIN_COUNT = 10
_MIN_CONCURRENT_FRACTION = 0.8
# If the range has this fraction of each side's calls, the comparison uses all the calls.
_FULL_OVERLAP_FRACTION = 0.95


def find_shared_time(statistics: ComparisonStatistics, sides: ComparisonPair) -> SharedTime | None:
    """Return the time range in which both sides served traffic, or None if the candidate is no canary."""
    first_second, last_second, calls = pl.col("min_second"), pl.col("max_second"), pl.col("calls")
    traffic = [statistics.summary["traffic"].filter(pl.col(statistics.side_column) == side) for side in sides]
    if any(minutes.is_empty() for minutes in traffic):
        return None
    (baseline_start, baseline_end), (candidate_start, candidate_end) = (
        minutes.select(first_second.min(), last_second.max()).row(0) for minutes in traffic
    )
    start, end = max(baseline_start, candidate_start), min(baseline_end, candidate_end)
    if start >= end:
        return None

    # The calls of a minute are assumed to be uniform between its first and its last.
    fraction_in_range = (
        pl.when(first_second == last_second)
        .then(first_second.is_between(start, end).cast(pl.Float64))
        .otherwise(
            (last_second.clip(start, end) - first_second.clip(start, end)) / (last_second - first_second)
        )
    )
    bin_index = ((first_second - start) / (end - start) * _BIN_COUNT).floor().clip(0, _BIN_COUNT - 1)
    shared_traffic = [
        minutes.select(calls * fraction_in_range, bin_index=bin_index).filter(calls > 0)
        for minutes in traffic
    ]
    call_fractions = []
    for side, minutes in zip(sides, shared_traffic, strict=True):
        all_calls = statistics.get_moments(side, None, ALL_CALLS_RATIO)
        assert all_calls is not None
        call_fractions.append(float(minutes["calls"].sum()) / all_calls.denominator_sum)
        if call_fractions[-1] * all_calls.run_count < _MIN_RUNS_PER_SIDE:
            return None

    is_below_min_duration = end - start < _MIN_DURATION_FRACTION * (candidate_end - candidate_start)
    if is_below_min_duration and call_fractions[1] < _MIN_CALL_FRACTION:
        return None
    baseline_minutes, candidate_minutes = shared_traffic
    concurrent_calls = candidate_minutes.join(baseline_minutes, on="bin_index", how="semi")["calls"].sum()
    if concurrent_calls < _MIN_CONCURRENT_FRACTION * float(candidate_minutes["calls"].sum()):
        return None
    return SharedTime(
        since=datetime.fromtimestamp(start, UTC),
        until=datetime.fromtimestamp(end, UTC) + timedelta(microseconds=1),
        excludes_calls=min(call_fractions) < _FULL_OVERLAP_FRACTION,
    )
