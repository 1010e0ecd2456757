"""A summary of each run segment (see `run_segments`): its run's identity, its timing and its outcome."""

import numpy as np
import polars as pl

from toolgauge_collector.resolver import span_tree
from toolgauge_collector.resolver.expressions import (
    COPIED_RUN_COLUMNS,
    IS_AGENT,
    IS_CALL,
    IS_FROM_FILE,
    IS_FROM_SDK,
    IS_PAUSE,
    RUN_IDENTITY,
)
from toolgauge_collector.resolver.span_tree import NO_ROW, RowIndices, compute_mask
from toolgauge_collector.schema.observations import (
    KIND_AGENT,
    KIND_CRASH,
    KIND_FINAL_ANSWER,
    KIND_OTHER,
    KIND_TURN,
    OUTCOME_MAYBE_PAUSED,
)

# An agent that ends within this time after a cancelled call is considered cancelled too.
_MAX_CANCELLATION_DELAY = pl.duration(seconds=1)
_AGENT_COLUMNS = [*COPIED_RUN_COLUMNS, "model", "started_at", "ended_at", "latency_ms", "outcome"]


def mark_implicit_pauses(spans: pl.DataFrame, parents: RowIndices) -> pl.DataFrame:
    """Return `spans` with status `interrupted` where a successful agent ends on a call without a result."""
    is_maybe_paused = compute_mask(spans, pl.col("outcome") == OUTCOME_MAYBE_PAUSED)
    if not is_maybe_paused.any():
        return spans
    is_turn = compute_mask(spans, pl.col("kind") == KIND_TURN)
    # In these dialects an agent's span has the kind of a turn too, and is the outermost of nested turns.
    outermost_turns = span_tree.find_roots(np.where(is_turn & is_turn[parents], parents, NO_ROW))
    agent_rows = span_tree.follow_links(parents, outermost_turns)
    has_succeeded = compute_mask(spans, pl.col("outcome") == "success")
    is_attached = (parents != NO_ROW) | spans["parent_key"].is_null().to_numpy()
    is_candidate = pl.Series(
        is_maybe_paused & (agent_rows != NO_ROW) & (has_succeeded & is_attached)[agent_rows]
    )
    last_step_started_at = pl.col("started_at").filter(~IS_CALL).max().over(pl.lit(pl.Series(agent_rows)))
    # NULL if the agent's steps have no spans, since the absence of a later step then proves nothing.
    is_paused = pl.lit(is_candidate) & (last_step_started_at < pl.col("ended_at"))
    return spans.with_columns(
        result_status=pl.when(is_paused).then(pl.lit("interrupted")).otherwise("result_status")
    )


def summarize_segments(spans: pl.DataFrame, parents: RowIndices) -> pl.DataFrame:
    """Return one row per segment of `spans`, whose `segment` column comes from `assign_segments`."""
    members = spans.filter(pl.col("segment") != NO_ROW)
    segments = spans.filter(pl.col("segment") == pl.col("row")).select(
        pl.col("segment", *RUN_IDENTITY, "trace_key", "trace_id", "span_key", "conversation"),
        *(pl.when(IS_AGENT).then(name).alias(name) for name in _AGENT_COLUMNS),
        step_limit=pl.when(IS_AGENT).then("quantity"),
        has_agent=IS_AGENT,
        is_sdk_run=IS_AGENT & IS_FROM_SDK,
    )
    aggregates = members.group_by("segment").agg(
        first_id=pl.col("id").min(),
        first_started_at=pl.col("started_at").min(),
        resumes=pl.col("resumes").max(),
    )
    segments = _fill_models(segments.join(aggregates, on="segment"), members)
    if segments["run_id"].has_nulls():
        segments = _fill_run_ids(segments, members)
    # SDK runs and files report their outcomes. Only third-party spans need inference.
    is_in_sdk_run = compute_mask(spans, IS_AGENT & IS_FROM_SDK)[members["segment"].to_numpy()]
    third_party_members = members.filter(~is_in_sdk_run, ~IS_FROM_FILE)
    if third_party_members.height:
        segments = _apply_trace_roots(segments, third_party_members)
        segments = _apply_failed_turns(segments, third_party_members, spans, parents)
        segments = _apply_cancellations(segments, third_party_members, spans, parents)
        segments = _apply_pauses(segments, third_party_members)
    return segments.select(
        pl.col("segment", *RUN_IDENTITY, *COPIED_RUN_COLUMNS, "model", "ended_at", "latency_ms", "outcome"),
        pl.col("has_agent", "is_sdk_run", "first_id"),
        started_at=pl.coalesce("started_at", "first_started_at"),
    )


