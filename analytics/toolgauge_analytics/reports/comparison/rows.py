"""A row of a comparison, which is one metric of one tool, and the order in which rows are reported."""

import math
from dataclasses import dataclass
from typing import Literal

import polars as pl

from toolgauge_analytics.metrics.definition import MetricDefinition
from toolgauge_analytics.metrics.registry import CALL_COUNT, METRICS, get_metric_rank
from toolgauge_analytics.results.comparison import Verdict

ToolPresence = Literal["both", "new", "removed"]

_FRAME_SCHEMA = pl.Schema(
    {
        "tool_name": pl.String,
        "metric": pl.String,
        "baseline": pl.Float64,
        "candidate": pl.Float64,
        "low": pl.Float64,
        "high": pl.Float64,
        "verdict": pl.String,
        "margin": pl.Float64,
        "more_runs": pl.Int64,
        "presence": pl.String,
    }
)
_VERDICT_ORDER = ("regressed", "improved", "inconclusive", "unchanged", None)


@dataclass
class ComparisonRow:
    """A row of `Comparison.rows`, which documents the fields. Testing the row fills in the optional ones."""

    tool_name: str | None
    metric: str
    baseline: float | None
    candidate: float | None
    presence: ToolPresence
    low: float | None = None
    high: float | None = None
    verdict: Verdict | None = None
    margin: float | None = None
    more_runs: int | None = None

    @property
    def definition(self) -> MetricDefinition:
        return METRICS[self.metric]

    @property
    def has_both_values(self) -> bool:
        return self.baseline is not None and self.candidate is not None

    @property
    def change(self) -> float:
        """Candidate minus baseline, where a missing value counts as 0."""
        return (self.candidate or 0) - (self.baseline or 0)

    @property
    def max_degradation(self) -> float:
        """The largest change for the worse that is in the interval."""
        if self.low is None or self.high is None:
            return math.inf
        return self.high if self.definition.degradation_sign > 0 else -self.low

    @property
    def is_non_inferior(self) -> bool:
        """Whether the interval excludes every change for the worse that exceeds the margin."""
        return self.margin is not None and self.max_degradation <= self.margin


def build_rows_frame(rows: list[ComparisonRow]) -> pl.DataFrame:
    return pl.DataFrame([vars(row) for row in rows], schema=_FRAME_SCHEMA)


def sort_rows_by_severity(rows: list[ComparisonRow]) -> list[ComparisonRow]:
    """Return the rows for all tools, then those of each tool, in their original order within a tool.

    Tools are sorted by their worst verdict, then by the most important metric that has it, then by the
    number of calls that the change in the primary metric harmed.
    """
    severities: dict[str | None, tuple[int, int]] = {}
    for row in rows:
        metric_rank = get_metric_rank(row.metric) if row.verdict in ("regressed", "improved") else 0
        severity = (_VERDICT_ORDER.index(row.verdict), metric_rank)
        severities[row.tool_name] = min(severities.get(row.tool_name, severity), severity)
    call_counts = {row.tool_name: row.candidate or 0 for row in rows if row.metric == CALL_COUNT}
    degraded_call_counts = {
        row.tool_name: round(row.definition.degradation_sign * row.change * call_counts.get(row.tool_name, 0))
        for row in rows
        if row.tool_name and row.definition.is_primary and row.has_both_values
    }

    def get_sort_key(row: ComparisonRow) -> tuple[bool, tuple[int, int], int, str]:
        tool_name = row.tool_name or ""
        is_tool_row = row.tool_name is not None
        return is_tool_row, severities[row.tool_name], -degraded_call_counts.get(tool_name, 0), tool_name

    return sorted(rows, key=get_sort_key)
