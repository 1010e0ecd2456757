"""The resolver's entry point: converts observations to rows of `tool_calls`, `tool_pauses` and `runs`.

The stages are: build the span tree (`span_tree`), assign spans to run segments (`run_segments`), summarize
each segment (`run_outcomes`), join segments into runs (`runs`), and merge the spans that report the same
call (`call_deduplication`).
"""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from toolgauge._core.classification.error_tables import MODEL_ERROR_CODE_PATTERN, MODEL_ERROR_MESSAGE_PATTERN
from toolgauge.event import MODEL_ERROR_CODES, POLICY_ERROR_CODES, UNVERSIONED
from toolgauge_collector.resolver.call_deduplication import deduplicate_calls
from toolgauge_collector.resolver.expressions import IS_FROM_FILE, IS_PAUSE, OBSERVATION_KEY, RUN_IDENTITY
from toolgauge_collector.resolver.run_outcomes import mark_implicit_pauses, summarize_segments
from toolgauge_collector.resolver.run_segments import assign_segments, synthesize_crashed_agents
from toolgauge_collector.resolver.runs import build_runs
from toolgauge_collector.resolver.span_tree import find_parents
from toolgauge_collector.schema.columns import CALL_COLUMNS, RUN_COLUMNS
from toolgauge_collector.schema.labels import merge_labels
from toolgauge_collector.schema.observations import (
    KIND_ALIAS,
    KIND_DROP_COUNT,
    KIND_GRADE,
    KIND_IMPORT,
    KIND_RUN_RECORD,
)

_NON_SPAN_KINDS = [KIND_RUN_RECORD, KIND_GRADE, KIND_DROP_COUNT, KIND_IMPORT, KIND_ALIAS]


class ResolvedRows(NamedTuple):
    """The resolver's output. A run's `run_key` is the lowest `id` among its spans and run records.

    Attributes:
        calls: Rows of `tool_calls` and `tool_pauses`, with `run_key`, `span_key` and `is_evaluation`.
        runs: Rows of `runs`, with `run_key`.
        members: The `id` and `run_key` of every observation that belongs to a run.
    """

    calls: pl.DataFrame
    runs: pl.DataFrame
    members: pl.DataFrame


def resolve_observations(observations: pl.DataFrame, side_effects: Mapping[str, str]) -> ResolvedRows:
    """Build the rows of the public tables.

    Args:
        observations: Deduplicated observations, with `id` and `received_at`. They must include every
            observation that shares a trace, a run id or a paused conversation with one of them.
        side_effects: The declared side effect by tool name, for calls that report none.

    Returns:
        The calls and runs that `observations` describe.
    """
    kind = pl.col("kind")
    latency = pl.duration(microseconds=(pl.col("latency_ms") * 1000).round().cast(pl.Int64))
    observations = observations.with_columns(ended_at=pl.col("started_at") + latency)
    spans = _separate_reused_trace_ids(observations.filter(~kind.is_in(_NON_SPAN_KINDS)))
    spans = synthesize_crashed_agents(spans).with_columns(row=pl.int_range(pl.len()))
    parents = find_parents(spans)
    spans = mark_implicit_pauses(spans, parents).with_columns(segment=assign_segments(spans, parents))

    runs, segment_keys, record_and_grade_keys = build_runs(
        summarize_segments(spans, parents),
        observations.filter(kind == KIND_RUN_RECORD),
        observations.filter(kind == KIND_GRADE),
    )
    calls = deduplicate_calls(spans, parents).join(segment_keys, on="segment", how="left")
    span_keys = spans.select("id", "segment").join(segment_keys, on="segment").drop("segment")
    return ResolvedRows(
        _build_call_rows(calls, runs, side_effects),
        runs.select("run_key", *(column.name for column in RUN_COLUMNS)).sort("run_key"),
        pl.concat([span_keys, record_and_grade_keys]),
    )


