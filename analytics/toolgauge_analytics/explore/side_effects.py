"""Summarizes writes: duplicates, idempotency key conflicts, and writes whose outcome is unknown."""

from dataclasses import dataclass

import polars as pl

from toolgauge_analytics.engine.job import ScopedJob, Summary, count_rows, sum_measures
from toolgauge_analytics.engine.queries import read_runs_by_key
from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS, Scope, add_label_columns
from toolgauge_analytics.explore.run_search import HAS_UNKNOWN_OUTCOME
from toolgauge_analytics.explore.snapshot_reader import CALL_KEY, SnapshotReader, restrict_to_release
from toolgauge_analytics.metrics.definition import KeyOutcomeRate
from toolgauge_analytics.metrics.duplicates import find_duplicates, find_inferred_replays
from toolgauge_analytics.metrics.predicates import (
    HAS_IDEMPOTENCY_KEY,
    IS_WRITE,
    get_required_columns,
    select_calls,
)
from toolgauge_analytics.metrics.registry import get_duplicate_kinds, list_table_metrics

_MAX_ROWS = 500
_GROUP_COLUMNS = ["release", "tool_name"]
_KEY_CONDITIONS = {"keyed": HAS_IDEMPOTENCY_KEY} | {
    metric.formula.outcome: metric.call_ratio.numerator
    for metric in list_table_metrics()
    if isinstance(metric.formula, KeyOutcomeRate) and metric.call_ratio
}
_DUPLICATE_AGGREGATIONS = {kind: (pl.col("kind") == kind).sum() for kind in get_duplicate_kinds().values()}
_COUNT_COLUMNS = ("writes", *_KEY_CONDITIONS, *_DUPLICATE_AGGREGATIONS, "unknown")
_COUNTS_BY_SEVERITY = ("duplicate", "suspected", "unknown", "mismatch", "in_flight", "replayed", "writes")


@dataclass(frozen=True)
class SideEffectSummary:
    """Counts and lists of writes. Each frame is limited to its 500 most severe or newest rows.

    Attributes:
        totals: The number of `writes`; of those that are `keyed` (have an idempotency key), `replayed`,
            `in_flight` or a `mismatch`; of `duplicate` and `suspected` writes; and of `unknown` outcomes.
        by_tool: The same counts for each `release` and `tool_name`.
        repeated_writes: A row for each write that was repeated, with the counts `duplicate` and `suspected`
            and the columns of its last repeat.
        repeated_write_count: The number of rows of `repeated_writes` before the limit.
        unknown_outcomes: The calls that may or may not have taken effect.
    """

    totals: dict[str, int]
    by_tool: pl.DataFrame
    repeated_writes: pl.DataFrame
    repeated_write_count: int
    unknown_outcomes: pl.DataFrame


@dataclass(frozen=True)
class _WriteCountJob(ScopedJob):
    @property
    def columns(self) -> set[str]:
        return get_required_columns(self.scope, _GROUP_COLUMNS) | {"outcome_unknown"}

    def __call__(self, calls: pl.DataFrame, runs: pl.DataFrame) -> Summary:
        writes = select_calls(calls.filter(IS_WRITE), self.scope)
        # Merging requires a measure in each table, hence the constant `rows`.
        unknown_outcomes = writes.filter(HAS_UNKNOWN_OUTCOME).select(*CALL_KEY, "started_at", rows=1.0)
        return {
            "counts": writes.group_by(_GROUP_COLUMNS).agg(
                count_rows("writes"), *sum_measures(**_KEY_CONDITIONS, unknown=HAS_UNKNOWN_OUTCOME)
            ),
            "unknown": _select_newest_calls(unknown_outcomes),
        }


def compute_side_effects(reader: SnapshotReader, scope: Scope, release: str | None) -> SideEffectSummary:
    """See `Explorer.compute_side_effects`."""
    executor, scope = reader.executor, restrict_to_release(scope, release)
    summary, duplicates = executor.run_job(_WriteCountJob(scope)), find_duplicates(executor, scope)
    count_frames = [
        summary["counts"],
        find_inferred_replays(executor, scope).group_by(_GROUP_COLUMNS).agg(replayed=pl.len()),
        duplicates.group_by(_GROUP_COLUMNS).agg(**_DUPLICATE_AGGREGATIONS),
    ]
    by_tool = (
        pl.concat(count_frames, how="diagonal_relaxed")
        .group_by(_GROUP_COLUMNS)
        .agg(pl.col(_COUNT_COLUMNS).sum().cast(pl.Int64))
        .sort(*_COUNTS_BY_SEVERITY, *_GROUP_COLUMNS, descending=True)
    )
    repeated_writes = _group_duplicates_by_write(duplicates)
    unknown_call_keys = _select_newest_calls(summary["unknown"]).select(CALL_KEY)
    calls, _ = read_runs_by_key(reader.snapshot, unknown_call_keys["run_key"])
    return SideEffectSummary(
        totals=by_tool.select(pl.col(_COUNT_COLUMNS).sum()).row(0, named=True),
        by_tool=by_tool.head(_MAX_ROWS),
        repeated_writes=repeated_writes.head(_MAX_ROWS),
        repeated_write_count=repeated_writes.height,
        unknown_outcomes=unknown_call_keys.join(calls, on=CALL_KEY, maintain_order="left"),
    )


def _select_newest_calls(calls: pl.DataFrame) -> pl.DataFrame:
    return calls.sort("started_at", *CALL_KEY, descending=True, nulls_last=True).head(_MAX_ROWS)


def _group_duplicates_by_write(duplicates: pl.DataFrame) -> pl.DataFrame:
    """Group by business key or, for a write without one, by run and input digest."""
    fallback_key = pl.when(pl.col("business_key").is_null()).then(pl.struct("run_key", "input_digest"))
    last_repeat_columns = ["release", "run_id", *CALL_KEY, "started_at", "earlier_run_id"]
    return (
        add_label_columns(duplicates, ["label.tenant"])
        .sort("started_at", *CALL_KEY)
        .group_by(*ORIGIN_COLUMNS, "label.tenant", "tool_name", "business_key", fallback_key=fallback_key)
        .agg(pl.col(last_repeat_columns).last(), **_DUPLICATE_AGGREGATIONS)
        .drop("fallback_key")
        .sort("duplicate", "started_at", *CALL_KEY, descending=True, nulls_last=True)
    )
