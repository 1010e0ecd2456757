"""Detecting a file's format from its content, and dispatching to the reader for that format."""

import gzip
import io
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple, TextIO, cast

import polars as pl
import pyarrow as pa

from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.ingest.files import json_reader, json_records, table_reader
from toolgauge_collector.ingest.files.csv_reader import CsvReader
from toolgauge_collector.ingest.files.import_state import FileImportState
from toolgauge_collector.ingest.files.otlp_reader import OtlpRequestBuffer, iter_protobuf_requests
from toolgauge_collector.ingest.files.row_validation import RowConverter

_PREFIX_BYTES = 1 << 16
_UNSUPPORTED_FORMATS = {b"PK\x03\x04": "a workbook or a zip archive", b"\xd0\xcf\x11\xe0": "a workbook"}


class ObservationBatch(NamedTuple):
    """A batch of one file's observations.

    Attributes:
        observations: Rows with a subset of the columns of `OBSERVATION_SCHEMA`.
        has_keys: True for spans, whose keys are final. Other rows must pass through `RowKeyAssigner`.
    """

    observations: pl.DataFrame
    has_keys: bool


def read_file(file: IO[bytes], state: FileImportState) -> Iterator[ObservationBatch]:
    """Read a file in any supported format, optionally gzipped.

    Args:
        file: A seekable binary file.
        state: Provides the options, and receives invalid rows and notes.

    Yields:
        Batches of bounded size.

    Raises:
        UnrecognizedFileError: If the file contains neither calls nor runs.
        ToolgaugeError: If the file is unreadable, or malformed in a way that skipping rows cannot fix.
    """
    try:
        yield from _dispatch_by_format(file, state)
    except UnicodeDecodeError as error:
        raise ToolgaugeError(f"{state.name} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (EOFError, zlib.error, OSError, pa.ArrowException) as error:
        raise ToolgaugeError(f"{state.name} can't be read: {error}") from error


def _dispatch_by_format(file: IO[bytes], state: FileImportState) -> Iterator[ObservationBatch]:
    if is_gzipped := _peek_prefix(file).startswith(b"\x1f\x8b"):
        file = cast(IO[bytes], gzip.GzipFile(fileobj=file))
    prefix = _peek_prefix(file)
    if format_name := _UNSUPPORTED_FORMATS.get(prefix[:4]):
        raise ToolgaugeError(f"{state.name} is {format_name}. Save it as CSV.")
    if prefix[8:12] == b"DUCK":
        yield from _wrap_rows(table_reader.read_duckdb_snapshot(state))
    elif prefix.startswith(b"PAR1"):
        with tempfile.TemporaryFile() as decompressed_file:
            if is_gzipped:  # Parquet is read from its footer, and seeking in gzip is slow.
                shutil.copyfileobj(file, decompressed_file)
            yield from _wrap_rows(table_reader.read_parquet(decompressed_file if is_gzipped else file, state))
    elif _is_protobuf(prefix):
        yield from _read_protobuf(file, state)
    else:
        yield from _read_text(file, prefix.decode("utf-8-sig", "replace").lstrip(), state)


def _peek_prefix(file: IO[bytes]) -> bytes:
    prefix = file.read(_PREFIX_BYTES)
    file.seek(0)
    return prefix


def _is_protobuf(prefix: bytes) -> bool:
    """Test for a field tag or a length prefix, and for control characters, which text does not contain."""
    has_valid_first_byte = prefix[:1] in (b"\n", b"\0", b"\1", b"\2", b"\3")
    return has_valid_first_byte and re.search(rb"[\x00-\x08\x10-\x1a]", prefix[:1024]) is not None


def _wrap_rows(frames: Iterable[pl.DataFrame]) -> Iterator[ObservationBatch]:
    return (ObservationBatch(frame, has_keys=False) for frame in frames)


def _wrap_spans(frames: Iterable[pl.DataFrame]) -> Iterator[ObservationBatch]:
    return (ObservationBatch(frame, has_keys=True) for frame in frames)


def _read_protobuf(file: IO[bytes], state: FileImportState) -> Iterator[ObservationBatch]:
    state.position_unit = "request"
    request_buffer = OtlpRequestBuffer(state)
    for request_number, request in enumerate(iter_protobuf_requests(file, state), 1):
        yield from _wrap_spans(request_buffer.add_request(request_number, request, is_json=False))
    yield from _wrap_spans(request_buffer.flush())


def _read_text(file: IO[bytes], prefix: str, state: FileImportState) -> Iterator[ObservationBatch]:
    if not prefix:
        state.notes.add(f"{state.name} is empty.")
        return
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    try:
        if re.match(r"\{|\[\s*[\[{\]]", prefix):
            yield from _read_json(text, prefix, state)
        else:
            reader = CsvReader(text, state)
            yield from _wrap_rows(
                map(RowConverter(state, reader.delimiter).convert_batch, reader.iter_batches())
            )
    finally:
        text.detach()


def _read_json(text: TextIO, prefix: str, state: FileImportState) -> Iterator[ObservationBatch]:
    if json_reader.is_json_lines(prefix):
        values = json_reader.iter_json_lines(text, state)
    else:
        values = json_reader.JsonDocumentReader(text, state).iter_values()
    converter, request_buffer = RowConverter(state), OtlpRequestBuffer(state)
    for batch in json_records.iter_batches(values, state):
        if isinstance(batch, pl.DataFrame):
            yield ObservationBatch(converter.convert_batch(batch), has_keys=False)
        else:
            yield from _wrap_spans(request_buffer.add_request(batch.line_number, batch.body, is_json=True))
    yield from _wrap_spans(request_buffer.flush())