def _separate_reused_trace_ids(spans: pl.DataFrame) -> pl.DataFrame:
    """Give each use of a repeated trace id its own `trace_key`."""
    is_duplicated = spans.select(pl.struct(OBSERVATION_KEY).is_duplicated()).to_series()
    if not is_duplicated.any():
        return spans
    occurrence_index = pl.int_range(pl.len()).over(*OBSERVATION_KEY, "release")
    is_in_reused_trace = pl.col("trace_key").is_in(spans["trace_key"].filter(is_duplicated).implode())
    return spans.sort("started_at").with_columns(
        trace_key=pl.when(is_in_reused_trace)
        .then(pl.struct("trace_key", "release", occurrence_index).hash())
        .otherwise("trace_key")
    )


def _build_call_rows(
    calls: pl.DataFrame, runs: pl.DataFrame, side_effects: Mapping[str, str]
) -> pl.DataFrame:
    """Fill in what each call inherits from its run, then sort and index the calls of each run."""
    inherited = runs.select("run_key", *RUN_IDENTITY, "model", "labels", "task_id")
    is_in_run = pl.col("run_key").is_not_null()
    calls = calls.join(inherited, on="run_key", how="left", suffix="_run").with_columns(
        *(pl.when(is_in_run).then(f"{name}_run").otherwise(name).alias(name) for name in RUN_IDENTITY),
        run_key=pl.coalesce("run_key", "id"),
        model=pl.coalesce("model", "model_run"),
        is_evaluation=pl.col("task_id_run").is_not_null(),
        cause=_classify_cause(),
        span_key=pl.when(~IS_FROM_FILE).then("span_key"),
    )
    sort_order = calls.select(
        pl.arg_sort_by(
            IS_PAUSE,
            "run_key",
            "started_at",
            pl.col("step_id").cast(pl.Float64, strict=False),
            "step_id",
            "span_key",
            "id",
            nulls_last=True,
        )
    ).to_series()

    labels = pl.coalesce("labels", "labels_run")
    if (calls["labels"] != calls["labels_run"]).any():
        labels = merge_labels(pl.col("labels_run"), pl.col("labels"))
    side_effect = pl.col("side_effect")
    if side_effects:
        declared = pl.col("tool_name").replace_strict(side_effects, default=None, return_dtype=pl.String)
        side_effect = pl.coalesce(side_effect, declared)
    computed = {
        "release": pl.col("release").fill_null(UNVERSIONED),
        "labels": labels,
        "side_effect": side_effect,
    }
    copied = [column.name for column in CALL_COLUMNS if column.name not in ("call_index", *computed)]
    rows = calls.select(*copied, "run_key", "span_key", "is_evaluation", **computed)[sort_order]

    row_index = pl.int_range(pl.len(), dtype=pl.Int32)
    is_first_in_run = (pl.col("run_key") != pl.col("run_key").shift()) | (IS_PAUSE.shift() != IS_PAUSE)
    return rows.with_columns(
        call_index=row_index - pl.when(is_first_in_run.fill_null(True)).then(row_index).forward_fill()
    )


def _classify_cause() -> pl.Expr:
    """Return the `cause` of a failed call. A cause that the source reported takes precedence."""
    status, code = pl.col("result_status"), pl.col("error_code")
    has_model_error_code = code.is_in(MODEL_ERROR_CODES) | code.str.contains(MODEL_ERROR_CODE_PATTERN)
    return (
        pl.when(status.is_in(["success", "degraded", "interrupted"]))
        .then(None)
        .when(pl.col("cause").is_not_null())
        .then("cause")
        .when(has_model_error_code | (pl.col("idempotency_outcome") == "mismatch"))
        .then(pl.lit("model"))
        .when(code.is_in(POLICY_ERROR_CODES) | (pl.col("permission_decision") == "deny"))
        .then(pl.lit("policy"))
        .when(pl.col("error_message").str.contains(MODEL_ERROR_MESSAGE_PATTERN))
        .then(pl.lit("model"))
        .otherwise(pl.lit("tool"))
    )
