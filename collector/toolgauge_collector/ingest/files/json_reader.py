"""Streaming the values of a JSON or JSON Lines file, each with its line number."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

import msgspec

from toolgauge_collector.ingest.files.import_state import FileImportState
from toolgauge_collector.ingest.files.text_lines import iter_lines
from toolgauge_collector.limits import MAX_REQUEST_BYTES
from toolgauge_collector.schema.json_text import replace_lone_surrogates

# Yielded after the last item of a top-level array.
END_OF_ARRAY = object()
_CHUNK_LENGTH = 1 << 20
_WHITESPACE_PATTERN = re.compile(r"\s*")
_OTLP_REQUEST_PATTERN = re.compile(r'\{\s*"resourceSpans"')


def is_json_lines(prefix: str) -> bool:
    """Return whether a file that starts with `prefix` is JSON Lines, even with a bad or long first line."""
    if not prefix.startswith("{"):
        return False
    lines = [line for line in re.split(r"[\r\n]", prefix) if line.strip()][:2]
    return len(lines) == 1 or lines[0].rstrip().endswith("}") or lines[1].startswith('{"')


def iter_json_lines(text: TextIO, state: FileImportState) -> Iterator[tuple[int, Any]]:
    """Yield the line number and value of each line of `text`, and record invalid lines in `state`.

    An OTLP request is yielded as `msgspec.Raw`, since the OTLP decoder parses it.
    """
    decode_value, decode_raw = msgspec.json.Decoder().decode, msgspec.json.Decoder(msgspec.Raw).decode
    for line_number, line in enumerate(iter_lines(text, state), 1):
        try:
            yield line_number, decode_raw(line) if _OTLP_REQUEST_PATTERN.match(line) else decode_value(line)
        except (msgspec.DecodeError, RecursionError):
            if not line.strip():
                continue
            try:  # Python's json module writes NaN and lone surrogates, which msgspec rejects.
                yield line_number, json.loads(replace_lone_surrogates(line.lstrip("\ufeff")))
            except (ValueError, RecursionError) as error:
                state.record_bad_row(line_number, _describe_error(error))


def _describe_error(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the value is nested too deeply"
    return f"the value is not valid JSON ({error.msg if isinstance(error, json.JSONDecodeError) else error})"


class JsonDocumentReader:
    """Reads JSON with any whitespace. A top-level array is streamed item by item, so it may be any size.

    Args:
        text: The file.
        state: The file's state, for error messages and the batch size.
    """

    def __init__(self, text: TextIO, state: FileImportState) -> None:
        self._text = text
        self._state = state
        self._buffer = ""
        self._offset = 0
        self._line_number = 1

    def iter_values(self) -> Iterator[tuple[int, Any]]:
        """Yield the line number and value of each top-level value or item of a top-level array.

        Raises:
            ToolgaugeError: If the JSON is invalid, or a value is longer than 64 MiB.
        """
        while character := self._peek_character():
            if character == "[":
                yield from chain(self._iter_array_items(), [(self._line_number, END_OF_ARRAY)])
            else:
                yield self._read_value()

    def _iter_array_items(self) -> Iterator[tuple[int, Any]]:
        self._offset += 1
        while self._peek_character() != "]":
            yield self._read_value()
            if self._peek_character() == ",":
                self._offset += 1
            elif self._peek_character() != "]":
                raise self._state.create_error(
                    self._line_number, "the array is not valid JSON (expected ',' or ']')"
                )
        self._offset += 1

    def _read_value(self) -> tuple[int, Any]:
        while True:
            try:
                value, end_offset = json.JSONDecoder().raw_decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                may_be_truncated = error.pos > len(self._buffer) - 16 or error.msg.startswith(
                    "Unterminated string"
                )
                if not (may_be_truncated and self._fill_buffer()):
                    line_number = self._line_number + error.doc.count("\n", self._offset, error.pos)
                    raise self._state.create_error(line_number, _describe_error(error)) from None
            except (ValueError, RecursionError) as error:
                raise self._state.create_error(self._line_number, _describe_error(error)) from None
            else:
                line_number, source = self._line_number, self._buffer[self._offset : end_offset]
                self._advance_to(end_offset)
                valid_source = replace_lone_surrogates(source)
                return line_number, value if valid_source == source else json.loads(valid_source)

    def _peek_character(self) -> str:
        """Skip whitespace, and return the next character, or an empty string at the end of the file."""
        while True:
            whitespace = _WHITESPACE_PATTERN.match(self._buffer, self._offset)
            assert whitespace
            self._advance_to(whitespace.end())
            if self._offset < len(self._buffer) or not self._fill_buffer():
                return self._buffer[self._offset : self._offset + 1]

    def _advance_to(self, offset: int) -> None:
        self._line_number += self._buffer.count("\n", self._offset, offset)
        self._offset = offset

    def _fill_buffer(self) -> bool:
        """Read another chunk, and return False at the end of the file."""
        unread_length = len(self._buffer) - self._offset
        if unread_length > MAX_REQUEST_BYTES:
            raise self._state.create_error(
                self._line_number, "the value is over 64 MiB; save it as JSON Lines or an array"
            )
        chunk = self._text.read(max(_CHUNK_LENGTH, unread_length))
        self._state.batch_character_count += len(chunk)
        if chunk:
            self._buffer, self._offset = self._buffer[self._offset :] + chunk, 0
        return bool(chunk)
