"""Starts the dashboard as a child process of the collector."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def run_dashboard(
    database: Path, host: str, port: int, read_token: str | None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start the dashboard's process, and kill it when the context exits.

    Args:
        database: The path of the database file.
        host: The address to listen on.
        port: The port to listen on.
        read_token: The token that users must sign in with, or None for no sign-in.

    Yields:
        The process, which may not be listening yet.
    """
    environment = os.environ | {"TOOLGAUGE_DB": str(database), "TOOLGAUGE_DASHBOARD_TOKEN": read_token or ""}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "toolgauge_dashboard", host, str(port)],
        env=environment,
        stdin=subprocess.PIPE,  # The child exits on EOF, even if this process is killed.
        stdout=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C reaches only this process, which then kills the child.
    ) as process:
        try:
            yield process
        finally:
            process.kill()  # The child has no state to save.
