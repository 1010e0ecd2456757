"""The owner file, which tells local clients how to reach the collector that has a database open."""

import json
from pathlib import Path
from typing import NamedTuple

from toolgauge_collector.storage.permissions import write_private_file
from toolgauge_collector.storage.sidecar_paths import get_owner_file


class DatabaseOwner(NamedTuple):
    """A running collector. The field names are the file's JSON keys."""

    url: str
    token: str  # Generated at each start, so a stale file can't lead to the collector of another database.
    pid: int


def read_owner(database_path: Path) -> DatabaseOwner | None:
    """Return the recorded collector, which may have crashed since, or None if the file is unreadable."""
    try:
        return DatabaseOwner(**json.loads(get_owner_file(database_path).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def write_owner(database_path: Path, owner: DatabaseOwner) -> None:
    write_private_file(get_owner_file(database_path), json.dumps(owner._asdict()))


def remove_owner(database_path: Path) -> None:
    get_owner_file(database_path).unlink(missing_ok=True)
