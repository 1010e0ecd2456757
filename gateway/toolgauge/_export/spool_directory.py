"""Creating the private directory that holds the spool of one service and endpoint."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress


def create_spool_directory(parent_directory: str | None, name: str) -> str | None:
    """Create the directory `name`, accessible only to this user. Return None if no location is writable."""
    user_id = os.getuid() if hasattr(os, "getuid") else 0
    for directory in _iter_candidate_paths(parent_directory, name, user_id):
        with suppress(OSError):
            if os.path.isabs(directory):
                os.makedirs(directory, 0o700, exist_ok=True)
                if os.lstat(directory).st_uid == user_id and not os.path.islink(directory):
                    os.chmod(directory, 0o700)
                    return directory
    return None


def _iter_candidate_paths(parent_directory: str | None, name: str, user_id: int) -> Iterator[str]:
    if parent_directory:
        yield os.path.join(parent_directory, name)
        return
    state_directory = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    yield os.path.join(state_directory, "toolgauge", "spool", name)
    # A container often has no writable home directory. `gettempdir` raises if it finds no writable one.
    with suppress(OSError):
        yield os.path.join(tempfile.gettempdir(), f"toolgauge-{user_id}-{name}")
