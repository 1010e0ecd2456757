"""The SQLite store: unusable files, permissions, expiry, checkpoints and closing."""

import sqlite3
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.gateway_tools import assert_store_unavailable
from tests.support.waiting import wait_until
from toolgauge._gateway.idempotency.stores.factory import open_store
from toolgauge._gateway.idempotency.stores.sqlite import SQLiteStore


def test_no_connection_can_write_during_a_checkpoint(tmp_path, monkeypatch):
    """SQLite's WAL-reset bug occurs only if a checkpoint overlaps another connection's write."""
    path, connect, lock_states = tmp_path / "keys ?#%.db", sqlite3.connect, []

    def probe_write_lock(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(path, timeout=0)) as writer:
                try:
                    writer.execute("BEGIN IMMEDIATE")
                    lock_states.append("free")
                except sqlite3.OperationalError as error:
                    lock_states.append(error.sqlite_errorname)

    def connect_with_trace(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(probe_write_lock)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_trace)
    store = SQLiteStore(str(path))
    for index in range(250):
        store.compare_and_swap(str(index), None, "value")
    assert lock_states == ["SQLITE_BUSY"] * 2
    assert store._connection.execute("PRAGMA wal_autocheckpoint").fetchall() == [(0,)]


def test_write_ahead_log_stays_bounded_under_concurrent_writers(tmp_path):
    path = tmp_path / "keys.db"
    stores = [SQLiteStore(str(path)) for _ in range(2)]

    # SQLite's write lock is not fair: the barrier keeps one writer from starving the other past its timeout.
    barrier = threading.Barrier(2, timeout=60)

    def write_records(store_index):
        for index in range(1500):
            if index % 50 == 0:
                barrier.wait()
            stores[store_index].compare_and_swap(f"{store_index}-{index}", None, "x" * 3000)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_records, range(2)))
    # Without checkpoints, 3,000 commits of three pages or more need over 36 MB.
    assert (tmp_path / "keys.db-wal").stat().st_size < 18e6
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT count(*) FROM records").fetchall() == [(3000,)]
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_unusable_file_rejects_writes_and_is_left_unchanged(tmp_path, payments):
    assert "missing" in assert_store_unavailable(tmp_path / "missing" / "keys.db", payments)
    (tmp_path / "notes.txt").write_text("my notes " * 100)
    assert "not a database" in assert_store_unavailable(tmp_path / "notes.txt", payments)
    assert (tmp_path / "notes.txt").read_text() == "my notes " * 100
    with closing(sqlite3.connect(tmp_path / "app.db")) as db:
        db.execute("CREATE TABLE users (name)")
    assert "another application's database" in assert_store_unavailable(tmp_path / "app.db", payments)


def test_store_files_are_owner_only_and_a_newer_format_rejects_writes(tmp_path, payments):
    path = tmp_path / "keys.db"
    open_store(str(path)).compare_and_swap("a", None, "1")
    assert {stat.S_IMODE(store_file.stat().st_mode) for store_file in tmp_path.glob("keys.db*")} == {0o600}
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    assert "newer toolgauge" in assert_store_unavailable(path, payments)


def test_expired_records_are_deleted_from_the_file(tmp_path):
    store = open_store(str(tmp_path / "keys.db"))
    store.compare_and_swap("old", None, "1", ttl=0.01)
    wait_until(lambda: store.get("old") is None)
    store.compare_and_swap("new", None, "1", ttl=60)
    with closing(sqlite3.connect(tmp_path / "keys.db")) as db:
        assert db.execute("SELECT name FROM records").fetchall() == [("new",)]


@pytest.mark.parametrize("path", [":memory:", "keys.db"])
@pytest.mark.parametrize("cleanup", ["del gateway; gc.collect()", "pass"], ids=["collected", "at exit"])
def test_connection_is_closed_with_its_gateway(tmp_path, path, cleanup):
    script = f"import gc, toolgauge; gateway = toolgauge.Gateway({path!r}); gateway.pending(); {cleanup}"
    process = subprocess.run([sys.executable, "-X", "dev", "-c", script], cwd=tmp_path, capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")
