"""Finds the writes that repeat an earlier write, which may be in another run and another slice."""

from collections.abc import Iterable
from datetime import timedelta

import polars as pl

from toolgauge_analytics.engine.executor import JobExecutor
from toolgauge_analytics.engine.key_search import KeySearch
from toolgauge_analytics.engine.queries import WriteKeyQuery
from toolgauge_analytics.engine.scope import Scope, add_label_columns
from toolgauge_analytics.metrics.predicates import IS_WRITE, RAN, SUCCEEDED, TIMED_OUT
from toolgauge_collector.schema.predicates import TIMED_OUT_SQL

DUPLICATE_WINDOW = timedelta(hours=24)
# The columns of each write in a result: enough to locate it, and to apply any filter afterwards.
RESULT_COLUMNS = (
    "service",
    "environment",
    "release",
    "tool_name",
    "tool_version",
    "side_effect",
    "model",
    "business_key",
    "input_digest",
    "run_id",
    "call_index",
    "started_at",
    "result_status",
    "span_id",
    "labels",
)
_INPUT_COLUMNS = (
    *RESULT_COLUMNS,
    "run_key",
    "is_evaluation",
    "idempotency_key",
    "idempotency_outcome",
    "retry_count",
    "timeout_flag",
    "retry_safe",
)
# Writes with equal or missing start times need an order that is independent of arrival, as `run_key` is not.
_LEADING_SORT_COLUMNS = ("started_at", "release", "environment", "run_id", "call_index", "span_id")
_SORT_COLUMNS = (
    *_LEADING_SORT_COLUMNS,
    *(name for name in _INPUT_COLUMNS if name not in (*_LEADING_SORT_COLUMNS, "run_key")),
)
# The columns of the repeated write that a result has, with the prefix `earlier_`.
_EARLIER_COLUMNS = ("run_id", "started_at")


def find_duplicates(executor: JobExecutor, scope: Scope, dimensions: Iterable[str] = ()) -> pl.DataFrame:
    """Return the writes in `scope` that repeat an earlier write, which may be outside it.

    A row has `kind` ("duplicate" or "suspected"), `RESULT_COLUMNS`, `run_key`, `earlier_run_id`,
    `earlier_started_at`, and a column for each label in `dimensions`.
    """
    return _apply_scope(executor.search_keys(_DUPLICATE_SEARCH), scope, dimensions)


def find_inferred_replays(
    executor: JobExecutor, scope: Scope, dimensions: Iterable[str] = ()
) -> pl.DataFrame:
    """Return the writes in `scope` that reuse an idempotency key and have no `idempotency_outcome`."""
    has_candidates = executor.catalog["keyed_calls_without_outcome"].sum() > 0
    return _apply_scope(executor.search_keys(_REPLAY_SEARCH, skip_scan=not has_candidates), scope, dimensions)


def _apply_scope(writes: pl.DataFrame, scope: Scope, dimensions: Iterable[str]) -> pl.DataFrame:
    return add_label_columns(writes, [*scope.dimensions, *dimensions]).filter(scope.build_filter())


def _detect_duplicates(writes: pl.DataFrame) -> pl.DataFrame:
    has_business_key = pl.col("business_key").is_not_null()
    writes = (
        add_label_columns(writes.filter(IS_WRITE & RAN), ["label.tenant"])
        .sort(_SORT_COLUMNS, nulls_last=True)
        .with_row_index("write_index")
        .with_columns(fallback_digest=pl.when(~has_business_key).then("input_digest"))
    )
    identity = ["service", "environment", "label.tenant", "tool_name", "business_key"]
    in_call_order = writes.filter(has_business_key | pl.col("fallback_digest").is_not_null()).sort(
        "call_index", "write_index"
    )
    # Evaluations reuse their fixtures, so their writes are matched only within a run.
    in_time_order = writes.filter(
        has_business_key & pl.col("started_at").is_not_null() & ~pl.col("is_evaluation")
    )

    def find_repeats(earlier_condition: pl.Expr) -> pl.DataFrame:
        across_runs = _match_earlier_writes(in_time_order, earlier_condition, identity)
        within_runs = _match_earlier_writes(
            in_call_order, earlier_condition, [*identity, "fallback_digest", "run_key"]
        )
        return pl.concat([across_runs, within_runs])

    retried_after_timeout = writes.filter(TIMED_OUT & (pl.col("retry_count") > 0)).with_columns(
        pl.col(_EARLIER_COLUMNS).name.prefix("earlier_")
    )
    repeats_by_kind = {
        "duplicate": find_repeats(SUCCEEDED).filter(SUCCEEDED),
        "suspected": pl.concat([find_repeats(TIMED_OUT), retried_after_timeout]).filter(
            pl.col("retry_safe").ne_missing(True)
        ),
    }
    return pl.concat(
        repeats.unique("write_index", keep="first").select(
            pl.lit(kind).alias("kind"), *RESULT_COLUMNS, "run_key", "^earlier_.*$"
        )
        for kind, repeats in repeats_by_kind.items()
    )


def _match_earlier_writes(
    writes: pl.DataFrame, earlier_condition: pl.Expr, identity: list[str]
) -> pl.DataFrame:
    """Return the sorted `writes` that follow one with equal `identity` that meets `earlier_condition`."""
    earlier_rows = (
        writes.with_columns(matching_row=pl.when(earlier_condition).then(pl.int_range(pl.len())))
        .select(pl.col("matching_row").shift().forward_fill().over(identity))
        .to_series()
    )
    earlier_writes = writes.select(pl.col(_EARLIER_COLUMNS).gather(earlier_rows).name.prefix("earlier_"))
    is_outside_window = pl.col("started_at") - pl.col("earlier_started_at") > DUPLICATE_WINDOW
    is_expired = (is_outside_window & pl.col("business_key").is_not_null()).fill_null(False)
    return writes.with_columns(earlier_writes).filter(earlier_rows.is_not_null()).filter(~is_expired)


def _detect_inferred_replays(writes: pl.DataFrame) -> pl.DataFrame:
    is_key_reused = ~pl.struct("service", "tool_name", "idempotency_key").is_first_distinct()
    return (
        writes.filter(IS_WRITE & pl.col("idempotency_key").is_not_null())
        .sort(_SORT_COLUMNS, nulls_last=True)
        .filter(is_key_reused & pl.col("idempotency_outcome").is_null())
        .select(RESULT_COLUMNS)
    )


_DUPLICATE_SEARCH = KeySearch(
    "duplicates",
    WriteKeyQuery(
        key_sql="coalesce(business_key, input_digest), CASE WHEN business_key IS NULL THEN run_key END",
        filter_sql="(coalesce(business_key, input_digest) IS NOT NULL OR retry_count > 0)",
        always_select_sql=f"retry_count > 0 AND {TIMED_OUT_SQL}",
    ),
    _INPUT_COLUMNS,
    _detect_duplicates,
)
_REPLAY_SEARCH = KeySearch(
    "replays",
    WriteKeyQuery(key_sql="idempotency_key", filter_sql="idempotency_key IS NOT NULL"),
    _INPUT_COLUMNS,
    _detect_inferred_replays,
)
