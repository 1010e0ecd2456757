"""Migrations of an idempotency store: interrupted, concurrent, and beside a format 1 process."""

import json
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from hashlib import sha256

import pytest
import redis

import toolgauge
from tests.support.gateway_tools import register_write_tool
from toolgauge._gateway.idempotency.stores.factory import open_store

# Both stores derive records once for each format 1 record, in the middle of the migration.
INTERRUPTED_MIGRATION_SCRIPT = """
import itertools, os, signal, sys
from toolgauge._gateway.idempotency.stores import format_2
derive_records, call_count = format_2.derive_records, itertools.count()
def derive_or_exit(*arguments):
    if next(call_count) == 700:
        os.kill(os.getpid(), signal.SIGKILL)
    return derive_records(*arguments)
format_2.derive_records = derive_or_exit
from toolgauge._gateway.idempotency.stores.factory import open_store
open_store(sys.argv[1]).get("name")
"""


def hash_parts(*parts):
    return sha256(json.dumps(parts).encode()).hexdigest()[:40]


SCOPE_ID = hash_parts("shop", None)


class Format1Client:
    """Writes records with the statements of a connected format 1 process."""

    def __init__(self, url):
        self.db = self.client = None
        if url.startswith("redis://"):
            self.client = redis.Redis.from_url(url)
            self.client.set("toolgauge:format", 1)
            return
        self.db = sqlite3.connect(url, isolation_level=None)
        self.db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = OFF;
            CREATE TABLE records (name TEXT PRIMARY KEY, value TEXT NOT NULL, label TEXT, expires_at REAL);
            PRAGMA application_id = {int.from_bytes(b"tgky")};
            PRAGMA user_version = 1;
        """)

    def put_records(self, records):
        pipeline = self.client and self.client.pipeline(transaction=False)
        for name, value, label in records:
            if self.db:
                expires_at = None if label else time.time() + 3600
                self.db.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", (name, value, label, expires_at))
                continue
            pipeline.hset(f"toolgauge:{name}", mapping={"value": value, "label": label or ""})
            if label:
                pipeline.zadd("toolgauge:labels", {f"{label} toolgauge:{name}": 0})
            else:
                pipeline.expire(f"toolgauge:{name}", 3600)
        if self.client:
            pipeline.execute()

    def set_format(self, format_version):
        if self.db:
            self.db.execute(f"PRAGMA user_version = {format_version}")
        else:
            self.client.set("toolgauge:format", format_version)

    def dump_store(self):
        if self.db:
            return list(self.db.iterdump()), self.db.execute("PRAGMA user_version").fetchall()
        return {key: self.client.dump(key) for key in self.client.scan_iter()}

    def close(self):
        (self.db or self.client).close()


def create_record(key, item, state="done", status="success", claimed_at=1.0):
    stored_result = {
        "status": status,
        "error_code": None,
        "hint": None,
        "message": key,
        "degrade_reason": None,
    }
    record = {
        "scope": SCOPE_ID,
        "tenant": None,
        "tool": "write",
        "key": key,
        "business_key": item,
        "run_id": None,
        "fingerprint": sha256(f'[{{"item":"{item}"}},[]]'.encode()).hexdigest(),
        "owner": key,
        "state": state,
        "claimed_at": claimed_at,
        "active_until": claimed_at,
        "answer": stored_result | {"value": None} if state == "done" else None,
        "format": 1,
    }
    label = None if state == "done" else f"write/{SCOPE_ID}/{hash_parts(None, 'write', item)}"
    return f"key:{hash_parts(SCOPE_ID, None, 'write', key)}", json.dumps(record), label


@pytest.fixture
def format_1_client(store):
    with closing(Format1Client(store)) as client:
        yield client


@pytest.fixture
def populated_store(store, format_1_client):
    format_1_client.put_records(
        create_record(f"key-{index}", str(index), "done" if index % 10 else "unknown")
        for index in range(1000)
    )
    return store


def create_item_writer(store, service="shop"):
    gateway = toolgauge.Gateway(store, service=service)
    register_write_tool(gateway, business_key="item")
    return lambda key, item: gateway.call("write", {"item": item}, idempotency_key=key)


def assert_all_records_apply(store):
    gateway = toolgauge.Gateway(store, service="shop")
    register_write_tool(gateway, business_key="item")
    held_keys = sorted(write.key for write in gateway.unsettled())
    assert held_keys == sorted(f"key-{index}" for index in range(0, 1000, 10))
    for index in range(1000):
        result = gateway.check(toolgauge.Proposal("write", {"item": str(index)}, idempotency_key="fresh"))
        assert result.idempotency_outcome == ("replayed" if index % 10 else "in_flight")


def test_migration_resumes_after_sigkill(populated_store, format_1_client):
    initial_dump = format_1_client.dump_store()
    exit_code = subprocess.run(
        [sys.executable, "-c", INTERRUPTED_MIGRATION_SCRIPT, populated_store]
    ).returncode
    assert exit_code == -signal.SIGKILL
    # SQLite rolls back; Redis has moved some of the records, and resumes.
    assert (format_1_client.dump_store() == initial_dump) == bool(format_1_client.db)
    assert_all_records_apply(populated_store)


def test_concurrent_clients_all_see_a_migrated_store(populated_store):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(
            lambda index: create_item_writer(populated_store)(f"fresh-{index}", str(index)),
            [1, 333, 666, 999],
        )
        assert [result.idempotency_outcome for result in results] == ["replayed"] * 4
    assert_all_records_apply(populated_store)


def test_business_key_index_prefers_a_success_to_a_later_failure(store, format_1_client):
    statuses = ["error", "success", "error"]
    format_1_client.put_records(
        create_record(f"key-{index}", "x", "done", status, index) for index, status in enumerate(statuses)
    )
    result = create_item_writer(store)("fresh", "x")
    assert (result.status, result.message) == ("success", "key-1")


def test_migrated_records_keep_their_expiry(store, format_1_client):
    format_1_client.put_records([create_record("k", "x")])
    open_store(store).get("name")
    if format_1_client.db:
        rows = format_1_client.db.execute("SELECT expires_at FROM records WHERE label IS NULL")
        ttls = [expires_at - time.time() for (expires_at,) in rows]
    else:
        ttls = [
            format_1_client.client.ttl(key) for key in format_1_client.client.keys("toolgauge:record:[ki]*")
        ]
    assert ttls == pytest.approx([3600, 3600], abs=600)


def test_worker_without_setup_finds_a_format_1_scope(store, format_1_client):
    format_1_client.put_records([create_record("k", "x")])
    assert create_item_writer(store, service=None)("k", "x").idempotency_outcome == "replayed"


def test_corrupt_record_blocks_only_its_own_key(store, format_1_client):
    format_1_client.put_records([(create_record("corrupt", "y")[0], "{", None), create_record("k", "x")])
    write = create_item_writer(store)
    assert (write("corrupt", "y").error_code, write("k", "x").status) == ("store_unavailable", "success")


def test_connected_format_1_process_cannot_claim_a_key(store, format_1_client):
    open_store(store).get("name")
    with pytest.raises((sqlite3.IntegrityError, redis.ResponseError)):
        format_1_client.put_records([create_record("k", "x", "running")])
    assert create_item_writer(store)("k", "x").idempotency_outcome == "new"


def test_claim_blocked_during_a_redis_migration_holds_no_key(redis_server):
    with closing(Format1Client(redis_server.url)) as format_1_client:
        format_1_client.put_records(
            create_record(f"key-{index}", str(index), "running") for index in range(1000)
        )
        subprocess.run([sys.executable, "-c", INTERRUPTED_MIGRATION_SCRIPT, redis_server.url])
        with pytest.raises(redis.ResponseError):
            format_1_client.put_records([create_record("k", "x", "running")])
    assert create_item_writer(redis_server.url)("k", "x").idempotency_outcome == "new"
    assert len(toolgauge.Gateway(redis_server.url, service="shop").unsettled()) == 1000


def test_format_1_write_in_progress_stores_its_result_in_sqlite(tmp_path):
    path = str(tmp_path / "keys.db")
    with closing(Format1Client(path)) as format_1_client:
        format_1_client.put_records([create_record("k", "x", "running")])
        open_store(path).get("name")
        format_1_client.put_records([create_record("k", "x")])
    assert create_item_writer(path)("fresh", "x").idempotency_outcome == "replayed"


@pytest.mark.parametrize("is_connected", [False, True])
def test_newer_format_rejects_writes_and_is_left_unchanged(store, format_1_client, is_connected):
    write = create_item_writer(store)
    if is_connected:
        assert write("first", "x").ok
    format_1_client.set_format(99)
    initial_dump = format_1_client.dump_store()
    result = write("second", "y")
    assert result.error_code == "store_unavailable"
    assert "format 99" in result.hint
    assert "`pip install --upgrade toolgauge` and restart this process" in result.hint
    assert format_1_client.dump_store() == initial_dump
