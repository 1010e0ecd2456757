"""Keeping a database and its sidecar files accessible only to the user who owns them."""

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from toolgauge_collector.atomic_write import write_atomically

_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO

_lock = threading.Lock()
_holder_count = 0
_original_umask = 0


@contextmanager
def use_private_umask() -> Iterator[None]:
    """Create files that only their owner can open, until the last thread leaves this context.

    DuckDB creates its write-ahead log again after each checkpoint, and has no setting for the file's mode.
    """
    global _holder_count, _original_umask
    with _lock:
        if _holder_count == 0:
            _original_umask = os.umask(_GROUP_AND_OTHERS)
        _holder_count += 1
    try:
        yield
    finally:
        with _lock:
            _holder_count -= 1
            if _holder_count == 0:
                os.umask(_original_umask)


def create_spill_directory(database_path: Path) -> TemporaryDirectory[str]:
    """Create a private directory for one reader's spilled queries, next to the database if possible."""
    parent = database_path.parent if os.access(database_path.parent, os.W_OK) else None
    return TemporaryDirectory(prefix=f"{database_path.name}.tmp-", dir=parent)


def make_private(path: Path) -> None:
    """Remove the permissions of the group and others, if `path` exists and this user may change them."""
    with suppress(OSError):
        path.chmod(stat.S_IMODE(path.stat().st_mode) & ~_GROUP_AND_OTHERS)


def write_private_file(path: Path, text: str) -> None:
    """Atomically replace `path` with a file that contains `text` and that only this user can read."""
    with write_atomically(path, mode=0o600, fsync=False) as temporary_path:
        temporary_path.write_text(text)
