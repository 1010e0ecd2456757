"""The result of `Data.compare`."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

import polars as pl

from toolgauge_analytics.rendering.blocks import (
    Block,
    HeadingBlock,
    HeadlineBlock,
    ListBlock,
    ListItem,
    ParagraphBlock,
)
from toolgauge_analytics.rendering.formatting import format_unjudged_tools
from toolgauge_analytics.rendering.markdown import render_markdown
from toolgauge_analytics.rendering.report_tables import (
    build_changes_table,
    build_tools_table,
    select_notable_rows,
)
from toolgauge_analytics.results.finding_views import group_findings
from toolgauge_analytics.results.findings import Finding
from toolgauge_collector.pluralization import format_count

Verdict = Literal["regressed", "improved", "unchanged", "inconclusive"]

# For each value of `Requirement.met`, in display order: its label, and the verdict whose style it has.
_REQUIREMENT_STYLES = {
    False: ("Broken", "regressed"),
    None: ("Can't check", "inconclusive"),
    True: ("Met", "improved"),
}


class SampleSize(NamedTuple):
    """The amount of data on one side of a comparison.

    Attributes:
        runs: The number of runs.
        runs_with_outcome: The number of those that have an outcome.
        calls: The number of calls.
    """

    runs: int
    runs_with_outcome: int
    calls: int

    def format_counts(self) -> str:
        """Return the three counts as a phrase, such as "20 runs (18 with an outcome), 95 calls"."""
        runs, calls = format_count(self.runs, "run"), format_count(self.calls, "call")
        return f"{runs} ({self.runs_with_outcome:,} with an outcome), {calls}"


class SharedTime(NamedTuple):
    """The time range in which both sides served traffic.

    Attributes:
        since: The inclusive start, in UTC.
        until: The exclusive end, in UTC.
        excludes_calls: Whether enough calls are outside the range that the comparison is limited to it.
    """

    since: datetime
    until: datetime
    excludes_calls: bool


@dataclass(frozen=True)
class Requirement:
    """The result of checking one limit against one tool of the candidate.

    Attributes:
        tool_name: The tool, or None for all tools together and for a run-level metric.
        metric: The name of the metric.
        test: The comparison operator, such as ">=".
        limit: The number that the value is compared with.
        value: The candidate's value, or None if it has none.
        met: Whether the value satisfies the limit, or None if there is no value.
        summary: A clause that states the limit and the value, unescaped.
    """

    tool_name: str | None
    metric: str
    test: str
    limit: float
    value: float | None
    met: bool | None
    summary: str


@dataclass(frozen=True, repr=False)
class Comparison:
    """The verdict on a candidate against a baseline, with its evidence.

    All text is unescaped and may contain user input: escape it before inserting it into a page.

    Attributes:
        baseline: The baseline's value of `by`.
        candidate: The candidate's value of `by`.
        by: The dimension that was compared, such as "release".
        verdict: "regressed", "improved", "unchanged" or "inconclusive".
        headline: One sentence that states the verdict and its main reason.
        rows: A row for each tool and metric: `tool_name` (null for all tools), `metric`, `baseline`,
            `candidate`, the bounds `low` and `high` of their difference, `verdict`, `margin` in the metric's
            unit, `more_runs`, and `presence` ("both", "new" or "removed"). The rows for all tools come
            first, then those of each tool, worst first.
        findings: An explanation of each regression.
        requirements: The result of each limit for each tool that it applies to.
        unjudged_tools: The tools that have too few calls to rule out a regression.
        more_runs: For an inconclusive verdict, an estimate of the additional runs that it needs.
        leading_metric: The metric that decides whether the comparison is conclusive.
        place: The service and environment, such as "support-agent in production".
        baseline_size: The amount of the baseline's data that was compared.
        candidate_size: The amount of the candidate's data that was compared.
        shared_time: For a canary, the time range in which both sides served traffic.
        paired_tasks: The number of tasks that both sides ran, if task failures are paired, or else 0.
        notes: Sentences on how the comparison was made.
    """

    baseline: str
    candidate: str
    by: str
    verdict: Verdict
    headline: str
    rows: pl.DataFrame
    findings: tuple[Finding, ...]
    requirements: tuple[Requirement, ...]
    unjudged_tools: tuple[str, ...]
    more_runs: int | None
    leading_metric: str | None
    place: str
    baseline_size: SampleSize
    candidate_size: SampleSize
    shared_time: SharedTime | None
    paired_tasks: int
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Comparison {self.verdict}: {self.headline}>"

    def exit_code(self, *, check: bool = True) -> int:
        """Return the exit code of the release gate.

        Args:
            check: Whether the verdict counts. If false, only the limits do.

        Returns:
            1 if the verdict is "regressed" or a limit is broken. Otherwise 3 if the verdict is "inconclusive"
            or a limit has no value to check. Otherwise 0.
        """
        limit_results = {requirement.met for requirement in self.requirements}
        if False in limit_results or (check and self.verdict == "regressed"):
            return 1
        return 3 if None in limit_results or (check and self.verdict == "inconclusive") else 0

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as a JSON-serializable dict, the output of `compare --format json`."""
        shared_time = self.shared_time
        return vars(self) | {
            "rows": self.rows.to_dicts(),
            "findings": [
                vars(finding) | {"details": [detail._asdict() for detail in finding.details]}
                for finding in self.findings
            ],
            "requirements": [asdict(requirement) for requirement in self.requirements],
            "baseline_size": self.baseline_size._asdict(),
            "candidate_size": self.candidate_size._asdict(),
            "shared_time": shared_time
            and {"since": shared_time.since.isoformat(), "until": shared_time.until.isoformat()},
        }

    def to_markdown(self, *, every_row: bool = False) -> str:
        """Render the report as Markdown.

        Args:
            every_row: Include all of `rows`. By default the report has only the notable rows, and long
                tables are truncated so that it fits in a pull request comment.

        Returns:
            Markdown in which all user input is escaped.
        """
        return render_markdown(self.to_blocks(every_row=every_row))

    def to_blocks(self, *, every_row: bool = False) -> list[Block]:
        """Build the report for a renderer.

        Args:
            every_row: As for `to_markdown`.

        Returns:
            The blocks in display order, with unescaped text.
        """
        # A broken limit stops the release, so the headline must not have the style of a passing verdict.
        is_limit_broken = any(requirement.met is False for requirement in self.requirements)
        headline_verdict = None if is_limit_broken and self.verdict != "regressed" else self.verdict
        blocks: list[Block] = [HeadlineBlock(self.headline, headline_verdict), self._build_context_list()]
        if self.requirements:
            blocks += [HeadingBlock("Limits"), self._build_requirements_list()]
        if self.findings:
            blocks += [HeadingBlock("What got worse"), self._build_findings_list()]
        rows = self.rows.to_dicts()
        if visible_rows := rows if every_row else select_notable_rows(rows, self.leading_metric):
            blocks.append(HeadingBlock("Every row" if every_row else "Changes"))
            blocks.append(build_changes_table(visible_rows, is_truncatable=not every_row))
        if any(row["tool_name"] for row in rows):
            blocks.append(build_tools_table(rows, self.unjudged_tools))
        if self.unjudged_tools:
            blocks.append(ParagraphBlock(format_unjudged_tools(self.unjudged_tools)))
        return blocks

    def _build_context_list(self) -> ListBlock:
        lines = [
            *([f"Traffic of {self.place}"] if self.place else []),
            f"Baseline {self.baseline}: {self.baseline_size.format_counts()}",
            f"Candidate {self.candidate}: {self.candidate_size.format_counts()}",
            *self.notes,
        ]
        return ListBlock([ListItem(line) for line in lines])

    def _build_requirements_list(self) -> ListBlock:
        items = [
            ListItem(f"{label}: {requirement.summary}.", verdict=verdict)
            for met, (label, verdict) in _REQUIREMENT_STYLES.items()
            for requirement in self.requirements
            if requirement.met is met
        ]
        return ListBlock(items).truncate()

    def _build_findings_list(self) -> ListBlock:
        items = []
        for group in group_findings(self.findings):
            for view in group.views:
                examples = [f"Example runs: {', '.join(view.example_runs)}"] if view.example_runs else []
                items.append(ListItem(view.sentence, [*view.details, *examples], "regressed"))
        return ListBlock(items).truncate()
