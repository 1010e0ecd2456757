"""Writing events to the spool. An event is in a file before its call returns, so it survives any exit."""

import os
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Final

from toolgauge._core.internal_errors import log_warning
from toolgauge._export.file_locks import close_descriptor, open_descriptor, read_bytes_at, try_acquire_lock
from toolgauge._export.segment import (
    BATCH_BYTES,
    claim_segment,
    count_unsent_bytes,
    generate_segment_path,
    list_segments,
)
from toolgauge._export.segment_lines import count_events, encode_drop_report, encode_json_line

_MAX_SEGMENT_BYTES: Final = 2**20
# The disk space that even an empty file counts as.
_DISK_BLOCK_BYTES: Final = 4096
_MAX_BUFFER_BYTES: Final = 128 * 2**20
_DISK_RETRY_SECONDS: Final = 1.0


class Spool:
    """One process's writer to a directory that all processes with the same service and endpoint share.

    While the disk is not writable, events are kept in a memory buffer instead.

    Attributes:
        header: The first line of each segment.
        total_buffered_count: The number of lines that have ever been added to the memory buffer.
        has_dropped_events: Whether an event has been dropped since the last flush.
    """

    def __init__(self, directory: str | None, resource: dict[str, str], max_bytes: int) -> None:
        self.header = encode_json_line(resource)
        self.total_buffered_count = 0
        self.has_dropped_events = False
        # Re-entrant, because the garbage collector can finish a generator's call during `append_line`.
        self._lock = threading.RLock()
        self._directory = directory
        self._max_bytes = max_bytes
        self._max_segment_bytes = min(_MAX_SEGMENT_BYTES, max_bytes // 8)
        self._buffer: deque[bytes] = deque()
        self._buffer_bytes = 0
        self._unreported_drop_count = 0
        self._segment_path: str | None = None
        self._segment_descriptor: int | None = None
        self._segment_bytes = 0
        self._disk_retry_time = 0.0

    def append_line(self, line: bytes) -> None:
        """Append `line` to the open segment, or to the memory buffer if that fails."""
        with self._lock:
            try:
                if self._segment_descriptor is None or self._segment_bytes >= self._max_segment_bytes:
                    if self._directory is None or time.monotonic() < self._disk_retry_time:
                        self._buffer_line(line)
                        return
                    self._open_segment(self._directory)
                self._write_line(line)
            except OSError as error:
                log_warning("toolgauge can't write to its spool, so events wait in memory: %s", error)
                self._disk_retry_time = time.monotonic() + _DISK_RETRY_SECONDS
                self.close_segment()
                self._buffer_line(line)

    def _write_line(self, line: bytes) -> None:
        assert self._segment_descriptor is not None
        if os.write(self._segment_descriptor, line) < len(line):
            os.ftruncate(self._segment_descriptor, self._segment_bytes)
            raise OSError("the disk is full")
        self._segment_bytes += len(line)

    def _open_segment(self, directory: str) -> None:
        self.close_segment()
        os.makedirs(directory, 0o700, exist_ok=True)
        self._evict_oldest_segments(directory)
        while self._segment_descriptor is None:
            path = generate_segment_path(directory)
            descriptor = open_descriptor(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND)
            try:
                # Until the file is locked, a sender may treat it as a closed segment and delete it.
                if try_acquire_lock(descriptor) and os.path.exists(path):
                    self._segment_path, self._segment_descriptor, self._segment_bytes = path, descriptor, 0
            finally:
                if self._segment_descriptor != descriptor:
                    close_descriptor(descriptor)
        self._write_line(self.header)
        if self._unreported_drop_count:
            self._write_line(encode_drop_report(self._unreported_drop_count))
            self._unreported_drop_count = 0

    def _evict_oldest_segments(self, directory: str) -> None:
        """Delete the oldest segments that no process is writing or sending, until a new segment fits."""
        sizes = {path: max(size, _DISK_BLOCK_BYTES) for path, size in list_segments(directory).items()}
        excess_bytes = sum(sizes.values()) + self._max_segment_bytes - self._max_bytes
        for path, size in sizes.items():
            if excess_bytes <= 0:
                return
            with claim_segment(path) as segment:
                if segment is not None and segment.is_closed:
                    self.record_dropped_events(segment.delete_files(), "the spool is full")
                    excess_bytes -= size

    def _buffer_line(self, line: bytes) -> None:
        if self._buffer_bytes + len(line) > min(self._max_bytes, _MAX_BUFFER_BYTES):
            reason = "the disk is not writable and the memory buffer is full"
            self.record_dropped_events(count_events([line]), reason)
            return
        self._buffer.append(line)
        self.total_buffered_count += 1
        self._buffer_bytes += len(line)

    @property
    def total_unbuffered_count(self) -> int:
        """The number of lines that have ever been removed from the memory buffer."""
        return self.total_buffered_count - len(self._buffer)

    def peek_buffered_batch(self) -> list[bytes]:
        """Return about `BATCH_BYTES` of the oldest lines in the memory buffer, without removing them."""
        with self._lock:
            lines, batch_bytes = [], 0
            for line in self._buffer:
                lines.append(line)
                if (batch_bytes := batch_bytes + len(line)) >= BATCH_BYTES:
                    break
            return lines

    def remove_buffered_lines(self, line_count: int) -> None:
        """Remove the oldest `line_count` lines from the memory buffer."""
        with self._lock:
            for _ in range(line_count):
                self._buffer_bytes -= len(self._buffer.popleft())

    def record_dropped_events(self, event_count: int, reason: str) -> None:
        """Add `event_count` to the next drop report, and log `reason`."""
        if event_count:
            with self._lock:
                self._unreported_drop_count += event_count
                self.has_dropped_events = True
            log_warning("toolgauge is dropping events, because %s. `toolgauge status` counts them.", reason)

    def append_drop_report(self) -> None:
        """Append a report of the events dropped since the previous report, if there are any."""
        with self._lock:
            if event_count := self._unreported_drop_count:
                self._unreported_drop_count = 0
                self.append_line(encode_drop_report(event_count))

    def clean_up_segment(self) -> None:
        """Delete the open segment if it is fully sent. If its file was deleted, rewrite it to a new one."""
        with self._lock:
            path, descriptor = self._segment_path, self._segment_descriptor
            if descriptor is None or path is None:
                return
            if not os.path.exists(path):
                lines = read_bytes_at(descriptor, 0, self._segment_bytes).splitlines(keepends=True)[1:]
                self.close_segment()
                for line in lines:
                    self.append_line(line)
            elif count_unsent_bytes(path, self._segment_bytes) == 0:
                self.close_segment()
                with claim_segment(path) as segment:
                    if segment is not None:
                        self.record_dropped_events(segment.delete_files(), "the spool is damaged")

    def close_segment(self) -> None:
        """Close the open segment, if there is one. The next line opens a new segment."""
        with self._lock:
            descriptor, self._segment_descriptor = self._segment_descriptor, None
            if descriptor is not None:
                with suppress(OSError):
                    close_descriptor(descriptor)
