"""Reading typed tables: Parquet files, and the DuckDB snapshots that `toolgauge export` writes."""

from collections.abc import Iterable, Iterator
from typing import IO

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.ingest.files.column_mapping import get_column_type, resolve_column_name
from toolgauge_collector.ingest.files.import_state import (
    MAX_BATCH_BYTES,
    MAX_BATCH_ROWS,
    FileImportState,
    UnrecognizedFileError,
)
from toolgauge_collector.ingest.files.row_validation import RowConverter
from toolgauge_collector.schema.columns import TABLES
from toolgauge_collector.schema.json_text import convert_to_text
from toolgauge_collector.schema.series import map_distinct


def read_parquet(file: IO[bytes], state: FileImportState) -> Iterator[pl.DataFrame]:
    """Return batches of the observations in the Parquet `file`, and record invalid rows in `state`.

    Raises:
        UnrecognizedFileError: If the file has neither calls nor runs.
        ToolgaugeError: If two of its columns map to one name.
    """
    table = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
    names_by_header = _map_headers(table.schema_arrow, state)
    row_groups = map(table.metadata.row_group, range(table.num_row_groups))
    max_row_bytes = max((group.total_byte_size // max(1, group.num_rows) for group in row_groups), default=0)
    batch_row_count = min(MAX_BATCH_ROWS, 1 + MAX_BATCH_BYTES // max(1, max_row_bytes))
    return _convert_batches(
        table.iter_batches(batch_row_count, columns=list(names_by_header)), names_by_header, state
    )


def read_duckdb_snapshot(state: FileImportState) -> Iterator[pl.DataFrame]:
    """Yield batches of observations from the public tables of the database at the path `state.name`.

    Raises:
        ToolgaugeError: If the database cannot be opened, or lacks one of the tables.
    """
    try:
        with duckdb.connect(state.name, read_only=True, config={"enable_external_access": False}) as database:
            for table_name in TABLES:
                with database.sql(f"FROM {table_name}").to_arrow_reader(MAX_BATCH_ROWS) as batches:
                    yield from _convert_batches(batches, _map_headers(batches.schema, state), state)
    except duckdb.Error as error:
        raise ToolgaugeError(f"Can't read {state.name} as a toolgauge snapshot. {error}") from error


def _map_headers(schema: pa.Schema, state: FileImportState) -> dict[str, str]:
    names_by_header = {header: name for header in schema.names if (name := resolve_column_name(header))}
    state.ignored_columns |= set(schema.names) - set(names_by_header)
    if not names_by_header:
        raise UnrecognizedFileError(f"{state.name} has none of the columns of calls or runs.")
    names = list(names_by_header.values())
    if duplicate_names := [name for name in names if names.count(name) > 1]:
        raise ToolgaugeError(f"{state.name} has two columns that map to {duplicate_names[0]}.")
    return names_by_header


def _convert_batches(
    batches: Iterable[pa.RecordBatch], names_by_header: dict[str, str], state: FileImportState
) -> Iterator[pl.DataFrame]:
    state.position_unit = "row"
    converter, first_row_number = RowConverter(state), 1
    for batch in batches:
        cells = pl.DataFrame(
            _convert_to_cells(_convert_to_series(name, batch[header]))
            for header, name in names_by_header.items()
        )
        yield converter.convert_batch(cells.with_columns(line=pl.int_range(pl.len()) + first_row_number))
        first_row_number += batch.num_rows


def _convert_to_series(name: str, values: pa.Array) -> pl.Series:
    if values.type == pa.uuid():
        return pl.Series(name, [value and str(value) for value in values.to_pylist()], dtype=pl.String)
    return pl.Series(name, values)


def _convert_to_cells(column: pl.Series) -> pl.Series:
    """Keep times and numbers that match their column's type, and convert the rest to text, as for JSON."""
    dtype, expected_dtype = column.dtype, get_column_type(column.name)
    if expected_dtype == pl.Datetime and isinstance(dtype, pl.Datetime | pl.Date):
        column = column if isinstance(dtype, pl.Datetime) else column.cast(pl.Datetime)
        return column.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
    if dtype.is_float():
        column = column.fill_nan(None)
    if expected_dtype.is_numeric() and dtype.is_numeric():
        return column
    if isinstance(dtype, pl.Duration):
        return column.dt.total_microseconds() / 1000
    if dtype == pl.Binary and column.name in ("trace_id", "span_id"):
        return column.bin.encode("hex")
    if dtype == pl.Binary:
        return map_distinct(column, lambda value: value.decode(errors="backslashreplace"))
    if dtype.is_nested():
        return pl.Series(column.name, [convert_to_text(value) for value in column.to_list()], dtype=pl.String)
    return column.cast(pl.String).str.replace(r"\.0$", "") if dtype.is_float() else column.cast(pl.String)
