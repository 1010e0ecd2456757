"""Reading CSV, including spreadsheet exports with title rows and other delimiters, in batches of text."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from typing import TextIO

import polars as pl

from toolgauge_collector.csv_escaping import NULL_LITERALS, unescape_cell
from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.ingest.files.column_mapping import COLUMN_ALIASES, resolve_column_name
from toolgauge_collector.ingest.files.import_state import (
    MAX_BATCH_BYTES,
    MAX_BATCH_ROWS,
    FileImportState,
    UnrecognizedFileError,
)
from toolgauge_collector.ingest.files.text_lines import iter_lines
from toolgauge_collector.limits import MAX_REQUEST_BYTES

_HEADER_SEARCH_LINE_COUNT = 30


class CsvReader:
    """Reads one CSV file. The constructor finds its header and sets `delimiter`.

    Args:
        text: The file, opened with `newline=""`.
        state: Receives invalid rows and ignored columns.

    Raises:
        UnrecognizedFileError: If the first 30 lines contain no header.
        ToolgaugeError: If the header is malformed, or two of its fields map to one column.
    """

    def __init__(self, text: TextIO, state: FileImportState) -> None:
        csv.field_size_limit(MAX_REQUEST_BYTES)
        self._state = state
        lines = iter_lines(text, state)
        first_lines = list(islice(lines, _HEADER_SEARCH_LINE_COUNT))
        self._header_index, self.delimiter = _find_header(first_lines, state)
        self._reader = csv.reader(
            chain(first_lines[self._header_index :], lines),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=True,
        )
        try:
            self._headers = next(self._reader)
        except csv.Error as error:
            raise self._create_quoting_error(self._header_index + 1, error) from None
        self._field_indices: dict[str, int] = {}
        for index, header in enumerate(self._headers):
            if (name := resolve_column_name(header)) is None:
                state.ignored_columns.add(header.strip())
            elif self._field_indices.setdefault(name, index) != index:
                raise state.create_error(self._header_index + 1, f"two columns map to {name}")

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        """Yield frames of text cells with a `line` column, for `RowConverter`.

        Raises:
            ToolgaugeError: If a quoted value is not closed, or a line is too long.
        """
        state, batch = self._state, []
        for numbered_row in self._iter_numbered_rows():
            batch.append(numbered_row)
            if len(batch) == MAX_BATCH_ROWS or state.batch_character_count > MAX_BATCH_BYTES:
                yield self._build_frame(batch)
                batch, state.batch_character_count = [], 0
        yield self._build_frame(batch)

    def _iter_numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        field_count = len(self._headers)
        named_field_count = max(index for index, header in enumerate(self._headers) if header.strip()) + 1
        while True:
            line_number = self._header_index + self._reader.line_num + 1
            try:
                row = next(self._reader)
            except StopIteration:
                return
            except csv.Error as error:
                # Row boundaries are unknown after a quoting error, so the row cannot be skipped.
                raise self._create_quoting_error(line_number, error) from None
            if row == self._headers or not "".join(row).strip():
                continue
            if len(row) == field_count == named_field_count or (
                len(row) >= named_field_count and not "".join(row[named_field_count:]).strip()
            ):
                yield line_number, row
            else:
                self._state.record_bad_row(
                    line_number, f"the row has {len(row)} values, but the header has {named_field_count}"
                )

    def _create_quoting_error(self, line_number: int, error: csv.Error) -> ToolgaugeError:
        return self._state.create_error(line_number, f"a quoted value is not closed properly ({error})")

    def _build_frame(self, numbered_rows: list[tuple[int, list[str]]]) -> pl.DataFrame:
        rows = [row for _, row in numbered_rows]
        frame = pl.DataFrame(
            pl.Series(name, [row[index] for row in rows], dtype=pl.String)
            for name, index in self._field_indices.items()
        )
        return frame.select(
            pl.when(~pl.nth(index).str.strip_chars().is_in(NULL_LITERALS)).then(unescape_cell(pl.nth(index)))
            for index in range(frame.width)
        ).with_columns(pl.Series("line", [line_number for line_number, _ in numbered_rows], dtype=pl.Int64))


def _find_header(lines: list[str], state: FileImportState) -> tuple[int, str]:
    """Return the index of the first of `lines` that names the required columns, and its delimiter."""
    partial_matches = []
    for index, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = {COLUMN_ALIASES.get(name, name) for cell in cells if (name := resolve_column_name(cell))}
            if names >= {"tool_name", "result_status"} or names >= {"run_id", "outcome"}:
                return index, delimiter
            if len(names) >= 2:
                partial_matches.append((index, delimiter))
    if partial_matches:  # `RowConverter` reports which required column is missing.
        return partial_matches[0]
    raise UnrecognizedFileError(
        f"{state.name} is not JSON, and has no header row that names "
        "tool_name and result_status, or run_id and outcome."
    )
