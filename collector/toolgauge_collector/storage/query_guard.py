"""Running untrusted SQL: a single statement that can only read the tables, with time and size limits."""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import duckdb
import pyarrow as pa

from toolgauge_collector.errors import QueryError
from toolgauge_collector.limits import MAX_RESULT_BYTES
from toolgauge_collector.storage.protocol import QueryParams
from toolgauge_collector.storage.sql import Cursor

_ALLOWED_TABLE_FUNCTIONS = {
    "duckdb_columns",
    "duckdb_functions",
    "duckdb_keywords",
    "duckdb_schemas",
    "duckdb_tables",
    "duckdb_types",
    "duckdb_views",
    "generate_series",
    "histogram",
    "histogram_values",
    "json_each",
    "json_tree",
    "pg_timezone_names",
    "pragma_database_size",
    "pragma_table_info",
    "pragma_version",
    "range",
    "repeat",
    "unnest",
}
_FORBIDDEN_SCALAR_FUNCTIONS = {"sleep_ms"}  # It ignores the timeout.
_READ_ONLY_MESSAGE = "Only one statement that reads is allowed, such as SELECT, PIVOT, DESCRIBE or SUMMARIZE."
_EXPLAIN_PREFIX = re.compile(r"\s*explain(\s+analy[sz]e)?\s", re.IGNORECASE)


def run_read_only_query(cursor: Cursor, query: str, params: QueryParams, timeout_seconds: float) -> pa.Table:
    """Validate and run `query` on `cursor`, which must be in a read-only transaction.

    Raises:
        QueryError: The query is not allowed, fails, times out, or has a result over `MAX_RESULT_BYTES`.
    """
    try:
        _validate_query(query)
        cursor.execute(f"SET max_execution_time = {max(1, int(timeout_seconds * 1000))}")
        relation = _adapt_for_polars(cursor.sql(query, params=dict(params) if params else None))
        with relation.to_arrow_reader() as reader:
            return pa.Table.from_batches(_limit_result_size(reader), reader.schema)
    except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
        if "maximum execution time" in str(error):
            raise QueryError(f"The query exceeded its timeout of {timeout_seconds:g} seconds.") from error
        raise QueryError(str(error)) from error


def _limit_result_size(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    total_bytes = 0
    for batch in reader:
        total_bytes += batch.nbytes
        if total_bytes > MAX_RESULT_BYTES:
            raise QueryError("The result is over 1 GiB. Add a LIMIT, or use `toolgauge export`.")
        yield batch


def _adapt_for_polars(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Make the column names unique, and cast the types that polars lacks."""
    cast_types = [_get_cast_type(str(column_type)) for column_type in relation.types]
    names = list(relation.columns)
    for index, name in enumerate(names):
        while names[index] in names[:index]:
            names[index] = f"{name}_{index}" if names[index] == name else f"{names[index]}_"
    if not any(cast_types) and names == relation.columns:
        return relation
    escaped_names = (name.replace('"', '""') for name in names)
    return relation.project(
        ", ".join(
            f'#{position}{f"::{cast_type}" if cast_type else ""} AS "{name}"'
            for position, (name, cast_type) in enumerate(zip(escaped_names, cast_types, strict=True), 1)
        )
    )


def _get_cast_type(type_name: str) -> str | None:
    if type_name == "HUGEINT":  # A sum of integers, which would otherwise arrive as a decimal.
        return "BIGINT"
    return "VARCHAR" if re.search(r"\b(INTERVAL|UNION|VARIANT|BIT|BIGNUM|UHUGEINT)\b", type_name) else None


@cache
def _get_parser_engine() -> Cursor:
    return duckdb.connect(config={"enable_external_access": False, "threads": 1})


@cache
def _list_forbidden_functions() -> frozenset[str]:
    with _get_parser_engine().cursor() as parser:
        rows = parser.execute(
            "SELECT function_name FROM duckdb_functions() WHERE function_type LIKE 'table%'"
        ).fetchall()
    return frozenset(({name for (name,) in rows} - _ALLOWED_TABLE_FUNCTIONS) | _FORBIDDEN_SCALAR_FUNCTIONS)


@lru_cache(maxsize=512)
def _validate_query(query: str) -> None:
    """Reject what the engine's settings still allow: CHECKPOINT, and COPY or read_blob on its own files."""
    if explain_prefix := _EXPLAIN_PREFIX.match(query):
        return _validate_query(query[explain_prefix.end() :])
    with _get_parser_engine().cursor() as parser:
        statement_types = [statement.type for statement in parser.extract_statements(query)]
        if statement_types == [duckdb.StatementType.MULTI]:
            return _validate_query_text(query)
        if statement_types != [duckdb.StatementType.SELECT]:
            raise QueryError(_READ_ONLY_MESSAGE)
        (syntax_tree_json,) = parser.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0]
    try:
        if json.loads(syntax_tree_json, object_hook=_validate_syntax_node)["error"]:
            raise QueryError(_READ_ONLY_MESSAGE)
    except RecursionError:
        raise QueryError("The query is nested too deeply.") from None
    return None


def _validate_syntax_node(node: dict[str, Any]) -> dict[str, Any]:
    node_type, function_name = node.get("type"), str(node.get("function_name")).lower()
    if isinstance(node_type, str) and node_type.endswith("_QUERY_NODE"):
        raise QueryError(_READ_ONLY_MESSAGE)
    if node_type == "TABLE_FUNCTION":
        function_name = str(node["function"].get("function_name")).lower()
        if function_name not in _ALLOWED_TABLE_FUNCTIONS:
            raise _create_forbidden_function_error(function_name)
    if function_name in _FORBIDDEN_SCALAR_FUNCTIONS:
        raise _create_forbidden_function_error(function_name)
    return node


def _validate_query_text(query: str) -> None:
    """Check by regular expression a PIVOT without an IN list, for which DuckDB gives no syntax tree."""
    function_names = "|".join(_list_forbidden_functions())
    if function_call := re.search(rf"(?ai)\b({function_names})\b[^\w,)]*(\(|/\*|--)", query):
        raise _create_forbidden_function_error(function_call[1])
    if re.search(r"""(?ai)\b(copy|create|alter|insert|update|delete|merge)\b(?!['_%])|u&["']""", query):
        raise QueryError(_READ_ONLY_MESSAGE)


def _create_forbidden_function_error(function_name: str) -> QueryError:
    return QueryError(f"{function_name}() is not allowed: a query can read the tables and nothing else.")
