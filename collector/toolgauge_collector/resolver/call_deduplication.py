"""Merging the spans in which several emitters report the same call, but not nested or parallel calls.

Spans of one call are joined in a union-find forest: `links[row]` is the row index of another span of the
same call, or NO_ROW. The root of each tree identifies the call.
"""

from itertools import combinations

import numpy as np
import polars as pl

from toolgauge_collector.resolver import span_tree
from toolgauge_collector.resolver.expressions import IS_CALL, IS_FROM_SDK, RUN_IDENTITY
from toolgauge_collector.resolver.span_tree import NO_ROW, RowIndices
from toolgauge_collector.schema.columns import CALL_COLUMNS
from toolgauge_collector.schema.observations import MCP_EMITTER_PREFIX

# How far two instrumentors' spans for one call may extend beyond each other.
_TIME_TOLERANCE = pl.duration(milliseconds=5)
# The gateway generates a call id when it is given none, so no other span of the call has that id.
_HAS_GENERATED_ID = IS_FROM_SDK & pl.col("tool_call_id").str.contains(r"^call_[0-9a-f]{12,16}$")
# Codes that a framework reports for any failure of the tool that it wraps.
_GENERIC_ERROR_CODES = ["tool_error", "ModelRetry", "ToolFailed"]

# Taken from the primary span alone.
_PRIMARY_COLUMNS = [
    *RUN_IDENTITY,
    "tool_name",
    "started_at",
    "latency_ms",
    "trace_id",
    "span_id",
    "reason",
    "risk_level",
]
# Taken from the spans that report the call's final status.
_RESULT_COLUMNS = ["result_status", "error_code", "error_message", "cause"]
# Every other column takes the first non-NULL value. For example, an agent's adapter may only observe a call
# that its MCP server governs, so that only the server's span has the idempotency outcome.
_COALESCED_COLUMNS = [
    column.name
    for column in CALL_COLUMNS
    if column.name not in ("call_index", *_PRIMARY_COLUMNS, *_RESULT_COLUMNS)
]


def deduplicate_calls(spans: pl.DataFrame, parents: RowIndices) -> pl.DataFrame:
    """Return one row per tool call in `spans`, which have `row` and `segment` columns."""
    calls = spans.filter(IS_CALL)
    if calls["emitter"].drop_nulls().n_unique() < 2:
        return calls
    is_candidate = calls.select(
        pl.col("emitter").is_not_null() & (pl.col("emitter").n_unique().over("trace_key") > 1)
    ).to_series()
    candidates = calls.filter(is_candidate).with_columns(
        # Providers forbid dots in names, so `order.refund` also appears as `order_refund` or `order__refund`.
        pl.col("tool_name", "function_name").str.replace_all(r"[._\-/:]+", "_").name.suffix("_key"),
    )
    if candidates.is_empty():
        return calls
    comparable = candidates.with_columns(
        tool_call_id=pl.when(_HAS_GENERATED_ID).then(None).otherwise("tool_call_id")
    )
    enclosing_calls = span_tree.find_nearest_ancestor(parents, span_tree.compute_mask(spans, IS_CALL))
    links = _link_nested_spans(comparable, enclosing_calls)
    _link_retry_attempts(comparable, links)
    _link_sibling_spans(comparable, links)
    merged = _merge_spans(_add_call_column(candidates, links))
    return pl.concat([calls.filter(~is_candidate), merged.select(calls.columns)])


def _add_call_column(spans: pl.DataFrame, links: RowIndices) -> pl.DataFrame:
    """Add `call`, the row index of each span's root in `links`."""
    return spans.with_columns(call=span_tree.find_roots(links)[spans["row"].to_numpy()])


def _link_nested_spans(spans: pl.DataFrame, enclosing_calls: RowIndices) -> RowIndices:
    """Return links from each span to its enclosing call span, where both report the same call."""
    rows = spans["row"].to_numpy()
    name, outer_name = pl.col("tool_name_key"), pl.col("tool_name_key_outer")
    has_same_id = pl.col("tool_call_id") == pl.col("tool_call_id_outer")
    has_same_name = (
        (name == outer_name)
        | (pl.col("function_name_key") == outer_name)
        | (pl.col("function_name_key_outer") == name)
        # MCP clients prefix the tool's name with the server's.
        | (pl.col("emitter").str.starts_with(MCP_EMITTER_PREFIX) & outer_name.str.ends_with("_" + name))
    )
    pairs = (
        spans.with_columns(outer_row=enclosing_calls[rows])
        .join(spans, left_on="outer_row", right_on="row", suffix="_outer")
        .filter(has_same_name & has_same_id.fill_null(True))
    )
    links = np.full(len(enclosing_calls), NO_ROW)
    links[pairs["row"].to_numpy()] = pairs["outer_row"].to_numpy()

    # An emitter that occurs twice in a chain marks a recursive call, so the chain is split there.
    emitter_bits = np.zeros(len(links), np.uint64)
    emitter_bits[rows] = np.uint64(1) << (spans["emitter"].rank("dense").to_numpy() % 64).astype(np.uint64)
    chain_bits = emitter_bits.copy()
    is_pending = links != NO_ROW
    while len(pending_rows := np.flatnonzero(is_pending)):
        ready_rows = pending_rows[~is_pending[links[pending_rows]]]
        is_recursive = (chain_bits[links[ready_rows]] & emitter_bits[ready_rows]) != 0
        chain_bits[ready_rows[~is_recursive]] |= chain_bits[links[ready_rows[~is_recursive]]]
        links[ready_rows[is_recursive]] = NO_ROW
        is_pending[ready_rows] = False
    return links


