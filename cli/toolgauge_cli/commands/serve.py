"""`toolgauge serve` and `demo`: run the collector and the dashboard until interrupted."""

import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from toolgauge_cli.options import CommandFunction, db_option
from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.server import ports

if TYPE_CHECKING:
    import subprocess

    from toolgauge_collector.server.app import ServerInfo


# Each `--NAME-port` option's purpose and default.
_PORT_OPTIONS = {
    "http": ("OTLP over HTTP", 4318),
    "grpc": ("OTLP over gRPC", 4317),
    "dashboard": ("the dashboard", 8501),
}


def _add_listen_options(command: CommandFunction) -> CommandFunction:
    command = click.option("--no-dashboard", is_flag=True, help="Run the collector alone.")(command)
    for name, (purpose, default_port) in reversed(_PORT_OPTIONS.items()):
        command = click.option(
            f"--{name}-port",
            type=click.IntRange(0, 65535),
            metavar="PORT",
            default=default_port,
            show_default=True,
            help=f"The port for {purpose}. 0 picks a free one.",
        )(command)
    return click.option(
        "--host",
        default="127.0.0.1",
        show_default=True,
        help="The address to listen on. Any but loopback needs tokens.",
    )(command)


@click.command("serve")
@db_option
@_add_listen_options
def serve_database(db: str, **listen_options: Any) -> None:
    """Run the collector and the dashboard.

    Example: toolgauge serve --db agent.duckdb
    """
    if "://" in db:
        raise ToolgaugeError(f"serve needs a database path, and --db or $TOOLGAUGE_DB is the URL {db}.")
    _exit_cleanly_on_sigterm()
    _run_servers(Path(db).expanduser().resolve(), open_browser=False, **listen_options)


@click.command("demo")
@_add_listen_options
@click.option("--no-browser", is_flag=True, help="Don't open the dashboard in a browser.")
@click.pass_context
def serve_demo(context: click.Context, /, no_browser: bool, **listen_options: Any) -> None:
    """Show the dashboard on a simulated support agent's releases.

    The data goes into a temporary database. Example: toolgauge demo
    """
    import tempfile
    from datetime import UTC, datetime

    from toolgauge_analytics.sample import write_sample
    from toolgauge_collector import Connection, import_files

    _exit_cleanly_on_sigterm()
    for name, (_, default_port) in _PORT_OPTIONS.items():
        # The demo's database is temporary, so it must not receive real events on the standard OTLP ports.
        is_default = context.get_parameter_source(f"{name}_port") is click.core.ParameterSource.DEFAULT
        if is_default and (
            name != "dashboard" or not ports.is_port_free(listen_options["host"], default_port)
        ):
            listen_options[f"{name}_port"] = 0

    with tempfile.TemporaryDirectory(prefix="toolgauge-demo-") as directory:
        click.echo("Loading simulated data ...")
        database = Path(directory, "demo.duckdb").resolve()
        import_files(Connection(database), write_sample(Path(directory), datetime.now(UTC)))
        _run_servers(database, open_browser=not no_browser, **listen_options)


def _exit_cleanly_on_sigterm() -> None:
    """Raise `SystemExit` on SIGTERM, so that cleanup runs, until the collector installs its own handler."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def _run_servers(
    database: Path,
    host: str,
    http_port: int,
    grpc_port: int,
    dashboard_port: int,
    no_dashboard: bool,
    open_browser: bool,
) -> None:
    from toolgauge_collector.server import app
    from toolgauge_dashboard.server import launcher

    with ExitStack() as stack:

        def print_urls_and_start_dashboard(server_info: "ServerInfo") -> None:
            lines = [
                f"Database   {database}",
                f"OTLP/HTTP  {server_info.http_url}",
                f"OTLP/gRPC  {server_info.grpc_url}",
            ]
            if not no_dashboard:
                port = ports.probe_port(host, dashboard_port, "--dashboard-port")
                process = stack.enter_context(
                    launcher.run_dashboard(database, host, port, server_info.authorizer.tokens.get("read"))
                )
                url = ports.format_local_url(host, port)
                lines.append(f"Dashboard  {url}")
                if open_browser:
                    threading.Thread(
                        target=_open_browser_when_ready, args=(process, url), daemon=True
                    ).start()
            if server_info.authorizer.token_file:
                lines.append(
                    f"Tokens     {server_info.authorizer.token_file} (one to send events, one to read)"
                )
            click.echo("\n".join([*lines, "Press Ctrl-C to stop."]))

        app.serve(database, host, http_port, grpc_port, print_urls_and_start_dashboard)


def _open_browser_when_ready(dashboard_process: "subprocess.Popen[bytes]", url: str) -> None:
    import socket
    import time
    import webbrowser
    from urllib.parse import urlsplit

    url_parts = urlsplit(url)
    while dashboard_process.poll() is None:
        try:
            socket.create_connection((url_parts.hostname, url_parts.port or 80)).close()
        except OSError:
            time.sleep(0.1)
        else:
            webbrowser.open(url)
            return


COMMANDS = [serve_demo, serve_database]
