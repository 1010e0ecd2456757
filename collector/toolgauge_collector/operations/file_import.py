"""Importing files atomically: all are validated into a staging file, which is stored in one transaction."""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal, NamedTuple

from toolgauge_collector.client.connection import Connection
from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.ingest.files import format_detection
from toolgauge_collector.ingest.files.import_state import (
    FileImportState,
    ImportOptions,
    UnrecognizedFileError,
)
from toolgauge_collector.ingest.files.row_identity import ImportRecord
from toolgauge_collector.operations.import_staging import StagingWriter
from toolgauge_collector.schema.observations import (
    KIND_ALIAS,
    KIND_CALL,
    KIND_IMPORT,
    KIND_RUN_RECORD,
    ORIGIN_THIRD_PARTY,
)

# Receives a phase's name, the amount of it that is complete, and its total amount.
ProgressCallback = Callable[[str, int, int], None]

_IMPORTABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pb", ".binpb"}
_MAX_PROBLEMS_IN_ERROR = 10
_MAX_IGNORED_COLUMNS_IN_NOTE = 12


@dataclass
class ImportReport:
    """The result of `import_files`. The field names are the JSON keys of `toolgauge import`.

    Attributes:
        files: The number of files that were read.
        calls: The number of new calls from flat files and transcripts.
        runs: The number of new runs from flat files and transcripts.
        spans: The number of new spans from OTLP files.
        already_stored: The number of rows and spans that the database already had.
        bad_rows: The number of invalid rows that were skipped.
        problems: The location and cause of the first invalid rows of each file.
        notes: Warnings, such as ignored columns and skipped files.
    """

    files: int = 0
    calls: int = 0
    runs: int = 0
    spans: int = 0
    already_stored: int = 0
    bad_rows: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _InputFile(NamedTuple):
    path: Path | None  # None for standard input.
    is_from_directory: bool = False

    @property
    def size_bytes(self) -> int:
        return self.path.stat().st_size if self.path else 0


def import_files(
    connection: Connection,
    paths: Iterable[str | os.PathLike[str]],
    release: str | None = None,
    service: str | None = None,
    *,
    skip_bad_rows: bool = False,
    date_order: Literal["dmy", "mdy"] | None = None,
    decimal_mark: Literal[".", ","] | None = None,
    progress: ProgressCallback | None = None,
) -> ImportReport:
    """Import flat files, OTLP files and chat transcripts. Either all of them are stored or none.

    Args:
        connection: The database or collector to import into. A missing database is created.
        paths: Files, directories to search recursively, or `-` for standard input.
        release: The release of the rows that specify none.
        service: The service of the rows that specify none.
        skip_bad_rows: Whether to skip and report invalid rows instead of failing.
        date_order: How to parse an ambiguous date such as 01/02/2027.
        decimal_mark: How to parse an ambiguous number such as 1,234.
        progress: Called for the phases `Reading` (in bytes) and `Storing` (in rows).

    Returns:
        The counts of new, duplicate and invalid rows.

    Raises:
        ToolgaugeError: A file is missing or invalid, there is nothing to import, or the write failed.
    """
    options = ImportOptions(release, service, skip_bad_rows, date_order, decimal_mark)
    progress = progress or (lambda phase, completed, total: None)
    paths = [paths] if isinstance(paths, str | Path) else paths
    input_files = [input_file for path in paths for input_file in _list_input_files(path)]
    previous_imports = _list_previous_imports(connection)
    with tempfile.TemporaryDirectory(prefix="toolgauge-import-") as staging_directory:
        with StagingWriter(Path(staging_directory), previous_imports) as staging:
            report = _stage_files(input_files, options, staging, progress)
        if not report.files:
            raise ToolgaugeError("\n".join(["There is nothing to import.", *report.notes]))
        new_counts = _store_staged_file(connection, staging, progress)
    staged_counts = staging.counts_by_kind
    for metadata_kind in (KIND_IMPORT, KIND_ALIAS):
        del new_counts[metadata_kind], staged_counts[metadata_kind]
    report.calls = new_counts[KIND_CALL]
    report.runs = new_counts[KIND_RUN_RECORD]
    report.spans = new_counts[ORIGIN_THIRD_PARTY]
    report.already_stored = staged_counts.total() - new_counts.total()
    return report


