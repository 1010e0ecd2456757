"""A key-value store in a SQLite file, which is durable and which the processes of one host can share."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Final
from weakref import WeakSet

from toolgauge._gateway.idempotency.stores.protocol import STORE_TIMEOUT_SECONDS, Precondition, StoreError
from toolgauge._gateway.idempotency.stores.sqlite_migrations import apply_migrations, read_format_version

IN_MEMORY: Final = ":memory:"
# About 1,000 pages, which is SQLite's own threshold.
_COMMITS_PER_CHECKPOINT: Final = 200
_NOT_EXPIRED_SQL: Final = "(expires_at IS NULL OR expires_at > ?)"
_REPLACE_SQL: Final = "REPLACE INTO records VALUES (?, ?, ?, ?)"
# Each write of an expiring record deletes a few expired ones, so the file needs no maintenance.
_PURGE_SQL: Final = (
    "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires_at <= ? LIMIT 8)"
)

_stores: "WeakSet[SQLiteStore]" = WeakSet()
_stores_lock = threading.Lock()
_file_creation_lock = threading.Lock()


class _AutoClosingConnection(sqlite3.Connection):
    commit_count = 0

    def __del__(self) -> None:
        # A gateway has no close(): a timed-out write may record its result after the last call returns.
        with suppress(sqlite3.ProgrammingError):  # Raised if the database could not be opened.
            self.close()


class SQLiteStore:
    """A `KeyValueStore` in the file at `path`, with one connection that its threads share."""

    def __init__(self, path: str) -> None:
        self.path = path if path == IN_MEMORY else os.path.abspath(os.path.expanduser(path))
        self._lock = threading.Lock()
        self._connection: _AutoClosingConnection | None = None
        with _stores_lock:
            _stores.add(self)

    def get(self, name: str) -> str | None:
        with self._lock_connection() as connection:
            return _read_value(connection, name)

    def compare_and_swap(
        self,
        name: str,
        old: str | None,
        new: str | None,
        *,
        ttl: float | None = None,
        label: str | None = None,
        precondition: Precondition | None = None,
        extra_records: Mapping[str, str] | None = None,
    ) -> str | None:
        with self._lock_connection() as connection:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                # A newer version may have migrated the file since it was opened.
                read_format_version(connection)
                current_value = _read_value(connection, name)
                if current_value != old or not _is_precondition_met(connection, precondition):
                    return current_value
                now = time.time()
                expires_at = None if ttl is None else now + ttl
                if new is None:
                    connection.execute("DELETE FROM records WHERE name = ?", (name,))
                else:
                    connection.execute(_REPLACE_SQL, (name, new, label, expires_at))
                for extra_name, value in (extra_records or {}).items():
                    connection.execute(_REPLACE_SQL, (extra_name, value, None, expires_at))
                if ttl is not None:
                    connection.execute(_PURGE_SQL, (now,))
            # The first commit counts too, so that short-lived processes keep the log small.
            if connection.commit_count % _COMMITS_PER_CHECKPOINT == 0 and self.path != IN_MEMORY:
                _run_checkpoint(connection, self.path)
            connection.commit_count += 1
            return new

    def list_by_label_prefix(self, prefix: str) -> list[str]:
        query = f"SELECT value FROM records WHERE label >= ? AND label < ? AND {_NOT_EXPIRED_SQL}"
        with self._lock_connection() as connection:
            return [value for (value,) in connection.execute(query, (prefix, prefix + "\x7f", time.time()))]

    @contextmanager
    def _lock_connection(self) -> Iterator[_AutoClosingConnection]:
        if not self._lock.acquire(timeout=2 * STORE_TIMEOUT_SECONDS):
            raise StoreError(f"{self.path} is locked by another thread")
        try:
            if self._connection is None:
                self._connection = _open_connection(self.path)
            yield self._connection
        except (sqlite3.Error, OSError) as error:
            self._close_connection()
            raise StoreError(f"{self.path}: {error}") from error
        finally:
            self._lock.release()

    def lock_for_fork(self) -> None:
        """Close the connection, since a child that inherited it would assume its parent's file locks."""
        self._lock.acquire()
        self._close_connection()

    def unlock_after_fork(self) -> None:
        self._lock.release()

    def _close_connection(self) -> None:
        if self._connection is not None and self.path != IN_MEMORY:
            connection, self._connection = self._connection, None
            connection.close()


def _read_value(connection: sqlite3.Connection, name: str) -> str | None:
    query = f"SELECT value FROM records WHERE name = ? AND {_NOT_EXPIRED_SQL}"
    rows = connection.execute(query, (name, time.time())).fetchall()
    return rows[0][0] if rows else None


def _is_precondition_met(connection: sqlite3.Connection, precondition: Precondition | None) -> bool:
    if precondition is None:
        return True
    expected_values, unused_labels = precondition
    if any(_read_value(connection, name) != value for name, value in expected_values.items()):
        return False
    query = f"SELECT 1 FROM records WHERE label = ? AND {_NOT_EXPIRED_SQL} LIMIT 1"
    return not any(connection.execute(query, (label, time.time())).fetchall() for label in unused_labels)


def _run_checkpoint(connection: sqlite3.Connection, path: str) -> None:
    """Copy the write-ahead log into the database while `connection` holds the write lock.

    Up to SQLite 3.51.2, a checkpoint that races another connection's reset of the log can lose committed
    transactions (https://sqlite.org/wal.html#walresetbug). Only a writer resets the log, so the lock
    excludes the race on every version. A connection cannot checkpoint inside its own transaction, and
    the FULL mode continues without the lock when it is busy, hence the second connection.
    """
    # The update is already committed, and the next checkpoint covers a skipped one.
    with suppress(sqlite3.Error), connection:
        connection.execute("BEGIN IMMEDIATE")
        with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=rw", uri=True)) as checkpointer:
            checkpointer.execute("PRAGMA synchronous = FULL")
            checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def _open_connection(path: str) -> _AutoClosingConnection:
    if path != IN_MEMORY:
        # Owner-only, since it holds results. Closing a descriptor of a file in use would drop its locks.
        with _file_creation_lock, suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    connection = sqlite3.connect(
        path,
        timeout=STORE_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=_AutoClosingConnection,
    )
    try:
        connection.execute("PRAGMA wal_autocheckpoint = 0")  # See _run_checkpoint.
        # A claim must be on disk before the tool runs, or a power failure would lose it.
        connection.execute("PRAGMA synchronous = FULL")
        apply_migrations(connection, path)
        _enable_write_ahead_log(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def _enable_write_ahead_log(connection: sqlite3.Connection) -> None:
    # When processes race to switch a new file, SQLite fails immediately and ignores its busy timeout.
    deadline = time.monotonic() + STORE_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


_stores_locked_for_fork: list[SQLiteStore] = []


def _lock_stores_before_fork() -> None:
    _stores_lock.acquire()
    for store in list(_stores):
        store.lock_for_fork()
        _stores_locked_for_fork.append(store)


def _unlock_stores_after_fork() -> None:
    while _stores_locked_for_fork:
        _stores_locked_for_fork.pop().unlock_after_fork()
    _stores_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock_stores_before_fork,
        after_in_parent=_unlock_stores_after_fork,
        after_in_child=_unlock_stores_after_fork,
    )
