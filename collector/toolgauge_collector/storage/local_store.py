"""The store of the process that has the database file open."""

import shutil
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa

from toolgauge_collector.errors import ToolgaugeError, UnavailableError
from toolgauge_collector.schema.observations import (
    KIND_IMPORT,
    ORIGIN_FILE,
    ORIGIN_THIRD_PARTY,
    conform_to_schema,
)
from toolgauge_collector.storage import materialization, packs, pruning, query_guard, write_buffer
from toolgauge_collector.storage.counters import IngestCounters
from toolgauge_collector.storage.database import open_database
from toolgauge_collector.storage.permissions import create_spill_directory, use_private_umask
from toolgauge_collector.storage.protocol import QueryParams, ReadTransaction, ResolvedCallback, WritableStore
from toolgauge_collector.storage.sidecar_paths import get_cache_directory
from toolgauge_collector.storage.sql import (
    Cursor,
    begin_transaction,
    insert_rows,
    open_transaction,
    run_query,
)

# A read that allows stale data still resolves a backlog of up to this many observations first.
MAX_INLINE_BACKLOG_ROWS = 20_000


class LocalReadTransaction(ReadTransaction):
    """A read-only DuckDB transaction."""

    def __init__(self, database: Cursor) -> None:
        self._cursor = begin_transaction(database, read_only=True)
        # DuckDB fixes a transaction's view of a file when it first reads from it.
        self._cursor.execute("FROM internal.format").fetchall()

    def run_query(self, query: str, params: QueryParams, timeout_seconds: float) -> pa.Table:
        return query_guard.run_read_only_query(self._cursor, query, params, timeout_seconds)

    def interrupt(self) -> None:
        """Cancel the running query, from another thread."""
        self._cursor.interrupt()

    def close(self) -> None:
        self._cursor.close()


