"""Evaluation of the dialects on a frame of spans, with a cached plan for each set of attributes."""

import re
from dataclasses import fields
from functools import lru_cache

import polars as pl

from toolgauge_collector.ingest.otlp.dialects import DIALECTS
from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.span_columns import find_attribute_columns, select_if

_FIELD_NAMES = [field.name for field in fields(Dialect) if field.name != "scope_pattern"]
_BOOLEAN_FIELD_NAMES = ("has_failed", "is_paused", "resumes", "is_inconclusive")

DIALECT_EXPRESSIONS: list[pl.Expr] = [
    expression
    for dialect in DIALECTS
    for name in _FIELD_NAMES
    if (expression := getattr(dialect, name)) is not None
]


def apply_dialects(spans: pl.DataFrame) -> pl.DataFrame:
    """Return `spans` with a column for each expression field of `Dialect`."""
    null_columns, field_columns = _build_plan(
        frozenset(spans.columns), frozenset(spans["scope"].unique().to_list())
    )
    return collect_unoptimized(spans.lazy().with_columns(null_columns).with_columns(field_columns))


def collect_unoptimized(query: pl.LazyFrame) -> pl.DataFrame:
    """Run `query` without the optimizer, which costs more time than it saves on these wide plans."""
    return query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


@lru_cache(maxsize=128)
def _build_plan(column_names: frozenset[str], scopes: frozenset[str]) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Return NULL columns for missing attributes, and the expression of each field.

    Expressions that cannot apply to `column_names` and `scopes` are omitted, so unused dialects cost nothing.
    """
    expressions_by_field: dict[str, list[pl.Expr]] = {name: [] for name in _FIELD_NAMES}
    missing_attributes: set[str] = set()
    for dialect in DIALECTS:
        pattern = dialect.scope_pattern
        matching_scopes = [scope for scope in scopes if pattern is None or re.search(pattern, scope)]
        if not matching_scopes:
            continue
        for name in _FIELD_NAMES:
            if (expression := getattr(dialect, name)) is None:
                continue
            attributes = find_attribute_columns([expression])
            if attributes & column_names or pattern:
                missing_attributes |= attributes - column_names
                if len(matching_scopes) < len(scopes):
                    expression = select_if(pl.col("scope").is_in(matching_scopes), expression)
                expressions_by_field[name].append(expression)
    return (
        [pl.lit(None, pl.String).alias(name) for name in missing_attributes],
        [
            _combine_expressions(name, expressions).alias(name)
            for name, expressions in expressions_by_field.items()
        ],
    )


def _combine_expressions(field_name: str, expressions: list[pl.Expr]) -> pl.Expr:
    if field_name in _BOOLEAN_FIELD_NAMES:
        return pl.max_horizontal(expressions) if expressions else pl.lit(None, pl.Boolean)
    return pl.coalesce(expressions) if expressions else pl.lit(None, pl.String)
