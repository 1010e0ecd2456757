"""Helpers for DuckDB: transactions, exchanging polars frames, and quoting paths."""

import glob
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl

Cursor = duckdb.DuckDBPyConnection


def begin_transaction(database: Cursor, *, read_only: bool = False) -> Cursor:
    """Return a new cursor with an open transaction. Closing the cursor rolls the transaction back."""
    cursor = database.cursor()
    cursor.execute("USE toolgauge; BEGIN TRANSACTION" + (" READ ONLY" if read_only else ""))
    return cursor


@contextmanager
def open_transaction(database: Cursor) -> Iterator[Cursor]:
    """Provide a cursor whose transaction commits if the block succeeds, and rolls back otherwise."""
    with begin_transaction(database) as cursor:
        yield cursor
        cursor.execute("COMMIT")


def run_query(cursor: Cursor, query: str, **frames: pl.DataFrame) -> pl.DataFrame:
    """Run `query`, in which each of `frames` is a table named after its keyword."""
    for name, frame in frames.items():
        cursor.register(name, frame)
    rows: pl.DataFrame = cursor.sql(query).pl()
    return rows


def insert_rows(cursor: Cursor, table: str, rows: pl.DataFrame, select_list: str = "*") -> None:
    """Insert `select_list` of `rows` into `table` of the schema `internal`, matching columns by name."""
    if rows.height:
        cursor.register("incoming", rows)
        cursor.execute(f"INSERT INTO internal.{table} BY NAME SELECT {select_list} FROM incoming")
        cursor.unregister("incoming")


def drop_null_columns(frame: pl.DataFrame, *required_columns: str) -> pl.DataFrame:
    """Drop the columns that hold only NULLs, other than `required_columns`, to save writing them."""
    null_counts = zip(frame.columns, frame.null_count().row(0), strict=True)
    return frame[[name for name, count in null_counts if count < frame.height or name in required_columns]]


def quote_path(path: Path) -> str:
    """Return `path` as a SQL string literal."""
    return "'" + str(path).replace("'", "''") + "'"


def format_path_list(paths: Iterable[Path]) -> str:
    """Return `paths` as a SQL list literal, glob-escaped because DuckDB treats every input path as a glob."""
    return f"[{', '.join(quote_path(Path(glob.escape(str(path)))) for path in paths)}]"
