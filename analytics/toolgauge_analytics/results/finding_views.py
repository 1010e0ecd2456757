"""The view model of findings, which the terminal, Markdown and the dashboard all display."""

from collections.abc import Iterable
from typing import NamedTuple

from toolgauge_analytics.rendering.formatting import capitalize_sentence
from toolgauge_analytics.results.findings import Finding

_MAX_GROUP_EXAMPLE_RUNS = 3


class FindingView(NamedTuple):
    """One finding, without the text that earlier findings of its group have.

    Attributes:
        finding: The complete finding.
        sentence: Its summary as a sentence.
        details: The texts of its remaining details.
        example_runs: Its example runs, or none if earlier findings have all of them.
    """

    finding: Finding
    sentence: str
    details: tuple[str, ...]
    example_runs: tuple[str, ...]


class FindingGroup(NamedTuple):
    """The findings of one tool, or of all tools together if `tool_name` is None."""

    tool_name: str | None
    views: tuple[FindingView, ...]

    @property
    def example_runs(self) -> tuple[str, ...]:
        """The first few distinct example runs of the whole group."""
        run_ids = dict.fromkeys(run_id for view in self.views for run_id in view.example_runs)
        return tuple(run_ids)[:_MAX_GROUP_EXAMPLE_RUNS]


def group_findings(findings: Iterable[Finding]) -> list[FindingGroup]:
    """Group `findings` by tool, in order of first appearance, and omit the redundant ones."""
    findings_by_tool: dict[str | None, list[Finding]] = {}
    for finding in findings:
        if not finding.is_redundant:
            findings_by_tool.setdefault(finding.tool_name, []).append(finding)
    return [
        FindingGroup(tool_name, _build_views(tool_findings))
        for tool_name, tool_findings in findings_by_tool.items()
    ]


def _build_views(findings: list[Finding]) -> tuple[FindingView, ...]:
    views = []
    seen_texts: set[str] = set()
    seen_runs: set[str] = set()
    # A tool's findings list the same errors with slightly different numbers, so only the first list is kept.
    has_listed_errors = False
    for finding in findings:
        details = tuple(
            text
            for kind, text in finding.details
            if text not in seen_texts and not (kind == "errors" and has_listed_errors)
        )
        example_runs = () if seen_runs.issuperset(finding.example_runs) else finding.example_runs
        views.append(FindingView(finding, _format_sentence(finding), details, example_runs))
        seen_texts.update(details)
        seen_runs.update(example_runs)
        has_listed_errors |= finding.has_detail("errors")
    return tuple(views)


def _format_sentence(finding: Finding) -> str:
    # A tool's name is case-sensitive.
    starts_with_tool = finding.tool_name is not None and finding.summary.startswith(
        f"{finding.tool_name} made"
    )
    return f"{finding.summary if starts_with_tool else capitalize_sentence(finding.summary)}."
