"""Runs the dashboard's real process on a free loopback port."""

import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.support.waiting import wait_until
from toolgauge_collector.server import ports
from toolgauge_dashboard.server import launcher


def wait_until_listening(url):
    def is_listening():
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0

    wait_until(is_listening, timeout_seconds=120)


@contextmanager
def serve_dashboard(database, read_token=None):
    """Yield the dashboard's URL once it accepts connections."""
    port = ports.probe_port("127.0.0.1", 0, "")
    with launcher.run_dashboard(database, "127.0.0.1", port, read_token):
        url = f"http://127.0.0.1:{port}"
        wait_until_listening(url)
        yield url
