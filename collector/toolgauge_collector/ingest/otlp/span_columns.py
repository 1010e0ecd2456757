"""Expressions over a frame of spans (see `span_frame`), for dialects and span conversion.

An attribute is a text column named `span:KEY`, `resource:KEY` or `event:NAME:KEY`. Only the attributes that
an expression selects are decoded.
"""

from collections.abc import Iterable

import polars as pl

SPAN_NAME = pl.col("name")
IS_ROOT_SPAN = pl.col("parent_span_id").bin.size() == 0
HAS_OK_STATUS = pl.col("status_code") == 1
HAS_ERROR_STATUS = pl.col("status_code") == 2


def select_attribute(key: str) -> pl.Expr:
    """Return the span's attribute `key` as text."""
    return pl.col(f"span:{key}")


def select_resource_attribute(key: str) -> pl.Expr:
    """Return the attribute `key` of the span's resource as text."""
    return pl.col(f"resource:{key}")


def select_event_attribute(event_name: str, key: str) -> pl.Expr:
    """Return the attribute `key` as text, from the span's last event named `event_name` that has it."""
    return pl.col(f"event:{event_name}:{key}")


def select_if(condition: pl.Expr, value: pl.Expr | str | bool) -> pl.Expr:
    """Return `value` where `condition` is true, and NULL elsewhere. A string is a literal, not a column."""
    return pl.when(condition).then(value if isinstance(value, pl.Expr) else pl.lit(value))


def extract_json(text: pl.Expr, path: str) -> pl.Expr:
    """Return the value at the dotted `path` in the JSON `text`, or NULL if there is none."""
    return text.str.json_path_match(f"$.{path}")


def find_attribute_columns(expressions: Iterable[pl.Expr]) -> frozenset[str]:
    """Return the names of the attribute columns that `expressions` read."""
    return frozenset(
        name for expression in expressions for name in expression.meta.root_names() if ":" in name
    )
