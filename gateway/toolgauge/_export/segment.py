"""Reading a segment, which is one file of the spool, and tracking how much of it has been sent.

`<time>-<random>.v1.jsonl` contains the lines that `segment_lines` describes, and is locked by its writer.
The offset file, `<segment>.sent`, contains the byte offset up to which the collector has acknowledged the
segment, and is locked by the process that is sending it.
"""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Final

from toolgauge._core.internal_errors import log_warning
from toolgauge._export.damaged_segments import compute_mean_event_bytes, estimate_event_count, is_valid_json
from toolgauge._export.file_locks import read_bytes_at, try_acquire_lock, use_descriptor
from toolgauge._export.segment_lines import count_events

FORMAT_VERSION: Final = 1
# About 500 calls, and far below the 4 MiB that gRPC servers accept by default.
BATCH_BYTES: Final = 256 * 1024

_SEGMENT_NAME_PATTERN: Final = re.compile(r"\d+-[0-9a-f]+\.v(\d+)\.jsonl")
_OFFSET_FILE_SUFFIX: Final = ".sent"

# Acknowledged offsets, by segment path, that could not be written to an offset file.
_unsaved_offsets: dict[str, int] = {}


def generate_segment_path(directory: str) -> str:
    return os.path.join(directory, f"{time.time_ns():020}-{os.urandom(6).hex()}.v{FORMAT_VERSION}.jsonl")


def list_segments(directory: str) -> dict[str, int]:
    """Return the size in bytes of each segment in `directory`, by path, oldest first."""
    sizes = {}
    with suppress(FileNotFoundError):
        for name in sorted(os.listdir(directory)):
            if (match := _SEGMENT_NAME_PATTERN.fullmatch(name)) is None:
                continue
            if int(match[1]) > FORMAT_VERSION:
                log_warning(
                    "%s holds events from a newer toolgauge, which this one can't send. Upgrade it.",
                    directory,
                )
                continue
            with suppress(FileNotFoundError):
                path = os.path.join(directory, name)
                sizes[path] = os.stat(path).st_size
    return sizes


def count_unsent_bytes(path: str, size: int) -> int:
    """Return how many of the first `size` bytes of a segment the collector has not acknowledged."""
    offset = _unsaved_offsets.get(path, 0)
    try:
        with open(path + _OFFSET_FILE_SUFFIX, "rb") as offset_file:
            offset = max(offset, _parse_offset(offset_file.read()))
    except OSError:
        if not os.path.exists(path):
            return 0
    return max(size - offset, 0)


def _parse_offset(text: bytes) -> int:
    return int(text) if text.isdigit() else 0


class Segment:
    """A segment that this process has claimed, and so may send or remove.

    Attributes:
        is_closed: Whether its writer has closed it, so that it can't grow.
        header: Its first line, or empty if that is incomplete.
        offset: The byte offset up to which the collector has acknowledged it.
    """

    def __init__(self, path: str, descriptor: int, offset_descriptor: int | None, files: ExitStack) -> None:
        self._path = path
        self._descriptor = descriptor
        self._offset_descriptor = offset_descriptor
        self._files = files
        # Determined before any read: a writer that closes the segment later may append to it first.
        self.is_closed = try_acquire_lock(descriptor)
        self.header = self._read_line(0)
        offset_text = b"" if offset_descriptor is None else read_bytes_at(offset_descriptor, 0, 32)
        self.offset = max(_parse_offset(offset_text), _unsaved_offsets.get(path, 0), len(self.header))

    def _read_line(self, offset: int) -> bytes:
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(offset)
            line = file.readline()
        return line if line.endswith(b"\n") else b""

    def read_batch(self) -> list[bytes]:
        """Return the complete lines after `offset`: up to `BATCH_BYTES`, or one longer line."""
        if not self.header:
            return []
        chunk = read_bytes_at(self._descriptor, self.offset, BATCH_BYTES)
        complete_lines = chunk[: chunk.rfind(b"\n") + 1] or self._read_line(self.offset)
        return complete_lines.splitlines(keepends=True)

    def advance_offset(self, lines: list[bytes]) -> None:
        """Record that the collector has acknowledged `lines`, which start at `offset`."""
        self.offset += sum(map(len, lines))
        if not self._save_offset():  # On a full disk, sending must continue, because it frees space.
            _unsaved_offsets[self._path] = self.offset

    def _save_offset(self) -> bool:
        if self._offset_descriptor is None:
            return False
        try:
            os.lseek(self._offset_descriptor, 0, os.SEEK_SET)
            os.write(self._offset_descriptor, b"%020d" % self.offset)
        except OSError:
            return False
        return True

    @cached_property
    def _mean_event_bytes(self) -> float:
        size = os.fstat(self._descriptor).st_size
        return compute_mean_event_bytes(read_bytes_at(self._descriptor, 0, size))

    def count_events(self, lines: list[bytes]) -> int:
        """Return the number of events in `lines`, which is an estimate for the damaged ones."""
        intact_lines: list[bytes] = []
        damaged_lines: list[bytes] = []
        for line in lines:
            (intact_lines if is_valid_json(line) else damaged_lines).append(line)
        damaged_count = estimate_event_count(damaged_lines, self._mean_event_bytes) if damaged_lines else 0
        return count_events(intact_lines) + damaged_count

    def delete_files(self) -> int:
        """Delete the segment and its offset file, and return the number of unsent events that it held."""
        size = os.fstat(self._descriptor).st_size
        unsent_content = read_bytes_at(self._descriptor, self.offset, size)
        lost_count = self.count_events(unsent_content.splitlines(keepends=True)) if self.header else 0
        if not is_valid_json(self.header):  # Damage to the header can extend over the first events.
            lost_count += round(len(self.header or unsent_content) / self._mean_event_bytes)
        if sys.platform == "win32":
            self._files.close()
        try:
            os.unlink(self._path)
        except OSError:  # The directory is read-only, or on Windows the writer has the file open.
            return 0
        _unsaved_offsets.pop(self._path, None)
        with suppress(OSError):
            os.unlink(self._path + _OFFSET_FILE_SUFFIX)
        return lost_count


@contextmanager
def claim_segment(path: str) -> Iterator[Segment | None]:
    """Lock the segment's offset file. Yield None if the segment is deleted or another sender has the lock."""
    offset_path = path + _OFFSET_FILE_SUFFIX
    with ExitStack() as files:
        segment = None
        with suppress(FileNotFoundError):
            descriptor = files.enter_context(use_descriptor(path, os.O_RDONLY))
            try:
                offset_descriptor = files.enter_context(use_descriptor(offset_path, os.O_RDWR | os.O_CREAT))
            except OSError:  # No inode is free. Without the lock, two processes may send the same events.
                offset_descriptor = None
            if offset_descriptor is None or try_acquire_lock(offset_descriptor):
                if os.path.exists(path):
                    segment = Segment(path, descriptor, offset_descriptor, files)
                else:
                    os.unlink(offset_path)
        yield segment
