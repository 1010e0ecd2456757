"""Classifying a JSON file's values as rows, chat transcripts or OTLP requests, and batching the rows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import polars as pl

from toolgauge_collector.ingest.files import format_1_rows, transcripts
from toolgauge_collector.ingest.files.column_mapping import resolve_column_name
from toolgauge_collector.ingest.files.import_state import MAX_BATCH_BYTES, MAX_BATCH_ROWS, FileImportState
from toolgauge_collector.ingest.files.json_reader import END_OF_ARRAY
from toolgauge_collector.schema.json_text import convert_to_text

_OTLP_TRACE_KEYS = ("resourceSpans", "resource_spans")
_OTLP_OTHER_SIGNAL_KEYS = ("resourceLogs", "resourceMetrics")
# An object with several keys and none of these is a row.
_DISCRIMINATING_KEYS = frozenset((*_OTLP_TRACE_KEYS, *_OTLP_OTHER_SIGNAL_KEYS, "messages", "role", "type"))


class OtlpJsonRequest(NamedTuple):
    """An OTLP request in a JSON file."""

    line_number: int
    body: bytes


def iter_batches(
    values: Iterable[tuple[int, Any]], state: FileImportState
) -> Iterator[pl.DataFrame | OtlpJsonRequest]:
    """Group the values of a JSON file.

    Args:
        values: Line numbers and values, from `json_reader`.
        state: Receives invalid rows, notes and ignored keys.

    Yields:
        Each OTLP request, and frames of text cells with a `line` column for `RowConverter`.
    """
    line_numbers: list[int] = []
    rows: list[dict[str, Any]] = []
    for line_number, record in _iter_records(values, state):
        if isinstance(record, bytes):
            yield OtlpJsonRequest(line_number, record)
            continue
        line_numbers.append(line_number)
        rows.append(record)
        if len(rows) == MAX_BATCH_ROWS or state.batch_character_count > MAX_BATCH_BYTES:
            yield _build_frame(line_numbers, rows, state)
            line_numbers, rows, state.batch_character_count = [], [], 0
    if rows:
        yield _build_frame(line_numbers, rows, state)


def _iter_records(
    values: Iterable[tuple[int, Any]], state: FileImportState
) -> Iterator[tuple[int, dict[str, Any] | bytes]]:
    """Yield each row as a dict and each OTLP request as bytes, with its line number."""
    transcript_counts: Counter[str | None] = Counter()
    pending_messages: list[tuple[int, Any]] = []  # of a transcript without an enclosing object

    def convert_transcript(
        line_number: int, transcript: dict[str, Any]
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        run = {name: value for key, value in transcript.items() if (name := resolve_column_name(key))}
        if run.get("run_id") is None:
            run["run_id"] = transcript.get("id")
        if run["run_id"] is None:
            digest = format_1_rows.digest_json([run, transcript["messages"]])
            transcript_counts[digest] += 1
            run["run_id"] = f"{digest}-{transcript_counts[digest]}"
        try:
            # A list, so that an invalid transcript yields no rows.
            yield from [
                (line_number, row) for row in transcripts.iter_rows(run, transcript["messages"], state)
            ]
        except msgspec.ValidationError as error:
            state.record_bad_row(
                line_number, f"the messages are not in OpenAI's or Anthropic's format ({error})"
            )

    def flush_pending_messages() -> Iterator[tuple[int, dict[str, Any]]]:
        if pending_messages:
            yield from convert_transcript(
                pending_messages[0][0], {"messages": [message for _, message in pending_messages]}
            )
            pending_messages.clear()

    for line_number, value in values:
        if not isinstance(value, dict):
            if value is END_OF_ARRAY:
                yield from flush_pending_messages()
            elif isinstance(value, msgspec.Raw):
                yield line_number, bytes(value)
            else:
                state.record_bad_row(line_number, "the value is not a JSON object")
        elif len(value) > 1 and _DISCRIMINATING_KEYS.isdisjoint(value):
            yield line_number, value
        elif any(key in value for key in _OTLP_TRACE_KEYS):
            yield line_number, msgspec.json.encode(value)
        elif any(key in value for key in _OTLP_OTHER_SIGNAL_KEYS):
            state.notes.add("Logs and metrics were ignored.")
        elif _is_call_row(value):
            yield line_number, value
        elif isinstance(value.get("messages"), list):
            yield from convert_transcript(line_number, value)
        elif transcripts.is_message(value):
            pending_messages.append((line_number, value))
        elif len(value) == 1 and isinstance(items := next(iter(value.values())), list):  # {"calls": [...]}
            yield from _iter_records(((line_number, item) for item in items), state)
        elif value:
            yield line_number, value
    yield from flush_pending_messages()


def _is_call_row(value: dict[str, Any]) -> bool:
    names = {resolve_column_name(key) for key in value}
    return bool(names & {"tool_name", "tool"} and names & {"result_status", "status"})


def _build_frame(line_numbers: list[int], rows: list[dict[str, Any]], state: FileImportState) -> pl.DataFrame:
    columns: dict[str, pl.Series] = {}
    for key in sorted(set().union(*rows)):
        if (name := resolve_column_name(key)) is None:
            state.ignored_columns.add(key)
            continue
        values = [row.get(key) for row in rows]
        # Most values are None or text already, and the test avoids a function call for each.
        texts = [value if value is None or type(value) is str else convert_to_text(value) for value in values]
        column = pl.Series(name, texts, dtype=pl.String)
        columns[name] = columns[name].fill_null(column) if name in columns else column
    return pl.DataFrame([*columns.values(), pl.Series("line", line_numbers, dtype=pl.Int64)])
