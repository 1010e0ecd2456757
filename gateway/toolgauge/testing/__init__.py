"""Utilities for testing an agent's tools: event capture, fault injection and idempotency assertions.

They do not require pytest. With pytest, `pytest_plugins = ["toolgauge.testing"]` adds the fixtures.
PYTEST_DONT_REWRITE
"""

from toolgauge.testing._capture import CallEvent, Events, RunEvent, capture
from toolgauge.testing._faults import (
    Fault,
    connection_lost,
    empty_result,
    rate_limited,
    server_error,
    timeout,
)
from toolgauge.testing._sandbox import Sandbox

__all__ = [
    "CallEvent",
    "Events",
    "Fault",
    "RunEvent",
    "Sandbox",
    "capture",
    "connection_lost",
    "empty_result",
    "rate_limited",
    "server_error",
    "timeout",
]

pytest_plugins = ["toolgauge.testing._fixtures"]
