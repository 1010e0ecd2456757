"""Opening a database file for the duration of one operation, when no collector has it open."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from toolgauge_collector.errors import LockedError, OutdatedSchemaError, ToolgaugeError
from toolgauge_collector.storage.local_store import LocalStore
from toolgauge_collector.storage.protocol import AccessMode, WritableStore

T = TypeVar("T")

# File locks belong to the process, so they don't serialize its threads.
_thread_locks: defaultdict[Path, threading.RLock] = defaultdict(threading.RLock)


def run_on_file(path: Path, operation: Callable[[WritableStore], T], mode: AccessMode) -> T:
    """Open `path` in `mode`, and return the result of `operation` on it.

    Raises:
        LockedError: Another process holds a conflicting lock.
        ToolgaugeError: The file is missing or invalid, or needs an update that this user can't write.
    """
    if mode != "create" and not path.exists():
        raise ToolgaugeError(
            f"There is no database at {path}. `toolgauge serve` or `toolgauge import` creates one; "
            "--db or $TOOLGAUGE_DB names another."
        )
    with _thread_locks[path]:
        if mode in ("write", "create"):
            with closing(LocalStore(path)) as store:
                return operation(store)
        while True:
            # Readers share the file, unless it needs a migration, or a killed collector left a backlog.
            try:
                store = LocalStore(path, read_only=True, low_memory=mode == "scan")
            except OutdatedSchemaError:
                _update_for_reading(path, "was written by an older toolgauge")
                continue
            with closing(store):
                if not store.backlog_rows:
                    return operation(store)
            _update_for_reading(path, "has events that its collector did not resolve")


def _update_for_reading(path: Path, reason: str) -> None:
    """Migrate the file and resolve its backlog. In an error message, `reason` follows `path`."""
    if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        raise ToolgaugeError(
            f"{path} {reason}, so it must be updated once, and this user can't write to it or to its "
            "directory. Run `toolgauge status` on it as a user who can. Or copy it, with its .wal file if it "
            "has one, to a directory of your own, make the copy writable, and give that as --db."
        )
    try:
        with closing(LocalStore(path)) as store:
            store.resolve_backlog()
    except LockedError as error:
        raise LockedError(
            f"{path} {reason}, so it must be updated once. Close the program that has it open. {error}"
        ) from error
