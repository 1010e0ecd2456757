"""The result of `Data.attribution`."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from toolgauge_analytics.rendering.blocks import Block, HeadlineBlock, ListBlock, ListItem
from toolgauge_analytics.rendering.formatting import format_percent
from toolgauge_analytics.rendering.markdown import render_markdown
from toolgauge_analytics.rendering.report_tables import build_attribution_table
from toolgauge_analytics.stats.noisy_or import UNEXPLAINED
from toolgauge_collector.pluralization import format_count

_REMEDY_BY_CAUSE = {"tool": "fixing", "model": "ending the misuse of", "policy": "avoiding the refusals of"}


@dataclass(frozen=True, repr=False)
class Attribution:
    """The failed runs of one release, divided among tools and causes.

    All text is unescaped and may contain user input: escape it before inserting it into a page.

    Attributes:
        release: The release.
        place: The service and environment, such as "support-agent in production".
        runs: The number of runs.
        runs_with_outcome: The number of those that have an outcome. Only they are analyzed.
        failed_runs: The number of those that failed.
        causes: The failed runs that are blamed on "tool", "model", "policy" and "unexplained".
        rows: A row for each `tool_name` and `cause`, in descending order of `saved_runs`, and a last row for
            the unexplained failures. `failed_runs` is the blame, and `share` its fraction of all failed runs.
            `saved_runs` estimates the failed runs that would have succeeded without that failure.
            `exposed_runs` had that failure without recovering, and `exposed_failed_runs` of those failed.
    """

    release: str
    place: str
    runs: int
    runs_with_outcome: int
    failed_runs: int
    causes: dict[str, float]
    rows: pl.DataFrame

    def __repr__(self) -> str:
        return f"<Attribution: {self.headline}>"

    @property
    def headline(self) -> str:
        """One sentence with the failure rate and the fix that would save the most runs."""
        if not self.runs_with_outcome:
            return f"No run of {self.release} has an outcome, so there is nothing to blame."
        graded_runs = format_count(self.runs_with_outcome, "run")
        if not self.failed_runs:
            return f"No task failed in {self.release}, in {graded_runs} with an outcome."
        failure_rate = format_percent(self.failed_runs / self.runs_with_outcome)
        clauses = [f"{self.failed_runs:,} of {graded_runs} failed in {self.release} ({failure_rate})"]
        if (unexplained_share := self.causes[UNEXPLAINED] / self.failed_runs) > 0.5:
            clauses.append(f"{unexplained_share:.0%} of those are not explained by any failed call")
        top_row = self.rows.row(0, named=True)
        if (top_row["saved_runs"] or 0) >= 0.5:
            remedy = f"{_REMEDY_BY_CAUSE[top_row['cause']]} {top_row['tool_name']}"
            clauses.append(f"{remedy} would save about {top_row['saved_runs']:,.0f}")
        return "; ".join(clauses) + "."

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes and `headline` as a JSON-serializable dict, the command's JSON output."""
        return vars(self) | {"headline": self.headline, "rows": self.rows.to_dicts()}

    def to_markdown(self) -> str:
        """Return the report as Markdown, in which all user input is escaped."""
        return render_markdown(self.to_blocks())

    def to_blocks(self) -> list[Block]:
        """Return the report for a renderer: blocks in display order, with unescaped text."""
        if not self.failed_runs:
            return [HeadlineBlock(self.headline)]
        shares = ", ".join(f"{cause} {runs / self.failed_runs:.0%}" for cause, runs in self.causes.items())
        notes = [f"By cause: {shares}."]
        if ungraded_count := self.runs - self.runs_with_outcome:
            notes.append(f"Left out: {format_count(ungraded_count, 'run')} with no outcome.")
        notes.append("This is evidence from observed traffic, not proof.")
        return [
            HeadlineBlock(self.headline),
            build_attribution_table(self.rows.to_dicts()),
            ListBlock([ListItem(note) for note in notes]),
        ]
