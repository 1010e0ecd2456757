"""The read transactions that the collector holds open for remote clients, one for each snapshot."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from toolgauge_collector.errors import UnavailableError
from toolgauge_collector.server.request_error import RequestError
from toolgauge_collector.storage.local_store import LocalReadTransaction, LocalStore

_IDLE_TIMEOUT_SECONDS = 120
_MAX_OPEN_SNAPSHOTS = 256


@dataclass
class _OpenSnapshot:
    transaction: LocalReadTransaction
    last_used_time: float = field(default_factory=time.monotonic)
    query_lock: threading.Lock = field(default_factory=threading.Lock)


class SnapshotRegistry:
    """The open snapshots of `store`, by id. It is thread-safe."""

    def __init__(self, store: LocalStore) -> None:
        self._store = store
        self._snapshots: dict[str, _OpenSnapshot] = {}

    def open_snapshot(self, allow_stale: bool) -> str:
        """Begin a transaction, and return its random id. Raises `UnavailableError` if too many are open."""
        if len(self._snapshots) >= _MAX_OPEN_SNAPSHOTS:
            raise UnavailableError("The collector has too many readers. Try again shortly.")
        snapshot_id = secrets.token_urlsafe(16)
        self._snapshots[snapshot_id] = _OpenSnapshot(self._store.begin_read(allow_stale=allow_stale))
        return snapshot_id

    @contextmanager
    def acquire_snapshot(self, snapshot_id: str) -> Iterator[LocalReadTransaction]:
        """Provide exclusive use of a transaction. Raises `RequestError` if `snapshot_id` is not open."""
        if (snapshot := self._snapshots.get(snapshot_id)) is None:
            raise RequestError(
                410, "The collector restarted, or the reader was idle for too long. Try again."
            )
        with snapshot.query_lock:
            try:
                yield snapshot.transaction
            finally:
                snapshot.last_used_time = time.monotonic()

    def close_snapshot(self, snapshot_id: str) -> None:
        """Interrupt the snapshot's running query, if any, and end its transaction. Ignore an unknown id."""
        if snapshot := self._snapshots.pop(snapshot_id, None):
            while not snapshot.query_lock.acquire(timeout=0.05):
                snapshot.transaction.interrupt()
            snapshot.transaction.close()
            snapshot.query_lock.release()

    def close_idle(self) -> None:
        """Close the snapshots of clients that have died, which would otherwise retain old row versions."""
        for snapshot_id, snapshot in list(self._snapshots.items()):
            idle_seconds = time.monotonic() - snapshot.last_used_time
            if not snapshot.query_lock.locked() and idle_seconds > _IDLE_TIMEOUT_SECONDS:
                self.close_snapshot(snapshot_id)

    def close_all(self) -> None:
        for snapshot_id in list(self._snapshots):
            self.close_snapshot(snapshot_id)
