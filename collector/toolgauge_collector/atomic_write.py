"""Replacing a file atomically, so that a reader sees either its old content or all of the new."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Matches the temporary files that a crashed writer leaves in the target's directory.
TEMPORARY_FILE_GLOB = ".*.partial"


@contextmanager
def write_atomically(path: Path, *, mode: int | None = None, fsync: bool = True) -> Iterator[Path]:
    """Provide a temporary path that is renamed to `path` if the block succeeds, and deleted otherwise.

    Args:
        path: The file to create or replace. Its directory must exist.
        mode: Permission bits to create the temporary file with. If None, the caller creates the file.
        fsync: Whether to flush the content to disk before the rename.

    Yields:
        The temporary path, in the directory of `path`.

    Raises:
        OSError: The file can't be created, flushed or renamed.
    """
    temporary_path = path.with_name(TEMPORARY_FILE_GLOB.replace("*", uuid.uuid4().hex))
    try:
        if mode is not None:
            temporary_path.touch(mode, exist_ok=False)
        yield temporary_path
        if fsync:
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)
