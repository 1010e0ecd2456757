"""The console script's entry point. It must be importable without the `server` extra."""

import os
import sys
from importlib.util import find_spec

_SERVER_MODULES = ("click", "duckdb", "polars", "ptars", "streamlit")


def main() -> None:
    """Run the command, or exit with 2 if the `server` extra is not installed."""
    if not all(find_spec(module_name) for module_name in _SERVER_MODULES):
        print(
            'The toolgauge command needs the server extra: pip install "toolgauge[server]"', file=sys.stderr
        )
        raise SystemExit(2)

    # polars' jemalloc returns freed pages to the OS within a second. The resulting page faults cost about
    # 10% of the CPU time, so keep the pages for 10 seconds.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:10000,muzzy_decay_ms:0")
    from toolgauge_cli.app import app

    app(prog_name="toolgauge")
