"""Every SQL query on the collector's private `internal` schema. No other analytics module names its tables.

The schema has `calls` and `runs`, which add `slice` and `run_key` to the public columns, and `slices`, which
has a `version` that changes whenever a slice's rows do. A slice holds whole runs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar

import polars as pl

from toolgauge_collector.schema.columns import CALL_COLUMNS, RUN_COLUMNS
from toolgauge_collector.schema.predicates import IS_WRITE_SQL
from toolgauge_collector.schema.sanitization import list_stored_key_forms

T = TypeVar("T")
R = TypeVar("R")
TableName = Literal["calls", "runs"]

TABLE_COLUMNS: dict[TableName, set[str]] = {
    "calls": {"run_key", "is_evaluation", *(column.name for column in CALL_COLUMNS)},
    "runs": {"run_key", *(column.name for column in RUN_COLUMNS)},
}
_MAX_LABEL_SETS = 5000
_IN_SLICE_GROUP_SQL = "slice BETWEEN $first_slice AND $last_slice"


class ReadableSnapshot(Protocol):
    """The members of the collector's `Snapshot` that analytics uses."""

    @property
    def name(self) -> str: ...

    @property
    def cache_directory(self) -> Path | None: ...

    def sql(self, query: str, params: dict[str, Any] | None = None) -> pl.DataFrame: ...

    def map(self, task: Callable[[Any, T], R], items: Sequence[T]) -> Iterator[R]: ...


@dataclass(frozen=True, order=True)
class SliceGroup:
    """Consecutive slices. One query with a small result is faster on a group than one on each slice."""

    SLICE_COUNT: ClassVar = 4
    index: int

    @property
    def query_params(self) -> dict[str, int]:
        first_slice = self.index * self.SLICE_COUNT
        return {"first_slice": first_slice, "last_slice": first_slice + self.SLICE_COUNT - 1}


# A query on this group returns no rows, but has the schema of its result.
EMPTY_SLICE_GROUP = SliceGroup(-1)


class WriteKeyQuery(NamedTuple):
    """SQL expressions that select the writes that share a key. A hash collision may select extra writes.

    Attributes:
        key_sql: The comma-separated expressions that, with `tool_name`, form the key.
        filter_sql: The condition for a write to be considered.
        always_select_sql: The condition for a write to be selected even if no other write has its key.
    """

    key_sql: str
    filter_sql: str
    always_select_sql: str = "false"


def run_query(snapshot: ReadableSnapshot, query: str, **params: Any) -> pl.DataFrame:
    """Return the result of `query`, with its timestamps in UTC."""
    frame = snapshot.sql(query, params)
    if timestamp_columns := [name for name, dtype in frame.schema.items() if dtype == pl.Datetime]:
        return frame.with_columns(pl.col(timestamp_columns).dt.convert_time_zone("UTC"))
    return frame


def read_slice_versions(snapshot: ReadableSnapshot) -> dict[int, str]:
    """Return the version of each slice, by slice number in ascending order."""
    return dict(snapshot.sql("SELECT slice, version FROM internal.slices ORDER BY slice").iter_rows())


def read_catalog(snapshot: ReadableSnapshot, group: SliceGroup) -> pl.DataFrame:
    """Return the time range and row counts of each slice, service, environment and release in `group`."""
    common_columns = """slice, service, environment, release,
        min(started_at) AS first_seen, max(started_at) AS last_seen,
        count(*) - count(started_at) AS untimed_rows"""
    query = f"""
        SELECT slice, service, environment, release,
               min(first_seen) AS first_seen, max(last_seen) AS last_seen, sum(untimed_rows) AS untimed_rows,
               coalesce(sum(COLUMNS('calls|runs')), 0)
        FROM (
            SELECT {common_columns}, count(*) AS calls,
                count(*) FILTER (idempotency_key IS NOT NULL OR idempotency_outcome IS NOT NULL)
                    AS keyed_calls,
                count(*) FILTER (idempotency_key IS NOT NULL AND idempotency_outcome IS NULL)
                    AS keyed_calls_without_outcome
            FROM internal.calls WHERE {_IN_SLICE_GROUP_SQL} GROUP BY ALL
            UNION ALL BY NAME
            SELECT {common_columns}, count(*) AS runs,
                count(outcome) AS runs_with_outcome, count(*) FILTER (outcome = 'failure') AS failed_runs
            FROM internal.runs WHERE {_IN_SLICE_GROUP_SQL} GROUP BY ALL
        ) GROUP BY slice, service, environment, release"""
    return run_query(snapshot, query, **group.query_params)


