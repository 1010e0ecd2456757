"""The explanation of one regression in a comparison."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

DetailKind = Literal[
    "traffic_shift", "errors", "version", "segment", "time", "keys", "blame", "tasks", "tools"
]


class FindingDetail(NamedTuple):
    """One sentence about where a regression is concentrated.

    Attributes:
        kind: The subject of the sentence.
        text: The sentence, unescaped.
    """

    kind: DetailKind
    text: str


@dataclass(frozen=True)
class Finding:
    """One regressed row of a comparison, in unescaped plain text.

    Attributes:
        tool_name: The tool, or None for all tools together and for a run-level metric.
        metric: The name of the metric that regressed.
        summary: A clause that says what changed, with no initial capital or final period.
        details: Sentences on the errors, tool version, segment and time range behind the change.
        example_runs: The ids of up to three of the candidate's runs that show the regression.
    """

    tool_name: str | None
    metric: str
    summary: str
    details: tuple[FindingDetail, ...]
    example_runs: tuple[str, ...]

    @property
    def is_redundant(self) -> bool:
        """Whether this is a finding for all tools that only repeats the findings for individual tools."""
        return self.has_detail("tools")

    def has_detail(self, kind: DetailKind) -> bool:
        """Return whether any of `details` is of this `kind`."""
        return any(detail.kind == kind for detail in self.details)