def _link_retry_attempts(spans: pl.DataFrame, links: RowIndices) -> None:
    """Link to the gateway's span the sibling spans that an instrumentor opens for each of its attempts."""
    is_retried = IS_FROM_SDK & (pl.col("retry_count") > 0)
    if not spans.select(is_retried.any()).item():
        return
    spans = _add_call_column(spans, links)
    pairs = (
        spans.filter(~IS_FROM_SDK, ~is_retried.any().over("call"))
        .join(spans.filter(is_retried), on=["trace_key", "tool_call_id"], suffix="_sdk")
        .filter(pl.col("started_at").is_between("started_at_sdk", "ended_at_sdk"))
    )
    links[pairs["call"].to_numpy()] = pairs["call_sdk"].to_numpy()


def _link_sibling_spans(spans: pl.DataFrame, links: RowIndices) -> None:
    """Link the unnested spans of two instrumentors: by call id, else by name and nearest start time."""
    for emitters in combinations(spans["emitter"].unique().sort(), 2):
        for key_column in ("tool_call_id", "tool_name_key", "function_or_tool_key"):
            while (pairs := _find_nearest_pairs(_add_call_column(spans, links), emitters, key_column)).height:
                links[pairs["call_other"].to_numpy()] = pairs["call"].to_numpy()


def _find_nearest_pairs(spans: pl.DataFrame, emitters: tuple[str, str], key_column: str) -> pl.DataFrame:
    """Return one-to-one pairs (`call`, `call_other`) of concurrent calls with an equal `key_column`."""
    group_columns = ["trace_key", "segment", key_column]
    is_left, is_right = (pl.col("emitter") == emitter for emitter in emitters)
    unpaired = (
        spans.select(
            pl.col("call", "emitter", "trace_key", "segment", "span_key", "tool_call_id", "tool_name_key"),
            pl.col("started_at", "ended_at"),
            function_or_tool_key=pl.coalesce("function_name_key", "tool_name_key"),
        )
        .filter(~(is_left.any() & is_right.any()).over("call"))
        .drop_nulls([key_column, "started_at"])
        .sort("started_at", "span_key")
    )
    left, right = unpaired.filter(is_left), unpaired.filter(is_right)
    start, end, other_start, other_end = (
        pl.col(name + suffix) for suffix in ("", "_other") for name in ("started_at", "ended_at")
    )
    encloses = ((start - _TIME_TOLERANCE <= other_start) & (other_end <= end + _TIME_TOLERANCE)) | (
        (other_start - _TIME_TOLERANCE <= start) & (end <= other_end + _TIME_TOLERANCE)
    )
    overlaps = (start <= other_end) & (other_start <= end)
    other_id = pl.col("tool_call_id" if key_column == "tool_call_id" else "tool_call_id_other")
    has_same_id = pl.col("tool_call_id") == other_id
    # Parallel calls start in the same order for both emitters, so equal ranks are candidates too.
    ranked_left, ranked_right = (
        side.with_columns(rank=pl.int_range(pl.len()).over(group_columns)) for side in (left, right)
    )
    candidate_pairs = [
        ranked_left.join(ranked_right, on=[*group_columns, "rank"], suffix="_other"),
        *(
            left.join_asof(
                right,
                on="started_at",
                by=group_columns,
                strategy=strategy,
                suffix="_other",
                coalesce=False,
                check_sortedness=False,
            )
            for strategy in ("backward", "forward")
        ),
    ]
    return (
        pl.concat(
            pairs.filter(overlaps, has_same_id.fill_null(encloses)).select(
                pl.col("call", "call_other", "span_key", "span_key_other"),
                distance=(start - other_start).abs() + (end - other_end).abs(),
            )
            for pairs in candidate_pairs
        )
        .sort("distance", "span_key", "span_key_other")
        .unique("call", keep="first", maintain_order=True)
        .unique("call_other", keep="first")
    )


def _merge_spans(spans: pl.DataFrame) -> pl.DataFrame:
    """Return one row per `call`. Its primary span is the SDK's, else the first to start."""
    spans = spans.sort(~IS_FROM_SDK, "started_at", "emitter", "span_key")
    status = pl.col("result_status")
    # An emitter's spans within one call are attempts, and the last has the final status.
    is_last_attempt = pl.col("started_at").eq_missing(pl.col("started_at").max().over("call", "emitter"))
    has_generic_code = pl.col("error_code").is_null() | pl.col("error_code").is_in(_GENERIC_ERROR_CODES)
    results = (
        spans.filter(is_last_attempt)
        .sort(
            ~IS_FROM_SDK,
            ~status.is_in(["interrupted", "degraded"]),
            status == "success",
            has_generic_code,
            maintain_order=True,
        )
        .group_by("call")
        .agg(
            status.first(),
            pl.col("error_code", "cause", "error_message")
            .filter(status == status.first())
            .first(ignore_nulls=True),
        )
    )
    coalesced = spans.group_by("call").agg(pl.col(_COALESCED_COLUMNS).first(ignore_nulls=True))
    return (
        spans.unique("call", keep="first")
        .drop(*_COALESCED_COLUMNS, *_RESULT_COLUMNS)
        .join(coalesced, on="call")
        .join(results, on="call")
    )
