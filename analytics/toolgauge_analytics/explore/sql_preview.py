"""Runs a user's SQL statement with a row limit."""

import re
from typing import NamedTuple

import polars as pl

from toolgauge_analytics.api import Data
from toolgauge_collector import QueryError

_TRAILING_SEMICOLON = re.compile(r";\s*(--.*\s*)?\Z")
# The errors that occur before execution: DuckDB's, and the collector's "Only one statement that reads...".
_COMPILE_ERROR_PREFIXES = ("Parser", "Binder", "Catalog", "Only")


class QueryPreview(NamedTuple):
    """The first rows of a query's result.

    Attributes:
        rows: The rows.
        is_truncated: Whether the result has more rows.
    """

    rows: pl.DataFrame
    is_truncated: bool


def preview_query(data: Data, query: str, max_rows: int) -> QueryPreview:
    """Run `query` under a LIMIT, so that even `FROM tool_calls` is fast on a large database.

    Args:
        data: The data to query.
        query: One read-only SQL statement.
        max_rows: The maximum number of rows to return.

    Returns:
        The first `max_rows` rows, and whether there are more.

    Raises:
        QueryError: The statement is invalid, is not read-only, or fails.
    """
    try:
        rows = data.sql(f"FROM (\n{_TRAILING_SEMICOLON.sub('', query)}\n) LIMIT {max_rows + 1}")
    except QueryError as error:
        if not str(error).startswith(_COMPILE_ERROR_PREFIXES):
            raise
        # Some statements cannot be subqueries, and an error's position must refer to the original text.
        rows = data.sql(query)
    return QueryPreview(rows.head(max_rows), rows.height > max_rows)
