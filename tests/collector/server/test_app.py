"""Starting and stopping the collector."""

import itertools
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from tests.collector.helpers import (
    CALLS_PER_BATCH,
    LONG_RUNNING_SQL,
    build_batch_request,
    count_calls_by_batch,
)
from tests.support.commands import CollectorProcess, run_toolgauge
from tests.support.waiting import wait_until
from toolgauge_collector import Connection, ToolgaugeError
from toolgauge_collector.storage.local_store import LocalStore

PORT_OPTIONS = ["--http-port", "--grpc-port", "--dashboard-port"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_the_collector_dashboard_and_running_queries(db, signal_number):
    with CollectorProcess(db, dashboard=True) as collector, ThreadPoolExecutor() as pool:

        def is_dashboard_up():
            with suppress(httpx.TransportError):
                return httpx.get(collector.dashboard_url, trust_env=False).is_success

        wait_until(is_dashboard_up)
        assert collector.post(build_batch_request(1)).status_code == 200
        running_query = pool.submit(Connection(collector.url).sql, LONG_RUNNING_SQL)
        time.sleep(0.3)
        assert collector.stop(signal_number) == 0
        assert isinstance(running_query.exception(), ToolgaugeError)
        assert not is_dashboard_up()
    assert [path.name for path in db.parent.iterdir()] == [db.name]
    assert count_calls_by_batch(collector.connection) == {1: CALLS_PER_BATCH}


@pytest.mark.parametrize("option", PORT_OPTIONS)
def test_port_in_use_error_names_the_option(db, option):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port_by_option = dict.fromkeys(PORT_OPTIONS, 0) | {option: listener.getsockname()[1]}
        port_args = itertools.chain(*port_by_option.items())
        message = run_toolgauge("serve", "--db", db, *port_args, expected_exit_code=2).stderr
    assert f"Port {port_by_option[option]} is in use" in message
    assert option in message


def test_second_collector_fails_with_the_url_of_the_first(collector):
    port_args = ["--http-port", 0, "--grpc-port", 0]
    result = run_toolgauge("serve", "--db", collector.db, *port_args, expected_exit_code=2)
    assert collector.url in result.stderr


def test_restart_after_a_crash_waits_for_a_reader_and_ignores_its_stale_owner_file(collector):
    def is_port_bound():
        with (
            suppress(ConnectionError),
            socket.create_connection(("127.0.0.1", httpx.URL(collector.url).port)),
        ):
            return True

    collector.stop(signal.SIGKILL)
    with ThreadPoolExecutor() as pool:
        with closing(LocalStore(collector.db, read_only=True)):
            restart = pool.submit(collector.start)
            wait_until(is_port_bound)
            time.sleep(0.5)  # The collector now finds the file locked, and reads the owner file again.
        try:
            restart.result(timeout=60)
            assert collector.post(build_batch_request(1)).status_code == 200
        finally:
            collector.process.kill()
