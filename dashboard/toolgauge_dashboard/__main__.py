"""The dashboard's process, `python -m toolgauge_dashboard HOST PORT`, which `server.launcher` starts."""

import os
import sys
import threading
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware

from toolgauge_dashboard.server.auth import AuthMiddleware
from toolgauge_dashboard.server.config import STREAMLIT_OPTIONS


def _exit_when_stdin_closes() -> None:
    """The parent process holds the other end of stdin, so EOF means that it has exited."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(0)


def _run_cache_warmer() -> None:
    # Imported in this thread, so that loading the analytics package does not delay the server's start.
    from toolgauge_dashboard.server import cache_warmer

    cache_warmer.run_cache_warmer()


def main(host: str, port: str) -> None:
    """Serve the dashboard on `host` and `port` until the parent process exits."""
    threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()
    threading.Thread(target=_run_cache_warmer, daemon=True).start()
    app = st.App(Path(__file__).with_name("app.py"), middleware=[Middleware(AuthMiddleware, int(port))])
    app.run(config={**STREAMLIT_OPTIONS, "server.address": host, "server.port": int(port)})


if __name__ == "__main__":
    main(*sys.argv[1:])
