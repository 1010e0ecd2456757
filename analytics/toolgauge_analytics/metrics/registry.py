"""The definition of every metric. To add a metric, add an entry to `_DEFINITIONS`.

Entries are in order of importance, which is the order of a comparison's rows and findings.
`MetricDefinition` documents the fields.
"""

import polars as pl

from toolgauge_analytics.metrics.definition import (
    FAILED_CALLS_IN_RUNS,
    BlameRate,
    CallCount,
    CallPopulation,
    CallRatio,
    DashboardColumn,
    DuplicateCount,
    KeyOutcomeRate,
    LatencyPercentile,
    Margin,
    MetricDefinition,
    RateSum,
    RunRatio,
    SummaryCard,
)
from toolgauge_analytics.metrics.predicates import HAS_OUTCOME, RUN_FAILED, SUCCEEDED

# The metrics that a sentence or a page refers to by name.
CALL_COUNT = "calls"
P95_TOOL_LATENCY = "p95_tool_latency"
TASK_FAIL_RATE = "task_fail_rate"
TOOL_CAUSED_TASK_FAIL_RATE = "tool_caused_task_fail_rate"
TOOL_SUCCESS_RATE = "tool_success_rate"

_DEFINITIONS = (
    MetricDefinition(
        TASK_FAIL_RATE,
        title="task failures",
        unit="rate",
        level="run",
        formula=RunRatio(RUN_FAILED, HAS_OUTCOME),
        direction="lower_is_better",
        margin=Margin(0.03),
        test="task_failures",
        is_primary=True,
        summary_card=SummaryCard(10, "No run has an outcome"),
    ),
    MetricDefinition(
        "dup_side_effect_count",
        title="duplicate writes",
        unit="count",
        level="tool",
        formula=DuplicateCount("duplicate"),
        direction="lower_is_better",
        margin=Margin(0.01),
        test="duplicates",
        column_order=120,
        column_header="dups",
        call_kind="duplicate",
        dashboard_column=DashboardColumn(70, "Duplicates"),
        summary_card=SummaryCard(40, "No writes", suspected_metric="suspected_dup_count"),
    ),
    MetricDefinition(
        "suspected_dup_count",
        title="suspected duplicates",
        unit="count",
        level="tool",
        formula=DuplicateCount("suspected"),
        direction="lower_is_better",
        margin=Margin(0.01),
        test="duplicates",
        column_order=130,
        column_header="suspected",
        call_kind="suspected",
        dashboard_column=DashboardColumn(80, "Suspected"),
    ),
    MetricDefinition(
        TOOL_SUCCESS_RATE,
        title="success rate",
        unit="rate",
        level="tool",
        formula=CallRatio(SUCCEEDED),
        direction="higher_is_better",
        margin=Margin(0.01),
        test="proportion",
        alpha_weight=12,
        is_primary=True,
        is_key_metric=True,
        has_error_breakdown=True,
        column_order=20,
        column_header="success",
        call_kind="failed",
        dashboard_column=DashboardColumn(20, "Success rate"),
        summary_card=SummaryCard(20, "No calls", title="Tool success rate"),
    ),
    MetricDefinition(
        P95_TOOL_LATENCY,
        title="p95 latency",
        unit="ms",
        level="tool",
        formula=LatencyPercentile(95),
        direction="lower_is_better",
        margin=Margin(0.10, is_relative=True, minimum=1.0),
        test="quantile",
        alpha_weight=3,
        is_key_metric=True,
        column_order=100,
        column_header="p95",
        call_kind="slow",
        dashboard_column=DashboardColumn(40, "p95"),
        summary_card=SummaryCard(30, "No call has a latency"),
    ),
    MetricDefinition(
        TOOL_CAUSED_TASK_FAIL_RATE,
        title="tasks failed by the tool",
        unit="rate",
        level="tool",
        formula=BlameRate("tool"),
        direction="lower_is_better",
        margin=Margin(0.03),
        test="blame",
        has_error_breakdown=True,
        column_order=140,
        column_header="task fails",
        call_kind="unrecovered",
    ),
    MetricDefinition(
        "model_caused_task_fail_rate",
        title="tasks failed by misuse",
        unit="rate",
        level="tool",
        formula=BlameRate("model"),
        direction="lower_is_better",
        margin=Margin(0.03),
        test="blame",
        has_error_breakdown=True,
        column_order=150,
        call_kind="unrecovered",
    ),
    MetricDefinition(
        "policy_caused_task_fail_rate",
        title="tasks failed by policy",
        unit="rate",
        level="tool",
        formula=BlameRate("policy"),
        direction="lower_is_better",
        margin=Margin(0.03),
        test="blame",
        has_error_breakdown=True,
        column_order=160,
        call_kind="unrecovered",
    ),
    MetricDefinition(
        "avg_retry_per_call",
        title="retries a call",
        unit="mean",
        level="tool",
        formula=CallRatio(pl.col("retry_count"), CallPopulation(pl.col("retry_count").is_not_null())),
        direction="lower_is_better",
        margin=Margin(0.05),
        test="poisson_mean",
        column_order=30,
        column_header="retries",
        call_kind="retried",
        dashboard_column=DashboardColumn(60, "Retries a call"),
        summary_card=SummaryCard(50, "No call reports retries"),
    ),
    MetricDefinition(
        "repeat_after_failure_rate",
        title="repeats after a failure",
        unit="rate",
        level="tool",
        formula=CallRatio(pl.col("repeated"), FAILED_CALLS_IN_RUNS),
        direction="lower_is_better",
        margin=Margin(0.01),
        test="proportion",
        column_order=40,
        column_header="repeats",
        call_kind="repeated",
    ),
    MetricDefinition(
        "in_flight_rate",
        title="keys still in flight",
        unit="rate",
        level="tool",
        formula=KeyOutcomeRate("in_flight"),
        direction="lower_is_better",
        margin=Margin(0.01),
        test="proportion",
        column_order=70,
        call_kind="conflict",
    ),
    MetricDefinition(
        "mismatch_rate",
        title="keys misused",
        unit="rate",
        level="tool",
        formula=KeyOutcomeRate("mismatch"),
        direction="lower_is_better",
        margin=Margin(0.01),
        test="proportion",
        column_order=80,
        call_kind="conflict",
    ),
    MetricDefinition(
        "idempotent_conflict_rate",
        title="key conflicts",
        unit="rate",
        level="tool",
        formula=RateSum(("replayed_rate", "in_flight_rate", "mismatch_rate")),
        direction="lower_is_better",
        test="components",
        column_order=50,
        column_header="conflicts",
        call_kind="conflict",
    ),
    MetricDefinition(
        "replayed_rate",
        title="harmless replays",
        unit="rate",
        level="tool",
        formula=KeyOutcomeRate("replayed"),
        column_order=60,
    ),
    MetricDefinition(
        "p50_tool_latency",
        title="p50 latency",
        unit="ms",
        level="tool",
        formula=LatencyPercentile(50),
        direction="lower_is_better",
        is_in_comparison=False,
        column_order=90,
        column_header="p50",
        dashboard_column=DashboardColumn(30, "p50", is_in_overview=False),
    ),
    MetricDefinition(
        "p99_tool_latency",
        title="p99 latency",
        unit="ms",
        level="tool",
        formula=LatencyPercentile(99),
        direction="lower_is_better",
        is_in_comparison=False,
        column_order=110,
        dashboard_column=DashboardColumn(50, "p99", is_in_overview=False),
    ),
    MetricDefinition(
        CALL_COUNT,
        title="calls",
        unit="count",
        level="tool",
        formula=CallCount(),
        column_order=10,
        column_header="calls",
        dashboard_column=DashboardColumn(10, "Calls"),
    ),
)

