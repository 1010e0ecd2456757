"""Loopback ports for test servers and for connections that must be refused."""

import socket
from contextlib import contextmanager


@contextmanager
def reserve_closed_port():
    """Yield a port that is bound but not listening, so it refuses connections."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


def find_free_port():
    """Return a port that is unused at the time of the call."""
    with reserve_closed_port() as port:
        return port
