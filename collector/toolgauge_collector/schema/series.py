"""Applying a Python function to a polars series, with one call per distinct value."""

from collections.abc import Callable
from typing import Any

import polars as pl


def map_distinct(values: pl.Series, function: Callable[[Any], str | None]) -> pl.Series:
    """Return the text that `function` gives for each of `values`. NULL stays NULL."""
    if values.null_count() == len(values):
        return pl.Series(values.name, dtype=pl.String).clear(len(values))
    encoded = values.to_arrow().dictionary_encode()
    results = pl.Series(values.name, [function(value) for value in encoded.dictionary.to_pylist()], pl.String)
    return results[pl.Series(encoded.indices.cast("uint32"))]


def map_selected(
    values: pl.Series, is_selected: pl.Series, function: Callable[[str], str | None]
) -> pl.Series:
    """Return `values` with `function` applied where `is_selected` is true, and unchanged elsewhere."""
    if not is_selected.any():
        return values
    selected = nullify_unless(values, is_selected)
    return map_distinct(selected, function).zip_with(is_selected.fill_null(False), values).alias(values.name)


def nullify_unless(values: pl.Series, condition: pl.Series) -> pl.Series:
    """Return `values` where `condition` is true, and NULL elsewhere."""
    return pl.select(pl.when(condition).then(values)).to_series()
