"""The read-only store that presents a shared directory's slices as the tables of a database."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import polars as pl

from toolgauge_collector.cluster import manifest
from toolgauge_collector.cluster.dask_executor import DaskExecutor
from toolgauge_collector.cluster.refresh import refresh_slices
from toolgauge_collector.errors import UnavailableError
from toolgauge_collector.storage.database import open_in_memory
from toolgauge_collector.storage.ddl import RESOLVED_TABLES
from toolgauge_collector.storage.local_store import LocalReadTransaction
from toolgauge_collector.storage.protocol import ReadableStore, ReadTransaction
from toolgauge_collector.storage.sql import Cursor, format_path_list, insert_rows

# `slice` is computed from the file name, so that a query of one slice opens no other slice's file.
_REPLACE_TABLE_WITH_VIEW_SQL = r"""
    DROP TABLE internal.{table};
    CREATE VIEW internal.{table} AS
    SELECT split_part(parse_filename(filename), '-', 1)::INTEGER AS slice, * EXCLUDE (filename)
    FROM read_parquet({files}, filename = true, hive_partitioning = false)"""


@dataclass(frozen=True)
class SharedStore(ReadableStore):
    """One state of a shared directory. It holds no open resource, so it can be pickled for a worker."""

    directory: Path
    slices: list[manifest.ResolvedSlice]

    @property
    def name(self) -> str:
        return str(self.directory)

    @property
    def cache_directory(self) -> Path:
        return self.directory / manifest.RESOLVED_DIRECTORY / manifest.CACHE_DIRECTORY

    def begin_read(self) -> ReadTransaction:
        resolved_directory = self.directory / manifest.RESOLVED_DIRECTORY
        database = open_in_memory(resolved_directory)
        slice_rows = [
            (resolved_slice.number, resolved_slice.version, resolved_slice.calls, resolved_slice.runs)
            for resolved_slice in self.slices
            if resolved_slice.calls or resolved_slice.runs
        ]
        slice_columns = ["slice", "version", "calls", "runs"]
        insert_rows(database, "slices", pl.DataFrame(slice_rows, slice_columns, orient="row"))
        for table in RESOLVED_TABLES if self.slices else ():
            files = format_path_list(
                resolved_directory / resolved_slice.get_file_name(table) for resolved_slice in self.slices
            )
            database.execute(_REPLACE_TABLE_WITH_VIEW_SQL.format(table=table, files=files))
        return _InMemoryReadTransaction(database)


class _InMemoryReadTransaction(LocalReadTransaction):
    """A transaction that owns its in-memory database, and closes it too."""

    def __init__(self, database: Cursor) -> None:
        super().__init__(database)
        self._database = database

    def close(self) -> None:
        super().close()
        self._database.close()


@contextmanager
def open_shared_store(
    directory: Path, scheduler: str | None
) -> Iterator[tuple[SharedStore, DaskExecutor | None]]:
    """Resolve everything that has been exported to `directory` so far.

    Args:
        directory: The shared directory.
        scheduler: The address of a Dask scheduler to do the work on, or None to do it in this process.

    Yields:
        The store, and the executor for `scheduler`.

    Raises:
        UnavailableError: An I/O error occurred, here or in the block.
    """
    with ExitStack() as resources:
        executor = resources.enter_context(closing(DaskExecutor(scheduler))) if scheduler else None
        try:
            yield (
                SharedStore(directory, refresh_slices(directory, executor.map if executor else map)),
                executor,
            )
        except (OSError, duckdb.OperationalError, duckdb.InvalidInputException) as error:
            raise UnavailableError(
                f"Can't use {directory}. Readers and workers need to read it, and to write its subdirectory "
                f"{manifest.RESOLVED_DIRECTORY}, under this same path. {error}"
            ) from error
