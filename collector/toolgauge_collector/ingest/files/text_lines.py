"""Reading the lines of a text file, with a limit on their length."""

from collections.abc import Iterator
from typing import TextIO

from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.ingest.files.import_state import FileImportState
from toolgauge_collector.limits import MAX_REQUEST_BYTES


def iter_lines(text: TextIO, state: FileImportState) -> Iterator[str]:
    """Yield the lines of `text`, and add their lengths to `state.batch_character_count`.

    Raises:
        ToolgaugeError: If a line is longer than 64 MiB.
    """
    while line := text.readline(MAX_REQUEST_BYTES + 1):
        if len(line) > MAX_REQUEST_BYTES:
            raise ToolgaugeError(f"{state.name} has a line of over 64 MiB.")
        state.batch_character_count += len(line)
        yield line