class LocalStore(WritableStore):
    """An open database file. It is thread-safe, and appends wait neither for the resolver nor for each other.

    The constructor's parameters and exceptions are those of `open_database`.

    Attributes:
        counters: The ingest counters, which are saved after each call of `resolve_backlog`.
        backlog_rows: The number of observations that are committed and not yet resolved.
    """

    def __init__(self, path: Path, *, read_only: bool = False, low_memory: bool = False) -> None:
        self.path = path
        self.counters = IngestCounters()
        self.backlog_rows = 0
        self._read_only = read_only
        self._id_lock = threading.Lock()
        self._resolver_lock = threading.RLock()
        self._recovery_lock = threading.Lock()
        self._next_id = 0
        with ExitStack() as resources:
            spill_directory = None
            if read_only:
                # A full or read-only file system must not fail the queries that fit in memory.
                with suppress(OSError):
                    spill_directory = resources.enter_context(create_spill_directory(path))
            else:
                resources.enter_context(use_private_umask())
            self._database = open_database(
                path, read_only=read_only, low_memory=low_memory, spill_directory=spill_directory
            )
            resources.callback(lambda: self._database.close())  # `reopen_if_invalidated` may replace it.
            self._load_next_id_and_backlog()
            self._resources = resources.pop_all()

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    def cache_directory(self) -> Path:
        return get_cache_directory(self.path)

    def close(self) -> None:
        """Close the file and release its lock."""
        self._resources.close()

    def reopen_if_invalidated(self) -> None:
        """Reopen the file if DuckDB has invalidated the database, as it may when the disk is full."""
        with self._recovery_lock:
            try:
                LocalReadTransaction(self._database).close()
            except duckdb.Error:
                with suppress(duckdb.Error, ToolgaugeError):  # The next failed write retries this.
                    self._database.close()
                    self._database = open_database(self.path)
                    with self._id_lock:
                        self._load_next_id_and_backlog()

    def append(self, observations: pl.DataFrame) -> None:
        """Commit a small batch to the write buffer. Raises `UnavailableError` if the write fails."""
        if observations.height:
            with self._translate_io_errors():
                first_id = self._reserve_ids(observations.height)
                write_buffer.append_batch(self._database, packs.assign_ids(observations, first_id))
            self._adjust_backlog(observations.height)

    def resolve_backlog(
        self,
        on_resolved: ResolvedCallback = lambda row_count: None,
        max_passes: int | None = None,
        on_duplicates: materialization.DuplicatesCallback = lambda duplicates: None,
    ) -> None:
        """Resolve the observations that were committed before this call. A read-only store does nothing.

        Args:
            on_resolved: Called after each pass with its number of observations.
            max_passes: Stop after this many passes, even if a backlog remains.
            on_duplicates: Called with the keys of the observations that are deleted as duplicates.

        Raises:
            UnavailableError: A write failed.
        """
        if self._read_only:
            return
        with self._resolver_lock, self._translate_io_errors():
            for row_count in islice(materialization.run_passes(self._database, on_duplicates), max_passes):
                self._adjust_backlog(-row_count)
                on_resolved(row_count)
            self.save_counters()

    def save_counters(self) -> None:
        """Write the unsaved counts. Raises `UnavailableError` if the write fails."""
        with self._resolver_lock, self._translate_io_errors():
            self.counters.save(self._database)

    def begin_read(self, *, allow_stale: bool = False) -> LocalReadTransaction:
        """Resolve the backlog, and begin a read-only transaction.

        With `allow_stale`, a large backlog is left to the background resolver, whose full passes cost less.
        """
        if not allow_stale or self.backlog_rows <= MAX_INLINE_BACKLOG_ROWS:
            self.resolve_backlog()
        with self._translate_io_errors():
            return LocalReadTransaction(self._database)

    def list_imports(self) -> list[tuple[int, int, int]]:
        with self._translate_io_errors(), begin_transaction(self._database, read_only=True) as cursor:
            query = f"SELECT trace_key, span_key, parent_key FROM internal.notes WHERE kind = '{KIND_IMPORT}'"
            return cursor.execute(query).fetchall()

    def import_staged_file(
        self, path: Path, on_resolved: ResolvedCallback = lambda row_count: None
    ) -> dict[str, int]:
        replaced_keys = [pl.DataFrame(schema={"trace_key": pl.UInt64, "span_key": pl.UInt64})]

        def record_replaced_keys(duplicates: pl.DataFrame) -> None:
            started_range_count = id_ranges["first_id"].search_sorted(duplicates["id"], "right")
            ended_range_count = id_ranges["last_id"].search_sorted(duplicates["id"], "left")
            is_imported = started_range_count > ended_range_count
            replaced_keys.append(duplicates.filter(~is_imported).drop("id"))

        with pa.ipc.open_stream(pa.OSFile(str(path))) as reader, ExitStack() as locks:
            batches = (conform_to_schema(pl.DataFrame(batch)) for batch in reader if len(batch))
            # This thread must be the one that resolves the import, to see which stored rows it replaces.
            id_ranges = self._append_atomically(batches, lambda: locks.enter_context(self._resolver_lock))
            self.resolve_backlog(on_resolved, on_duplicates=record_replaced_keys)
        return self._count_new_rows(id_ranges, pl.concat(replaced_keys))

    def prune_runs(self, before: datetime) -> dict[str, int]:
        with self._resolver_lock, self._translate_io_errors():
            self.resolve_backlog()
            deleted_counts = pruning.delete_old_runs(self._database, before)
            # The cache contains run ids and business keys. Once renamed, no running report can add to it.
            with suppress(OSError):
                shutil.rmtree(self.cache_directory.rename(f"{self.cache_directory}-{uuid.uuid4().hex}"))
            # If another transaction blocks this checkpoint, the next automatic one frees the space.
            with suppress(duckdb.TransactionException), self._database.cursor() as cursor:
                cursor.execute("CHECKPOINT toolgauge")
            return deleted_counts

    def declare_side_effects(self, side_effects: Mapping[str, str]) -> None:
        declared = pl.DataFrame(list(side_effects.items()), schema=["tool_name", "side_effect"], orient="row")
        with self._resolver_lock:
            with self._translate_io_errors(), open_transaction(self._database) as cursor:
                run_query(
                    cursor, "INSERT OR REPLACE INTO internal.declared_tools FROM declared", declared=declared
                )
                id_ranges = run_query(
                    cursor,
                    f"""SELECT min(run_key) AS first_id, max(run_key) AS last_id
                    FROM (FROM internal.calls UNION ALL FROM internal.pauses)
                    SEMI JOIN declared USING (tool_name) GROUP BY run_key // {materialization.PASS_ROWS}""",
                )
                insert_rows(cursor, "unresolved", id_ranges)
            self._adjust_backlog(_count_ids(id_ranges))
            self.resolve_backlog()

    def _load_next_id_and_backlog(self) -> None:
        with begin_transaction(self._database, read_only=True) as cursor:
            max_id, self.backlog_rows = cursor.execute(
                """SELECT greatest(max(id), 0), coalesce(sum(backlog_rows), 0) FROM (
                    SELECT max(last_id) AS id, 0 AS backlog_rows FROM internal.packs
                    UNION ALL SELECT pack + observations - 1, observations FROM internal.inbox
                    UNION ALL SELECT last_id, last_id - first_id + 1 FROM internal.unresolved)"""
            ).fetchall()[0]
        self._next_id = max(self._next_id, max_id + 1)

    @contextmanager
    def _translate_io_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.OperationalError, duckdb.FatalException, duckdb.ConnectionException) as error:
            raise UnavailableError(f"Can't write to {self.path}. {error}") from error

    def _reserve_ids(self, id_count: int) -> int:
        """Return the first of `id_count` consecutive unused observation ids."""
        with self._id_lock:
            self._next_id += id_count
            return self._next_id - id_count

    def _adjust_backlog(self, row_delta: int) -> None:
        with self._id_lock:
            self.backlog_rows += row_delta

    def _append_atomically(
        self, batches: Iterable[pl.DataFrame], before_commit: Callable[[], object]
    ) -> pl.DataFrame:
        """Store `batches` as packs in one transaction, and return each one's `first_id` and `last_id`."""
        bounds = []
        with self._translate_io_errors(), open_transaction(self._database) as cursor:
            for batch in batches:
                first_id = self._reserve_ids(batch.height)
                packs.store_observations(cursor, packs.assign_ids(batch, first_id))
                bounds.append((first_id, first_id + batch.height - 1))
            id_ranges = pl.DataFrame(bounds, schema={"first_id": pl.Int64, "last_id": pl.Int64}, orient="row")
            insert_rows(cursor, "unresolved", id_ranges)
            before_commit()
        self._adjust_backlog(_count_ids(id_ranges))
        return id_ranges

    def _count_new_rows(self, id_ranges: pl.DataFrame, replaced_keys: pl.DataFrame) -> dict[str, int]:
        """Count the observations in `id_ranges` that were not deleted as duplicates and replaced no other.

        Rows of flat files are counted by kind, and all spans under `ORIGIN_THIRD_PARTY`.
        """
        category = pl.when(pl.col("origin") == ORIGIN_FILE).then("kind").otherwise(pl.lit(ORIGIN_THIRD_PARTY))
        counts = Counter[str]()
        with self._translate_io_errors(), begin_transaction(self._database, read_only=True) as cursor:
            for first_id, last_id in id_ranges.iter_rows():
                stored_rows = packs.read_id_range(partial(run_query, cursor), first_id, last_id)
                new_rows = stored_rows.join(replaced_keys, on=replaced_keys.columns, how="anti")
                counts.update(dict(new_rows.group_by(category).len().iter_rows()))
        return dict(counts)


def _count_ids(id_ranges: pl.DataFrame) -> int:
    return int((id_ranges["last_id"] - id_ranges["first_id"] + 1).sum())
