"""Polling for a condition that another thread or process makes true."""

import time

POLL_INTERVAL_SECONDS = 0.01


def wait_until(predicate, timeout_seconds=60):
    """Poll `predicate` and return its first truthy result. Fail the test after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"{predicate} is still false after {timeout_seconds} seconds"
        time.sleep(POLL_INTERVAL_SECONDS)
    return result
