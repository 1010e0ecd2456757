"""Recognizing host names that refer to this machine. The collector and the dashboard both check them."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    """Return whether `host`, an IP address or a host name, is a loopback address or `localhost`."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(maxsize=16)
def is_local_host_header(host_header: str) -> bool:
    """Check an HTTP `Host` header against DNS rebinding.

    Args:
        host_header: The header's value, with or without a port.

    Returns:
        True if it names this machine by a name that no external DNS server controls.
    """
    try:
        host = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return False
    return is_loopback(host) or host.endswith(".localhost") or host == "host.docker.internal"