METRICS: dict[str, MetricDefinition] = {metric.name: metric for metric in _DEFINITIONS}


def list_table_metrics() -> list[MetricDefinition]:
    """Return the metrics that are columns of `Data.metrics`, in column order."""
    tool_metrics = (metric for metric in METRICS.values() if metric.level == "tool")
    return sorted(tool_metrics, key=lambda metric: metric.column_order)


def get_metric_rank(name: str) -> int:
    """Return the position of metric `name` in order of importance, from 0."""
    return list(METRICS).index(name)


def get_blame_causes() -> dict[str, str]:
    """Return the `cause` of each blame rate, by metric name."""
    return {name: metric.blame_cause for name, metric in METRICS.items() if metric.blame_cause}


def get_duplicate_kinds() -> dict[str, str]:
    """Return the `kind` of each duplicate count, by metric name."""
    return {name: metric.duplicate_kind for name, metric in METRICS.items() if metric.duplicate_kind}


def get_dashboard_columns() -> dict[str, DashboardColumn]:
    """Return the columns of the dashboard's summary tables, by metric name and in display order."""
    columns = {name: metric.dashboard_column for name, metric in METRICS.items() if metric.dashboard_column}
    return dict(sorted(columns.items(), key=lambda item: item[1].order))


def get_summary_cards() -> dict[str, SummaryCard]:
    """Return the cards of the Compare page, by metric name and in display order."""
    cards = {name: metric.summary_card for name, metric in METRICS.items() if metric.summary_card}
    return dict(sorted(cards.items(), key=lambda item: item[1].order))
