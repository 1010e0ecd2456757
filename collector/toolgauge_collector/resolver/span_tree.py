"""Vectorized traversal of the span tree, represented as an array of each row's parent row index."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

RowIndices = NDArray[np.int64]
Mask = NDArray[np.bool_]
NO_ROW = -1


def compute_mask(frame: pl.DataFrame, condition: pl.Expr) -> Mask:
    """Return a writable array of whether `condition` is true for each row of `frame`. NULL is false."""
    return frame.select(condition.fill_null(False)).to_series().to_numpy(writable=True)


def find_parents(spans: pl.DataFrame) -> RowIndices:
    """Return the `row` of each span's parent, or NO_ROW if the parent is missing or leads to a cycle."""
    candidates = spans.select("trace_key", parent_key="span_key", parent="row")
    joined = spans.select("trace_key", "parent_key").join(
        candidates, on=["trace_key", "parent_key"], how="left", maintain_order="left"
    )
    parents: RowIndices = joined["parent"].fill_null(NO_ROW).to_numpy(writable=True)
    parents[parents[find_roots(parents)] != NO_ROW] = NO_ROW
    return parents


def find_roots(parents: RowIndices) -> RowIndices:
    """Return the root of each row's tree, by pointer jumping."""
    roots = np.where(parents == NO_ROW, np.arange(len(parents)), parents)
    for _ in range(len(parents).bit_length()):
        ancestors = roots[roots]
        if np.array_equal(ancestors, roots):
            break
        roots = ancestors
    return roots


def find_nearest_self_or_ancestor(parents: RowIndices, is_match: Mask) -> RowIndices:
    """Return each row itself if `is_match` is true for it, else its nearest matching ancestor or NO_ROW."""
    roots = find_roots(np.where(is_match, NO_ROW, parents))
    return np.where(is_match[roots], roots, NO_ROW)


def find_nearest_ancestor(parents: RowIndices, is_match: Mask) -> RowIndices:
    """Return each row's nearest proper ancestor for which `is_match` is true, or NO_ROW."""
    return follow_links(parents, find_nearest_self_or_ancestor(parents, is_match))


def follow_links(rows: RowIndices, links: RowIndices) -> RowIndices:
    """Return `links[rows]`, with NO_ROW where `rows` is NO_ROW."""
    return np.where(rows == NO_ROW, NO_ROW, links[rows])
