"""`toolgauge sql`: runs a user's read-only SQL statement."""

import sys

import click

from toolgauge_cli.options import db_option, format_option
from toolgauge_collector.limits import QUERY_TIMEOUT_SECONDS

_MAX_TIMEOUT_SECONDS = 86_400


@click.command("sql")
@click.argument("query")
@db_option
@format_option
@click.option(
    "--timeout",
    "timeout_seconds",
    type=click.FloatRange(0, _MAX_TIMEOUT_SECONDS, min_open=True),
    default=QUERY_TIMEOUT_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="The query's deadline.",
)
def run_query(query: str, db: str, output_format: str, timeout_seconds: float) -> None:
    """Run one read-only SQL statement over tool_calls, runs and tool_pauses.

    A QUERY of - is read from standard input. Example: toolgauge sql "SELECT count(*) FROM tool_calls"
    """
    from toolgauge_cli.output.tables import print_frame
    from toolgauge_collector import Connection

    rows = Connection(db).sql(sys.stdin.read() if query == "-" else query, timeout_seconds=timeout_seconds)
    print_frame(rows, output_format)


COMMANDS = [run_query]
