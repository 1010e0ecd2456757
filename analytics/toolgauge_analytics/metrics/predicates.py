"""Conditions on a call or a run, and the functions that select and classify them within one slice."""

from collections.abc import Iterable

import polars as pl

from toolgauge_analytics.engine.scope import (
    LABEL_PREFIX,
    ORIGIN_COLUMNS,
    Scope,
    add_label_columns,
    get_source_columns,
)
from toolgauge_collector.schema.predicates import FAILED_SQL, IS_WRITE_SQL, RAN_SQL, TIMED_OUT_SQL

# A degraded call is neither SUCCEEDED nor FAILED.
SUCCEEDED = pl.col("result_status") == "success"
FAILED = pl.sql_expr(FAILED_SQL)
RAN = pl.sql_expr(RAN_SQL)
TIMED_OUT = pl.sql_expr(TIMED_OUT_SQL)
IS_WRITE = pl.sql_expr(IS_WRITE_SQL)
HAS_IDEMPOTENCY_KEY = pl.col("idempotency_key").is_not_null() | pl.col("idempotency_outcome").is_not_null()
# Rejected and replayed calls return immediately, so their latency is not the tool's.
HAS_LATENCY = RAN & pl.col("latency_ms").is_finite()
# The name under which reports group a call that did not succeed.
ERROR_NAME = pl.coalesce("error_code", "degrade_reason", "result_status")

HAS_OUTCOME = pl.col("outcome").is_not_null()
RUN_FAILED = pl.col("outcome") == "failure"

_BASE_COLUMNS = {
    "run_key",
    "call_index",
    "started_at",
    "outcome",
    "tool_name",
    "result_status",
    "cause",
    "side_effect",
    "business_key",
    "idempotency_key",
    "idempotency_outcome",
}


def get_required_columns(scope: Scope, dimensions: Iterable[str] = ()) -> set[str]:
    """Return the columns that this module's functions read, given `scope` and the group-by `dimensions`."""
    return _BASE_COLUMNS | get_source_columns([*scope.dimensions, *dimensions])


def select_calls(calls: pl.DataFrame, scope: Scope, dimensions: Iterable[str] = ()) -> pl.DataFrame:
    """Return the calls in `scope`, with a column for each of `dimensions`."""
    return add_label_columns(calls, [*scope.dimensions, *dimensions]).filter(scope.build_filter())


def select_runs(
    calls: pl.DataFrame, runs: pl.DataFrame, scope: Scope, dimensions: Iterable[str] = ()
) -> pl.DataFrame:
    """Return the runs in `scope`, with a column for each of `dimensions`.

    A run with no model, label or tool version takes the value that its calls have in common, and a run with
    no start time takes that of its first call.
    """
    run_dimensions = sorted({*scope.dimensions, *dimensions} - {"tool_name"})
    runs = add_label_columns(runs, run_dimensions)
    for name in run_dimensions:
        if name not in (*ORIGIN_COLUMNS, "release") and (name not in runs.columns or runs[name].has_nulls()):
            source_calls = add_label_columns(calls, [name])
            if name != "model" and not name.startswith(LABEL_PREFIX):
                source_calls = source_calls.filter(scope.build_dimension_filter(["tool_name"]))
            values = pl.col(name).drop_nulls()
            common_value = pl.when(values.n_unique() == 1).then(values.first())
            runs = _fill_from_calls(runs, source_calls, name, common_value)
    if runs["started_at"].has_nulls():
        runs = _fill_from_calls(runs, calls, "started_at", pl.col("started_at").min())
    return runs.filter(scope.build_dimension_filter(run_dimensions) & scope.build_time_filter())


def _fill_from_calls(
    runs: pl.DataFrame, calls: pl.DataFrame, column: str, aggregation: pl.Expr
) -> pl.DataFrame:
    joined = runs.join(calls.group_by("run_key").agg(from_calls=aggregation), on="run_key", how="left")
    run_column = [column] if column in runs.columns else []
    return joined.with_columns(pl.coalesce(*run_column, "from_calls").alias(column)).drop("from_calls")


def find_failed_calls(calls: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """Return the failed calls that belong to one of `runs`, with two more columns.

    `repeated` is true if the run called the same tool again. `recovered` is true if such a later call
    returned a result, unless the two calls have different business keys.
    """
    failed_calls = calls.filter(FAILED).join(runs, on="run_key", how="semi")
    run_and_tool = ["run_key", "tool_name"]
    # A fast pre-filter. A hash collision only adds calls, which the joins below discard.
    pair_hash = pl.col("run_key").hash() + pl.col("tool_name").hash(1)
    same_tool_calls = calls.select(*run_and_tool, "call_index", "business_key", "result_status").filter(
        pair_hash.is_in(failed_calls.select(pair_hash).to_series().implode())
    )
    call_index, business_key = pl.col("call_index"), pl.col("business_key")
    last_by_tool = (
        same_tool_calls.with_columns(result_index=pl.when(~FAILED).then(call_index))
        .group_by(run_and_tool)
        .agg(
            last_call_index=call_index.max(),
            last_result_index=pl.col("result_index").max(),
            last_keyless_result_index=pl.when(business_key.is_null()).then("result_index").max(),
        )
    )
    last_by_key = (
        same_tool_calls.filter(~FAILED & business_key.is_not_null())
        .group_by(*run_and_tool, "business_key")
        .agg(last_keyed_result_index=call_index.max())
    )
    recovery_index = (
        pl.when(business_key.is_null())
        .then("last_result_index")
        .otherwise(pl.max_horizontal("last_keyless_result_index", "last_keyed_result_index"))
    )
    return (
        failed_calls.join(last_by_tool, on=run_and_tool)
        .join(last_by_key, on=[*run_and_tool, "business_key"], how="left")
        .select(
            *failed_calls.columns,
            repeated=pl.col("last_call_index") > call_index,
            recovered=(recovery_index > call_index).fill_null(False),
        )
    )


def find_candidate_causes(failed_calls: pl.DataFrame) -> pl.DataFrame:
    """Return each run's last unrecovered call for each `candidate_cause`, which is `cause:tool_name`.

    `cause_set` lists all the candidate causes of the run. It is the blame model's only input besides the
    run's outcome. `failed_calls` is a result of `find_failed_calls`.
    """
    candidate_cause = pl.concat_str(pl.col("cause").fill_null("tool"), "tool_name", separator=":")
    last_calls = (
        failed_calls.filter(~pl.col("recovered"))
        .with_columns(candidate_cause=candidate_cause)
        .sort("candidate_cause", "call_index")
        .unique(["run_key", "candidate_cause"], keep="last", maintain_order=True)
    )
    return last_calls.join(last_calls.group_by("run_key").agg(cause_set="candidate_cause"), on="run_key")
