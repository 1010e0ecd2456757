"""Assignment of spans to run segments.

A run segment is the work of one outermost agent in one trace. A run has one segment, or several if it was
paused or resumed. A segment is identified by the row index of its root: the agent's span, or the first
call if there is no agent span.
"""

import numpy as np
import polars as pl

from toolgauge_collector.resolver import span_tree
from toolgauge_collector.resolver.expressions import (
    DEPLOYMENT_COLUMNS,
    IS_AGENT,
    IS_CALL,
    IS_FROM_FILE,
    IS_FROM_SDK,
    OBSERVATION_KEY,
    RUN_IDENTITY,
)
from toolgauge_collector.resolver.span_tree import NO_ROW, Mask, RowIndices, compute_mask
from toolgauge_collector.schema.observations import KIND_AGENT, KIND_CRASH

# For spans joined to a candidate root, whose columns have the suffix `_root`.
_STARTS_DURING_ROOT = pl.col("started_at").is_between("started_at_root", "ended_at_root")
_IS_IN_OTHER_SERVICE = pl.col("service").ne_missing(pl.col("service_root"))


def synthesize_crashed_agents(spans: pl.DataFrame) -> pl.DataFrame:
    """Return `spans` with a failed agent span for each agent that crashed without ending its own.

    The unended span stays current in its process, so later runs name it as their parent. Their
    `parent_key` is cleared.
    """
    crashes = spans.filter((pl.col("kind") == KIND_CRASH) & pl.col("parent_key").is_not_null())
    if crashes.is_empty():
        return spans
    parent_columns = ["trace_key", "parent_key"]
    crashes = crashes.join(spans, left_on=parent_columns, right_on=OBSERVATION_KEY, how="anti")
    crashes = crashes.sort("started_at", "span_key").unique(parent_columns, keep="first")
    first_starts = spans.group_by(parent_columns).agg(first_started_at=pl.col("started_at").min())
    agents = crashes.join(first_starts, on=parent_columns).select(
        pl.col("id", "origin", "trace_key", "trace_id", *DEPLOYMENT_COLUMNS, "ended_at"),
        kind=pl.lit(KIND_AGENT),
        span_key="parent_key",
        started_at="first_started_at",
        outcome=pl.lit("failure"),
    )
    is_later_run = IS_AGENT & (pl.col("started_at") >= pl.col("crashed_at"))
    spans = (
        spans.join(crashes.select(*parent_columns, crashed_at="ended_at"), on=parent_columns, how="left")
        .with_columns(parent_key=pl.when(is_later_run).then(None).otherwise("parent_key"))
        .drop("crashed_at")
    )
    return pl.concat([spans, agents], how="diagonal")


def assign_segments(spans: pl.DataFrame, parents: RowIndices) -> RowIndices:
    """Return the row index of each span's segment root, or NO_ROW for a span outside any run."""
    is_candidate = _find_root_candidates(spans, parents)
    outermost_agents = span_tree.find_roots(span_tree.find_nearest_ancestor(parents, is_candidate))
    segments = span_tree.follow_links(
        span_tree.find_nearest_self_or_ancestor(parents, is_candidate), outermost_agents
    )

    spans = spans.select(
        pl.col(
            "row", "kind", "origin", *OBSERVATION_KEY, "parent_key", *RUN_IDENTITY, "started_at", "ended_at"
        ),
        # An ancestor is missing, so the tree does not determine the segment.
        is_detached=spans["parent_key"].is_not_null().gather(span_tree.find_roots(parents)),
    )
    roots = spans.filter(segments == np.arange(len(segments))).sort("started_at", "span_key")
    segments = span_tree.follow_links(segments, _nest_remote_agents(roots, len(segments)))
    for match_roots in (_match_by_trace_and_run_id, _match_by_trace_and_time, _match_by_run_id_and_time):
        unassigned = spans.filter(segments == NO_ROW)
        if unassigned.is_empty():
            return segments
        matches = match_roots(unassigned, roots)
        segments[matches["row"].to_numpy()] = segments[matches["row_root"].to_numpy()]
    matches = _group_spans_without_agent(spans.filter(segments == NO_ROW))
    segments[matches["row"].to_numpy()] = matches["row_root"].to_numpy()
    return segments


