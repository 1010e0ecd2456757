"""Binding TCP ports, with errors that name the option to change, and formatting their addresses."""

import errno
import socket

from toolgauge_collector.errors import ToolgaugeError

_LOOPBACK_BY_WILDCARD_ADDRESS = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}


def open_listener(host: str, port: int, option: str) -> socket.socket:
    """Return a listening socket. Raises `ToolgaugeError`, which names the port's `option`, on failure."""
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise create_port_in_use_error(port, option) from None
        raise ToolgaugeError(
            f"Can't listen on {format_address(host, port)}: {error.strerror}. Check --host and {option}."
        ) from None


def create_port_in_use_error(port: int, option: str) -> ToolgaugeError:
    return ToolgaugeError(
        f"Port {port} is in use, perhaps by another collector. "
        f"Stop that program, or choose another port with {option}."
    )


def probe_port(host: str, port: int, option: str) -> int:
    """Bind and release a port, for a server that opens its own socket.

    Args:
        host: The address to bind.
        port: The port to check, or 0 to find a free one.
        option: The command-line option that sets the port, for the error message.

    Returns:
        The port that was bound.

    Raises:
        ToolgaugeError: The port can't be bound.
    """
    with open_listener(host, port, option) as listener:
        return int(listener.getsockname()[1])


def is_port_free(host: str, port: int) -> bool:
    """Return whether `port` can be bound on `host`."""
    try:
        return probe_port(host, port, "") == port
    except ToolgaugeError:
        return False


def format_address(host: str, port: int) -> str:
    """Return `host:port`, with brackets around an IPv6 address."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def format_local_url(host: str, port: int) -> str:
    """Return the URL at which this machine reaches a server that listens on `host` and `port`."""
    return f"http://{format_address(_LOOPBACK_BY_WILDCARD_ADDRESS.get(host, host), port)}"
