"""The cards that describe a comparison's regressions, with links to the affected runs."""

from collections.abc import Sequence

from markupsafe import Markup

from toolgauge_analytics import Comparison, Finding
from toolgauge_analytics.metrics.registry import METRICS
from toolgauge_analytics.results.finding_views import FindingGroup, FindingView
from toolgauge_dashboard.components import query_params
from toolgauge_dashboard.components.html import render_link, render_note, render_tag
from toolgauge_dashboard.components.text import render_name, render_sentence


def render_findings(report: Comparison, groups: Sequence[FindingGroup]) -> Markup:
    """Return a card for each of `groups`. They are side by side if each has only one finding."""
    is_compact = all(len(group.views) == 1 for group in groups)
    cards = [_render_group(report, group) for group in groups]
    return render_tag("div.findings.compact" if is_compact else "div.findings", cards)


def _render_group(report: Comparison, group: FindingGroup) -> Markup:
    release = report.candidate if report.by == "release" else None
    run_links = [
        render_link(
            query_params.build_page_url("run", id=run_id, release=release),
            render_name(run_id, 40),
            css_class="chip",
        )
        for run_id in group.example_runs
    ]
    return render_tag(
        "article.finding",
        [_render_finding(report, view) for view in group.views],
        render_note("Examples: ", run_links) if run_links else None,
    )


def _render_finding(report: Comparison, view: FindingView) -> Markup:
    summary = render_tag(
        "p.finding-summary",
        render_tag("strong", render_sentence(view.sentence)),
        render_link(_build_search_url(report, view.finding), "See the runs →"),
    )
    details = [render_tag("li", render_sentence(detail)) for detail in view.details]
    return render_tag("div", summary, render_tag("ul", details))


def _build_search_url(report: Comparison, finding: Finding) -> str:
    """Return the URL of a search for the candidate's runs that made the finding's metric worse."""
    metric = METRICS[finding.metric]
    metric_rows = report.rows.filter(metric=metric.name).iter_rows(named=True)
    baseline_value = next(row["baseline"] for row in metric_rows if row["tool_name"] == finding.tool_name)
    return query_params.build_page_url(
        "run",
        **{"release" if report.by == "release" else "version": report.candidate},
        tool=finding.tool_name,
        kind=metric.call_kind,
        outcome="failure" if metric.depends_on_outcomes else None,
        cause=metric.blame_cause,
        slower=f"{baseline_value:.4g}" if metric.call_kind == "slow" and baseline_value else None,
    )
