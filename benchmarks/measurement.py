"""Timing a function, and building a row of results."""

import time
from collections.abc import Callable


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def create_row(
    name: str, value: float, unit: str, peer: str | None = None, peer_value: float | None = None
) -> dict:
    return {"name": name, "value": value, "unit": unit, "peer": peer, "peer_value": peer_value}
