"""File descriptors with exclusive locks that are released at exit and not inherited by forked children."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from toolgauge._core.fork_hooks import call_after_fork

_open_descriptors: set[int] = set()


def open_descriptor(path: str, flags: int) -> int:
    descriptor = os.open(path, flags | getattr(os, "O_BINARY", 0), 0o600)
    _open_descriptors.add(descriptor)
    return descriptor


def close_descriptor(descriptor: int) -> None:
    _release_lock(descriptor)  # A child that has just been forked may still share the lock.
    _open_descriptors.discard(descriptor)
    os.close(descriptor)


@contextmanager
def use_descriptor(path: str, flags: int) -> Iterator[int]:
    """Open `path` for the duration of a `with` block."""
    descriptor = open_descriptor(path, flags)
    try:
        yield descriptor
    finally:
        close_descriptor(descriptor)


def read_bytes_at(descriptor: int, offset: int, size: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, size)


if sys.platform == "win32":
    # No lock is needed: Windows can't delete an open file, and the collector deduplicates resent events.
    def try_acquire_lock(descriptor: int) -> bool:
        return True

    def _release_lock(descriptor: int) -> None:
        return

else:
    import fcntl

    def try_acquire_lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _release_lock(descriptor: int) -> None:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)

    def _close_inherited_descriptors() -> None:
        while _open_descriptors:
            with suppress(OSError):
                os.close(_open_descriptors.pop())

    call_after_fork(_close_inherited_descriptors)
