"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

CommandFunction = TypeVar("CommandFunction", bound=Callable[..., Any])

# The values of `--format` that get rounded numbers and summary sentences.
HUMAN_READABLE_FORMATS = ("table", "markdown")

db_option = click.option(
    "--db",
    envvar="TOOLGAUGE_DB",
    default="toolgauge.duckdb",
    show_default=True,
    show_envvar=True,
    metavar="PATH|URL",
    help="The database file, a collector's URL, or a directory that collectors export to.",
)

scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="A Dask scheduler whose workers do the work on a shared directory. By default $TOOLGAUGE_SCHEDULER.",
)

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv", "markdown"]),
    default="table",
    show_default=True,
    help="How to print the result.",
)
