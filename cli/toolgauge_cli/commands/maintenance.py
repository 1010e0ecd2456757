"""`toolgauge status` and `prune`: inspect the database, and delete old data."""

import click

from toolgauge_cli.options import db_option, format_option


@click.command("status")
@db_option
@format_option
def show_status(db: str, output_format: str) -> None:
    """Show what is stored, and what the collector received, ignored and rejected.

    Example: toolgauge status
    """
    from toolgauge_cli.output.status import print_status
    from toolgauge_collector import Connection, read_status

    print_status(read_status(Connection(db)), output_format)


@click.command("prune")
@click.option(
    "--before", required=True, metavar="TIME", help="A date or time (UTC by default), or an age like 90d."
)
@db_option
def delete_old_runs(before: str, db: str) -> None:
    """Delete the runs that ended before a time, with their calls.

    Example: toolgauge prune --before 90d
    """
    from toolgauge_collector import Connection
    from toolgauge_collector.pluralization import format_count

    deleted = Connection(db).prune_runs(before)
    click.echo(
        f"Deleted {format_count(deleted['calls'], 'call')} and {format_count(deleted['runs'], 'run')}."
    )


COMMANDS = [show_status, delete_old_runs]