def read_slice(
    snapshot: ReadableSnapshot,
    table: TableName,
    slice_number: int,
    columns: Iterable[str],
    releases: Sequence[str] = (),
    tool_name: str | None = None,
) -> pl.DataFrame:
    """Return `columns` of one slice of `table`, limited to `releases` and `tool_name` if they are given."""
    query = f"SELECT {', '.join(columns)} FROM internal.{table} WHERE slice = $slice"
    params = {f"release_{index}": release for index, release in enumerate(releases)}
    if params:
        query += f" AND release IN ({', '.join(f'${name}' for name in params)})"
    if tool_name:
        query += " AND tool_name = $tool_name"
        params["tool_name"] = tool_name
    return run_query(snapshot, query, slice=slice_number, **params)


def read_write_key_hashes(
    snapshot: ReadableSnapshot, group: SliceGroup, key_query: WriteKeyQuery
) -> pl.DataFrame:
    """Return the `key_hash` and `is_always_selected` of each write in `group`."""
    columns = f"key_hash, {key_query.always_select_sql} AS is_always_selected"
    return run_query(snapshot, _build_writes_query(columns, key_query), **group.query_params)


def read_writes_by_key_hash(
    snapshot: ReadableSnapshot,
    group: SliceGroup,
    key_query: WriteKeyQuery,
    key_hashes: list[int],
    columns: Iterable[str],
) -> pl.DataFrame:
    """Return `key_hash` and `columns` of the writes in `group` that have one of `key_hashes`."""
    query = _build_writes_query(", ".join(["key_hash", *columns]), key_query)
    query += " WHERE key_hash IN (SELECT unnest($key_hashes::UBIGINT[]))"
    # The list is passed as text because DuckDB is slow to bind a long Python list.
    return run_query(snapshot, query, key_hashes=str(key_hashes), **group.query_params)


def _build_writes_query(columns_sql: str, key_query: WriteKeyQuery) -> str:
    return f"""SELECT {columns_sql} FROM (
        SELECT *, hash(tool_name, {key_query.key_sql}) AS key_hash FROM internal.calls
        WHERE {_IN_SLICE_GROUP_SQL} AND {IS_WRITE_SQL} AND {key_query.filter_sql})"""


def read_runs_by_key(snapshot: ReadableSnapshot, run_keys: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return every column of the calls, in call order, and of the runs that have one of `run_keys`."""
    keys = run_keys.unique().to_list() or [-1]
    # Run keys increase with arrival time, so the range lets DuckDB skip most row groups.
    condition = f"run_key BETWEEN {min(keys)} AND {max(keys)} AND run_key IN ({', '.join(map(str, keys))})"
    calls, runs = (run_query(snapshot, f"FROM internal.{table} WHERE {condition}") for table in TABLE_COLUMNS)
    return calls.sort("run_key", "call_index"), runs


def find_runs_by_id(snapshot: ReadableSnapshot, run_id: str | None, release: str | None) -> pl.DataFrame:
    """Return `run_key`, `service` and `environment` of the runs with `run_id`, newest first.

    If `release` is None, runs of every release match.
    """
    query = """
        SELECT run_key, service, environment FROM internal.runs
        WHERE run_id = $run_id AND release = coalesce($release, release) ORDER BY run_key DESC"""
    return run_query(snapshot, query, run_id=run_id, release=release)


def search_run_keys(snapshot: ReadableSnapshot, text: str | None, limit: int) -> pl.Series:
    """Return the keys of up to `limit` runs that match `text`: exact matches first, then the newest.

    `text` is a substring of a run id or task id, or a whole trace id or business key.
    """
    query = """
        SELECT run_key FROM (
            SELECT run_key, run_id = $text AS is_exact FROM internal.runs
            WHERE contains(run_id, $text) OR contains(task_id, $text)
            UNION ALL
            SELECT run_key, true FROM internal.calls
            WHERE trace_id = lower($text) OR business_key IN $business_keys
        ) GROUP BY run_key ORDER BY max(is_exact) DESC, run_key DESC LIMIT $max_rows"""
    business_keys = list_stored_key_forms(text or "")
    return run_query(snapshot, query, text=text, business_keys=business_keys, max_rows=limit)["run_key"]


def count_label_sets(
    snapshot: ReadableSnapshot, slices: Iterable[int], services: list[str], environments: list[str]
) -> pl.DataFrame:
    """Return the most frequent values of `labels` (JSON text) in `slices`, each with its `call_count`.

    `slices` must not be empty. In `services` and `environments`, "" matches NULL.
    """
    query = f"""
        SELECT labels, count(*) AS call_count FROM internal.calls
        WHERE slice IN ({", ".join(map(str, slices))}) AND labels IS NOT NULL
          AND list_contains($services, coalesce(service, ''))
          AND list_contains($environments, coalesce(environment, ''))
        GROUP BY labels ORDER BY call_count DESC, labels LIMIT {_MAX_LABEL_SETS}"""
    return run_query(snapshot, query, services=services, environments=environments)
