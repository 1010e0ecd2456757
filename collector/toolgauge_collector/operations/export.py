"""Exporting one snapshot as Parquet, CSV or a DuckDB backup, a slice at a time to bound memory."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Literal

import polars as pl
import pyarrow.parquet as pq

from toolgauge_collector.client.connection import Connection
from toolgauge_collector.client.snapshot import Snapshot
from toolgauge_collector.cluster.manifest import list_export_directories
from toolgauge_collector.csv_escaping import escape_null_literal, to_csv
from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.schema.columns import TABLES
from toolgauge_collector.storage import ddl
from toolgauge_collector.storage.database import open_database
from toolgauge_collector.storage.permissions import make_private
from toolgauge_collector.storage.sql import insert_rows, open_transaction

ExportFormat = Literal["parquet", "csv", "duckdb"]
_BACKUP_BATCH_IDS = 250_000


def export_data(
    connection: Connection, destination: Path, file_format: ExportFormat | None = None
) -> dict[Path, int]:
    """Export the data. No file appears at `destination` until all of them are written.

    Args:
        connection: The data to export.
        destination: A directory, which gets a file for each table; a `.parquet` or `.csv` file, which gets
            only `tool_calls`; or a `.duckdb` file, which gets a backup of the whole database.
        file_format: By default, the suffix of `destination`, or `parquet` for a directory.

    Returns:
        The row count of each file that was written. For a backup, it is the number of calls.

    Raises:
        ToolgaugeError: A file exists already or can't be written, the suffix contradicts `file_format`,
            `destination` is a shared directory, or a backup is requested of a shared directory.
    """
    suffix = destination.suffix.lower().removeprefix(".")
    is_single_file = suffix in _WRITERS or file_format == "duckdb"
    format_name = file_format or (suffix if is_single_file else "parquet")
    if suffix in _WRITERS and format_name != suffix:
        raise ToolgaugeError(f"{destination} is not the name of a {format_name} file.")
    if format_name == "duckdb" and connection.is_shared:
        raise ToolgaugeError(f"{connection.target} is a shared directory. Back it up by copying it.")
    if list_export_directories(destination):
        raise ToolgaugeError(f"{destination} is a shared directory. Add --collector NAME to export to it.")
    path_by_view = (
        {"tool_calls": destination}
        if is_single_file
        else {view: destination / f"{view}.{format_name}" for view in TABLES}
    )
    if existing_paths := [path for path in path_by_view.values() if path.exists()]:
        raise ToolgaugeError(f"{existing_paths[0]} exists already. Remove it, or choose another destination.")
    output_directory = path_by_view["tool_calls"].parent

    def write_files(snapshot: Snapshot) -> dict[Path, int]:
        output_directory.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            dir=output_directory, prefix=".toolgauge-export-"
        ) as staging_directory:
            row_counts = {
                path: _WRITERS[format_name](snapshot, view, Path(staging_directory, path.name))
                for view, path in path_by_view.items()
            }
            for path in row_counts:
                make_private(Path(staging_directory, path.name))
                os.replace(Path(staging_directory, path.name), path)
        return row_counts

    try:
        return connection.run_on_snapshot(write_files)
    except OSError as error:
        raise ToolgaugeError(f"Can't write to {destination}: {error.strerror or error}.") from error


def _iter_slices(snapshot: Snapshot, table: str, select_list: str) -> Iterator[pl.DataFrame]:
    """Yield an empty frame with the schema, then each slice of the internal `table`, sorted by run."""
    sort_keys = "run_key" if table == "runs" else "run_key, call_index"
    query = f"SELECT {select_list} FROM internal.{table} WHERE slice = $slice ORDER BY {sort_keys}"
    for slice_number in chain(
        [-1], snapshot.sql("SELECT slice FROM internal.slices ORDER BY slice")["slice"]
    ):
        yield snapshot.sql(query, {"slice": slice_number})


def _iter_pack_table(snapshot: Snapshot, table: str) -> Iterator[pl.DataFrame]:
    query = f"SELECT min(pack), max(pack) FROM internal.packs GROUP BY pack // {_BACKUP_BATCH_IDS} ORDER BY 1"
    for first_pack_id, last_pack_id in snapshot.sql(query).iter_rows():
        yield snapshot.sql(f"FROM internal.{table} WHERE pack BETWEEN {first_pack_id} AND {last_pack_id}")


def _write_parquet(snapshot: Snapshot, view: str, path: Path) -> int:
    frames = _iter_slices(snapshot, ddl.INTERNAL_TABLE_BY_VIEW[view], ddl.build_select_list(TABLES[view]))
    row_count = 0
    with pq.ParquetWriter(path, next(frames).to_arrow().schema, compression="zstd") as writer:
        for frame in frames:
            writer.write_table(frame.to_arrow())
            row_count += frame.height
    return row_count


def _write_csv(snapshot: Snapshot, view: str, path: Path) -> int:
    select_list = ", ".join(column.name for column in TABLES[view])
    frames = _iter_slices(snapshot, ddl.INTERNAL_TABLE_BY_VIEW[view], select_list)
    row_count = 0
    # Excel needs the byte-order mark to detect UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        file.write(to_csv(next(frames)))
        for frame in frames:
            file.write(to_csv(frame.with_columns(escape_null_literal(pl.col(pl.String))), header=False))
            row_count += frame.height
    return row_count


def _write_backup(snapshot: Snapshot, view: str, path: Path) -> int:
    """Copy every internal table to a new database, and return the row count of `view`."""
    frames_by_table = {table: _iter_pack_table(snapshot, table) for table in ddl.PACK_TABLES}
    frames_by_table |= {table: _iter_slices(snapshot, table, "*") for table in ddl.RESOLVED_TABLES}
    frames_by_table |= {table: iter([snapshot.sql(f"FROM internal.{table}")]) for table in ddl.SMALL_TABLES}
    with closing(open_database(path)) as database:
        for table, frames in frames_by_table.items():
            for frame in frames:
                with open_transaction(database) as cursor:
                    insert_rows(cursor, table, frame)
        database.execute("CHECKPOINT")  # Closing also checkpoints, but raises no error if the disk is full.
    return int(snapshot.sql(f"SELECT count(*) FROM {view}").item())


_WRITERS = {"parquet": _write_parquet, "csv": _write_csv, "duckdb": _write_backup}