def _find_root_candidates(spans: pl.DataFrame, parents: RowIndices) -> Mask:
    """Select agent spans, except a framework's spans that wrap an SDK run of the same service."""
    is_candidate = compute_mask(spans, IS_AGENT)
    is_sdk_run = compute_mask(spans, IS_AGENT & IS_FROM_SDK)
    if np.array_equal(is_candidate, is_sdk_run) or not is_sdk_run.any():
        return is_candidate
    service_ids = spans["service"].fill_null("").rank("dense").to_numpy()
    parent_agents = span_tree.find_nearest_ancestor(parents, is_candidate)
    frontier = np.flatnonzero(is_sdk_run)
    while len(frontier):
        frontier = frontier[parent_agents[frontier] != NO_ROW]
        wrappers = parent_agents[frontier]
        frontier = np.unique(
            wrappers[(service_ids[wrappers] == service_ids[frontier]) & ~is_sdk_run[wrappers]]
        )
        frontier = frontier[is_candidate[frontier]]
        is_candidate[frontier] = False
    return is_candidate


def _nest_remote_agents(roots: pl.DataFrame, row_count: int) -> RowIndices:
    """Map another service's agent to the trace's first agent when the spans between them are missing."""
    first_roots = roots.unique("trace_key", keep="first")
    has_same_run_id = pl.col("run_id") == pl.col("run_id_root")
    nested = roots.join(first_roots, on="trace_key", suffix="_root").filter(
        _IS_IN_OTHER_SERVICE & (has_same_run_id | (pl.col("is_detached") & _STARTS_DURING_ROOT))
    )
    new_roots = np.arange(row_count)
    new_roots[nested["row"].to_numpy()] = nested["row_root"].to_numpy()
    return new_roots


def _join_preceding_root(spans: pl.DataFrame, roots: pl.DataFrame, key_columns: list[str]) -> pl.DataFrame:
    """Join each span to the last root with equal `key_columns` that started before it."""
    return (
        spans.drop_nulls("started_at")
        .sort("started_at")
        .join_asof(
            roots.drop_nulls("started_at"),
            on="started_at",
            by=key_columns,
            suffix="_root",
            coalesce=False,
            check_sortedness=False,
        )
        .drop_nulls("row_root")
    )


def _match_by_trace_and_run_id(unassigned: pl.DataFrame, roots: pl.DataFrame) -> pl.DataFrame:
    key_columns = ["trace_key", "run_id"]
    return unassigned.join(roots.unique(key_columns, keep="first"), on=key_columns, suffix="_root")


def _match_by_trace_and_time(unassigned: pl.DataFrame, roots: pl.DataFrame) -> pl.DataFrame:
    without_run_id = unassigned.filter(pl.col("run_id").is_null() & pl.col("is_detached"))
    return _join_preceding_root(without_run_id, roots, ["trace_key"]).filter(_STARTS_DURING_ROOT)


def _match_by_run_id_and_time(unassigned: pl.DataFrame, roots: pl.DataFrame) -> pl.DataFrame:
    """Match the calls of another service that received the run id but not the trace context."""
    with_run_id = unassigned.filter(pl.col("run_id").is_not_null() & ~IS_FROM_FILE)
    with_run_id = with_run_id.join(roots, on=RUN_IDENTITY, how="anti", nulls_equal=True)
    return _join_preceding_root(with_run_id, roots, ["run_id"]).filter(
        _STARTS_DURING_ROOT & _IS_IN_OTHER_SERVICE
    )


def _group_spans_without_agent(unassigned: pl.DataFrame) -> pl.DataFrame:
    """Group spans by run id if they have one, else by trace. Each group's first call is its root."""
    with_run_id = unassigned.filter(IS_CALL & pl.col("run_id").is_not_null())
    is_outside_any_run = IS_FROM_FILE | (
        IS_FROM_SDK & ~pl.col("is_detached") & pl.col("parent_key").is_null()
    )
    without_run_id = unassigned.filter(pl.col("run_id").is_null() & ~is_outside_any_run).sort(
        "started_at", "span_key"
    )
    return pl.concat(
        [
            with_run_id.select("row", row_root=pl.col("row").first().over(RUN_IDENTITY)),
            without_run_id.select("row", row_root=pl.col("row").filter(IS_CALL).first().over("trace_key")),
        ]
    ).drop_nulls()