def _list_input_files(argument: str | os.PathLike[str]) -> list[_InputFile]:
    if argument == "-":
        return [_InputFile(None)]
    path = Path(argument).expanduser()
    if not path.exists():
        raise ToolgaugeError(f"There is no file or directory {path}.")
    if not path.is_dir():
        return [_InputFile(path)]
    return [
        _InputFile(file_path, is_from_directory=True)
        for file_path in sorted(path.rglob("*"))
        if file_path.is_file()
        and Path(file_path.name.lower().removesuffix(".gz")).suffix in _IMPORTABLE_SUFFIXES
        and not any(component.startswith(".") for component in file_path.relative_to(path).parts)
    ]


def _list_previous_imports(connection: Connection) -> list[ImportRecord]:
    if connection.path is not None and not connection.path.exists():
        return []
    return [ImportRecord(*row) for row in connection.run_on_store(lambda store: store.list_imports(), "read")]


def _stage_files(
    input_files: list[_InputFile], options: ImportOptions, staging: StagingWriter, progress: ProgressCallback
) -> ImportReport:
    """Read `input_files` into `staging`. The report lacks the counts that only the store can give."""
    report = ImportReport()
    total_bytes, completed_bytes = sum(input_file.size_bytes for input_file in input_files), 0
    for input_file in input_files:
        state = FileImportState(str(input_file.path or "standard input"), options)
        try:
            with _open_seekable(input_file) as file:
                for batch in format_detection.read_file(file, state):
                    _raise_for_bad_rows(state)
                    staging.add_batch(batch)
                    progress("Reading", min(total_bytes, completed_bytes + file.tell()), total_bytes)
        except UnrecognizedFileError as error:
            if not input_file.is_from_directory:
                raise
            report.notes.append(f"Skipped: {error}")
            continue
        _raise_for_bad_rows(state)
        staging.finish_file()
        completed_bytes += input_file.size_bytes
        _add_file_to_report(report, state)
    return report


def _store_staged_file(
    connection: Connection, staging: StagingWriter, progress: ProgressCallback
) -> Counter[str]:
    """Commit and resolve the staged observations, and return the number of new ones by kind."""
    total_rows, resolved_rows = staging.counts_by_kind.total(), 0

    def advance_progress(row_count: int) -> None:
        nonlocal resolved_rows
        resolved_rows = min(total_rows, resolved_rows + row_count)
        progress("Storing", resolved_rows, total_rows)

    advance_progress(0)
    new_counts = connection.run_on_store(
        lambda store: store.import_staged_file(staging.path, advance_progress), "create"
    )
    advance_progress(total_rows)
    return Counter(new_counts)


@contextmanager
def _open_seekable(input_file: _InputFile) -> Iterator[IO[bytes]]:
    """Open `input_file`, through a temporary copy if it is a pipe."""
    try:
        file = input_file.path.open("rb") if input_file.path else os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    except OSError as error:
        raise ToolgaugeError(f"Can't read {input_file.path}: {error.strerror}.") from error
    with file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as temporary_copy:
            shutil.copyfileobj(file, temporary_copy)
            temporary_copy.seek(0)
            yield temporary_copy


def _raise_for_bad_rows(state: FileImportState) -> None:
    if state.bad_row_count and not state.options.skip_bad_rows:
        lines = state.format_problems()[:_MAX_PROBLEMS_IN_ERROR]
        if state.bad_row_count > len(lines):
            lines.append("... and more.")
        lines.append("Nothing was imported. Fix the file, or leave its bad rows out with --skip-bad-rows.")
        raise ToolgaugeError("\n".join(lines))


def _add_file_to_report(report: ImportReport, state: FileImportState) -> None:
    report.files += 1
    report.bad_rows += state.bad_row_count
    report.problems += state.format_problems()
    if ignored_columns := sorted(state.ignored_columns - {""}):
        names = ", ".join(ignored_columns[:_MAX_IGNORED_COLUMNS_IN_NOTE])
        ellipsis = " ..." if len(ignored_columns) > _MAX_IGNORED_COLUMNS_IN_NOTE else ""
        state.notes.add(f"Columns that were ignored: {names}{ellipsis}")
    report.notes += sorted(state.notes - set(report.notes))
