"""The numbered migrations of a SQLite store. A new file runs all of them."""

import sqlite3
import time
from collections.abc import Callable
from typing import Final

from toolgauge._gateway.idempotency.stores.format_2 import derive_records
from toolgauge._gateway.idempotency.stores.protocol import StoreError, check_format_version

_APPLICATION_ID: Final = int.from_bytes(b"tgky")


def _create_format_1(connection: sqlite3.Connection) -> None:
    connection.execute(
        "CREATE TABLE records (name TEXT PRIMARY KEY, value TEXT NOT NULL, label TEXT, expires_at REAL)"
    )
    connection.execute("CREATE INDEX by_label ON records (label) WHERE label IS NOT NULL")
    connection.execute("CREATE INDEX by_expiry ON records (expires_at) WHERE expires_at IS NOT NULL")
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")


def _migrate_to_format_2(connection: sqlite3.Connection) -> None:
    connection.execute("CREATE TEMP TABLE derived (name, value, label, expires_at, priority)")
    rows = connection.execute(
        "SELECT * FROM records WHERE expires_at IS NULL OR expires_at > ?", (time.time(),)
    )
    connection.executemany(
        "INSERT INTO derived VALUES (?, ?, ?, ?, ?)",
        (
            (
                record.name,
                record.value,
                record.label,
                expires_at if record.expires_with_source else None,
                record.priority,
            )
            for name, value, label, expires_at in rows
            for record in derive_records(name, value, label)
        ),
    )
    # With max(), SQLite takes the other columns from the row that has the maximum.
    connection.execute(
        "INSERT INTO records SELECT name, value, label, expires_at "
        "FROM (SELECT *, max(priority) FROM derived GROUP BY name)"
    )
    connection.execute("DROP TABLE derived")
    # A format 1 process checks the format only when it connects, and its claims would bypass the index.
    # It may still update an unsettled record, so that a write in progress can store its result.
    connection.execute(
        """CREATE TRIGGER reject_format_1 BEFORE INSERT ON records
        WHEN NEW.value LIKE '%"format": 1}'
            AND NOT EXISTS (SELECT 1 FROM records WHERE name = NEW.name AND label IS NOT NULL)
        BEGIN SELECT RAISE(ABORT, 'a newer toolgauge migrated the store; upgrade this process'); END"""
    )


# MIGRATIONS[n] upgrades format n to format n + 1. A released migration never changes.
MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [_create_format_1, _migrate_to_format_2]


def read_format_version(connection: sqlite3.Connection) -> int:
    """Return the store's format version. Raise `StoreError` if it is newer than this version supports."""
    version: int = connection.execute("PRAGMA user_version").fetchall()[0][0]
    check_format_version(version)
    return version


def apply_migrations(connection: sqlite3.Connection, path: str) -> None:
    """Run the pending migrations in one transaction, which also excludes concurrent openers."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if connection.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID:
            current_format = read_format_version(connection)
        elif connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            raise StoreError(f"{path} is another application's database. Give the store its own file")
        else:
            current_format = 0
        for version, migration in enumerate(MIGRATIONS[current_format:], current_format + 1):
            migration(connection)
            connection.execute(f"PRAGMA user_version = {version}")
