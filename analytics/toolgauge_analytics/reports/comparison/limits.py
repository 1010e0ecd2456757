"""Parses and checks limits: fixed thresholds on the candidate, such as `refund:tool_success_rate>=0.99`."""

import math
import operator
import re
from collections.abc import Iterator
from typing import NamedTuple, Self

from toolgauge_analytics.metrics.registry import METRICS, TOOL_CAUSED_TASK_FAIL_RATE
from toolgauge_analytics.rendering.formatting import format_metric_subject, format_value
from toolgauge_analytics.reports.comparison.statistics import ComparisonStatistics
from toolgauge_analytics.results.comparison import Requirement
from toolgauge_collector import ToolgaugeError

TOOL_WILDCARD = "*"
# Each operator's function, and its phrase in a report.
_OPERATORS = {
    ">=": (operator.ge, "at least"),
    "<=": (operator.le, "at most"),
    ">": (operator.gt, "above"),
    "<": (operator.lt, "below"),
    "==": (operator.eq, "exactly"),
    "=": (operator.eq, "exactly"),
}
_LIMIT_PATTERN = re.compile(
    rf"(?:(?P<tool>.+):)?\s*(?P<metric>\w+)\s*(?P<operator>{'|'.join(_OPERATORS)})\s*(?P<threshold>[^<>=]+)"
)


def parse_number(text: str) -> float:
    """Parse a finite number such as `0.02` or `2%`. Raise ToolgaugeError for anything else."""
    try:
        # The percent sign becomes an exponent, not a division, so that 99.9% is exactly the float 0.999.
        value = float(re.sub(r"\s*%$", "e-2", text.strip()))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ToolgaugeError(f"{text!r} is not a number. Write it as 0.99 or 99%.")
    return value


class MetricLimit(NamedTuple):
    """A parsed limit. `tool_name` is a tool, `TOOL_WILDCARD` for each tool, or None for their total."""

    tool_name: str | None
    metric_name: str
    operator: str
    threshold: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `[TOOL:]METRIC>=NUMBER`. Raise ToolgaugeError if `text` is not a valid limit."""
        if not (match := _LIMIT_PATTERN.fullmatch(text.strip())):
            raise ToolgaugeError(
                f"Can't parse the limit {text!r}. Write [TOOL:]METRIC>=NUMBER, quoted to prevent shell "
                "redirection, such as 'search:tool_success_rate>=0.99'."
            )
        tool_name, metric, threshold = (
            match["tool"],
            METRICS.get(match["metric"]),
            parse_number(match["threshold"]),
        )
        if metric is None:
            raise ToolgaugeError(f"The limit {text!r} names no metric. Choose from {', '.join(METRICS)}.")
        if metric.unit == "rate" and not 0 <= threshold <= 1:
            raise ToolgaugeError(
                f"The limit {text!r} is on a rate, which must be between 0 and 1. Write 0.99 or 99%."
            )
        if tool_name and metric.level == "run":
            hint = f" Use {TOOL_CAUSED_TASK_FAIL_RATE}." if metric.depends_on_outcomes else ""
            raise ToolgaugeError(
                f"The limit {text!r} names a tool, but {metric.name} is a run-level metric.{hint}"
            )
        return cls(tool_name, metric.name, match["operator"], threshold)

    def check_candidate(self, statistics: ComparisonStatistics, candidate: str) -> Iterator[Requirement]:
        """Yield the result for each tool that the limit applies to."""
        is_satisfied, _ = _OPERATORS[self.operator]
        for tool_name in self._select_tools(statistics, candidate):
            value = statistics.get_value(candidate, tool_name, self.metric_name)
            yield Requirement(
                tool_name=tool_name,
                metric=self.metric_name,
                test=self.operator,
                limit=self.threshold,
                value=value,
                met=None if value is None else is_satisfied(value, self.threshold),
                summary=self._format_summary(candidate, tool_name, value),
            )

    def _select_tools(self, statistics: ComparisonStatistics, candidate: str) -> list[str | None]:
        if self.tool_name != TOOL_WILDCARD:
            return [self.tool_name]
        tool_names: list[str | None] = [
            tool_name
            for tool_name in statistics.tool_names
            if statistics.get_call_count(candidate, tool_name)
            and statistics.get_value(candidate, tool_name, self.metric_name) is not None
        ]
        # If no tool has a value, the limit must still be reported as unchecked.
        return tool_names or [None]

    def _format_summary(self, candidate: str, tool_name: str | None, value: float | None) -> str:
        _, operator_phrase = _OPERATORS[self.operator]
        value_text = "no value" if value is None else format_value(self.metric_name, value)
        threshold_text = format_value(self.metric_name, self.threshold)
        if value_text == threshold_text and value != self.threshold:
            value_text = f"just {'under' if (value or 0) < self.threshold else 'over'} that"
        subject = format_metric_subject(self.metric_name, tool_name)
        return f"{subject} must be {operator_phrase} {threshold_text}, and {candidate} has {value_text}"