def _fill_models(segments: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """Give a segment without a model the first model among its spans."""
    first_models = (
        members.select("segment", "started_at", "model")
        .drop_nulls("model")
        .join(segments.filter(pl.col("model").is_null()), on="segment", how="semi")
        .sort("started_at", "model")
        .unique("segment", keep="first")
    )
    return segments.update(first_models.select("segment", "model"), on="segment")


def _fill_run_ids(segments: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """Use a member's run id, else the trace id, with a suffix unless the segment is its trace's first."""
    member_run_ids = members.group_by("segment").agg(member_run_id=pl.col("run_id").min())
    is_first_in_trace = pl.int_range(pl.len()).over("trace_key") == 0
    return (
        segments.join(member_run_ids, on="segment")
        .sort("first_started_at", "span_key")
        .with_columns(
            run_id=pl.coalesce(
                "run_id",
                "member_run_id",
                pl.when(is_first_in_trace).then("trace_id"),
                pl.format("{}-{}", "trace_id", "span_key"),
            )
        )
    )


def _apply_trace_roots(segments: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """Give a segment without an agent span the timing and outcome of its trace's root span."""
    root_spans = (
        members.filter(pl.col("kind").is_in([KIND_OTHER, KIND_AGENT]) & pl.col("parent_key").is_null())
        .join(segments.filter(~pl.col("has_agent")), on="segment", how="semi")
        .sort("started_at", "span_key")
        .unique("segment", keep="first")
    )
    return segments.update(
        root_spans.select("segment", "started_at", "ended_at", "latency_ms", "outcome"), on="segment"
    )


def _exclude_spans_inside_calls(
    members: pl.DataFrame, spans: pl.DataFrame, parents: RowIndices
) -> pl.DataFrame:
    """Drop the descendants of calls: their failures fail the call, but not necessarily the run."""
    enclosing_calls = span_tree.find_nearest_ancestor(parents, compute_mask(spans, IS_CALL))
    call_segments = span_tree.follow_links(
        enclosing_calls[members["row"].to_numpy()], spans["segment"].to_numpy()
    )
    return members.filter(call_segments != members["segment"].to_numpy())


def _apply_cancellations(
    segments: pl.DataFrame, members: pl.DataFrame, spans: pl.DataFrame, parents: RowIndices
) -> pl.DataFrame:
    """Fail a segment that ends with a cancelled call. OpenTelemetry sets no status on a cancelled span."""
    is_cancelled = pl.col("result_status") == "cancelled"
    if not members.select(is_cancelled.any()).item():
        return segments
    cancelled_segments = (
        _exclude_spans_inside_calls(members, spans, parents)
        .group_by("segment")
        .agg(
            cancelled_at=pl.col("ended_at").filter(is_cancelled).max(),
            last_started_at=pl.col("started_at").max(),
        )
        .join(segments.filter("has_agent").select("segment", "ended_at"), on="segment")
        .filter(
            pl.col("cancelled_at") > pl.col("last_started_at"),
            pl.col("ended_at") - pl.col("cancelled_at") < _MAX_CANCELLATION_DELAY,
        )
    )
    return segments.update(cancelled_segments.select("segment", outcome=pl.lit("failure")), on="segment")


def _apply_failed_turns(
    segments: pl.DataFrame, members: pl.DataFrame, spans: pl.DataFrame, parents: RowIndices
) -> pl.DataFrame:
    """Fail a segment whose last turn failed, or that reached its step limit without a final answer."""
    is_turn = pl.col("kind").is_in([KIND_TURN, KIND_CRASH])
    is_final_answer = pl.col("kind") == KIND_FINAL_ANSWER
    steps = members.filter(is_turn | is_final_answer)
    if steps.is_empty():
        return segments
    steps = _exclude_spans_inside_calls(steps, spans, parents)
    agent_rows = span_tree.find_nearest_self_or_ancestor(parents, compute_mask(spans, IS_AGENT))
    is_root_agent_step = pl.col("agent_row") == pl.col("segment")
    last_turn_started_at = pl.col("started_at").filter(is_turn).max()
    is_last = (pl.col("ended_at") > last_turn_started_at) | (pl.col("started_at") == last_turn_started_at)
    # An agent that is used as a tool may be reported as a sibling of its caller, and ends before it.
    ends_last = pl.col("ended_at").eq_missing(
        pl.col("ended_at").max().over("trace_key", "parent_key", is_turn)
    )
    turn_summaries = (
        steps.with_columns(agent_row=np.take(agent_rows, steps["row"].to_numpy()), ends_last=ends_last)
        .group_by("segment")
        .agg(
            last_turn_failed=(
                is_turn & is_last & pl.col("ends_last") & (pl.col("outcome") == "failure")
            ).any(),
            turn_count=(is_turn & is_root_agent_step).sum(),
            has_final_answer=(is_final_answer & is_root_agent_step).any(),
        )
    )
    reached_step_limit = (pl.col("turn_count") >= pl.col("step_limit")) & ~pl.col("has_final_answer")
    has_failed = (pl.col("last_turn_failed") | reached_step_limit) & pl.col("outcome").is_not_null()
    return segments.join(turn_summaries, on="segment", how="left").with_columns(
        outcome=pl.when(has_failed).then(pl.lit("failure")).otherwise("outcome")
    )


def _apply_pauses(segments: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """Clear a paused segment's outcome, and give its run's identity to its conversation's next segment."""
    pauses = members.filter(IS_PAUSE)
    if pauses.is_empty() and not segments["resumes"].any():
        return segments
    paused_segments = (
        pauses.group_by("segment")
        .agg(paused_conversation=pl.col("conversation").min(), is_paused=True)
        .join(_find_segments_that_continued(pauses, members), on="segment", how="anti")
    )
    segments = segments.join(paused_segments, on="segment", how="left").with_columns(
        conversation=pl.coalesce("paused_conversation", "conversation"),
        outcome=pl.when(pl.col("is_paused").is_null()).then("outcome"),
    )
    conversation_key = ["service", "environment", "conversation"]
    has_previous = pl.col("conversation").shift().over(conversation_key).is_not_null()
    follows_pause = pl.col("paused_conversation").shift().over(conversation_key).is_not_null()
    # `resumes` takes precedence, because some pauses produce no span.
    is_continuation = has_previous & pl.coalesce("resumes", follows_pause) & ~pl.col("is_sdk_run")
    return (
        segments.sort("first_started_at", "span_key")
        .with_columns(is_continuation=is_continuation)
        .with_columns(run_index=(~pl.col("is_continuation")).cum_sum().over(conversation_key))
        .with_columns(pl.col("release", "run_id").first().over(*conversation_key, "run_index"))
    )


def _find_segments_that_continued(pauses: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """Return the segments in which every paused call is followed by a call of that tool or by a turn."""
    last_calls = (
        members.filter(IS_CALL & ~IS_PAUSE)
        .group_by("segment", "tool_name")
        .agg(last_call_at=pl.col("started_at").max())
    )
    last_turns = (
        members.filter(pl.col("kind") == KIND_TURN)
        .group_by("segment")
        .agg(last_turn_at=pl.col("started_at").max())
    )
    has_continued = pl.max_horizontal("last_call_at", "last_turn_at") >= pl.col("ended_at")
    return (
        pauses.filter(IS_CALL)
        .join(last_calls, on=["segment", "tool_name"], how="left")
        .join(last_turns, on="segment", how="left")
        .group_by("segment")
        .agg(has_continued=has_continued.fill_null(False).all())
        .filter("has_continued")
    )
