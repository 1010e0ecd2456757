"""How errors of real database drivers and of Stripe affect retries, idempotency keys and the breaker."""

import socket
import sqlite3
import threading
from contextlib import closing

import psycopg
import pymysql
import pytest
import redis
import sqlalchemy
import stripe
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.faulty_services import HttpService
from tests.support.gateway_tools import register_write_tool
from tests.support.ports import reserve_closed_port
from tests.support.real_clients import create_stripe_sender


def connect_with_sqlalchemy(dialect, port):
    sqlalchemy.create_engine(f"{dialect}://user@127.0.0.1:{port}/db").connect()


DRIVERS = {
    "psycopg": lambda port: psycopg.connect(host="127.0.0.1", port=port, user="user"),
    "pymysql": lambda port: pymysql.connect(host="127.0.0.1", port=port, user="user"),
    "redis": lambda port: redis.Redis("127.0.0.1", port, retry=Retry(NoBackoff(), 0)).incr("count"),
    "sqlalchemy_postgres": lambda port: connect_with_sqlalchemy("postgresql+psycopg", port),
    "sqlalchemy_mysql": lambda port: connect_with_sqlalchemy("mysql+pymysql", port),
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_refused_connection_retries_a_read_and_releases_a_single_request_write(gateway, clock, driver):
    with reserve_closed_port() as port:
        register_write_tool(
            gateway, lambda: DRIVERS[driver](port), name="read", side_effect="read", retries=2
        )
        register_write_tool(gateway, lambda: DRIVERS[driver](port), single_request=True)
        assert gateway.call("read").retry_count == 2
        assert not gateway.call("write", idempotency_key="k").outcome_unknown


@pytest.mark.parametrize(("driver", "retry_count"), [("pymysql", 0), ("redis", 0), ("redis", 1)])
def test_lost_connection_holds_the_key(gateway, driver, retry_count):
    """The server accepts one connection, closes it and stops listening, so a retry is refused."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]

    def drop_connection():
        with listener:
            connection, _ = listener.accept()
        connection.close()

    def increment_counter():
        return redis.Redis("127.0.0.1", port, retry=Retry(NoBackoff(), retry_count)).incr("count")

    threading.Thread(target=drop_connection, daemon=True).start()
    register_write_tool(
        gateway,
        increment_counter if driver == "redis" else lambda: DRIVERS[driver](port),
        single_request=True,
    )
    assert gateway.call("write", idempotency_key="k").outcome_unknown


def test_locked_sqlite_database_retries_a_read_and_holds_a_write(gateway, clock, tmp_path):
    def insert_row():
        with closing(sqlite3.connect(tmp_path / "app.db", timeout=0)) as connection:
            connection.execute("CREATE TABLE items (id)")

    with closing(sqlite3.connect(tmp_path / "app.db")) as lock_holder:
        lock_holder.execute("BEGIN EXCLUSIVE")
        register_write_tool(gateway, insert_row, name="read", side_effect="read", retries=2)
        register_write_tool(gateway, insert_row, single_request=True)
        assert gateway.call("read").retry_count == 2
        assert gateway.call("write", idempotency_key="k").outcome_unknown


def test_constraint_violation_does_not_open_breaker(gateway):
    def insert_null():
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript("CREATE TABLE items (id NOT NULL); INSERT INTO items VALUES (NULL)")

    register_write_tool(gateway, insert_null, single_request=True, breaker=(1, 30))
    assert [gateway.call("write", idempotency_key="k").error_code for _ in range(2)] == ["IntegrityError"] * 2


@pytest.mark.parametrize("single_request", [False, True])
def test_declined_card_does_not_open_breaker(gateway, monkeypatch, single_request):
    monkeypatch.setattr(stripe, "enable_telemetry", False)
    service = HttpService(closed_port=None)
    service.scripts["write-0-0-0"] = ["402"]
    send = create_stripe_sender(service.url, has_retries=True)
    register_write_tool(
        gateway, lambda: send("write-0-0-0", 60), single_request=single_request, breaker=(1, 30)
    )
    service.start_listening()
    try:
        results = [gateway.call("write", idempotency_key=key) for key in "ab"]
    finally:
        service.stop_listening()
    assert isinstance(results[0].exception, stripe.CardError)
    outcomes = [(result.error_code, result.outcome_unknown) for result in results]
    assert outcomes == [("http_402", not single_request)] * 2
