"""`toolgauge tools declare`: stores the side-effect level of tools whose events omit it."""

import click

from toolgauge.event import SIDE_EFFECTS
from toolgauge_cli.options import db_option


@click.command("declare")
@click.argument("tool_names", nargs=-1, required=True, metavar="TOOL...")
@click.option(
    "--side-effect",
    type=click.Choice(SIDE_EFFECTS),
    default="write_high",
    show_default=True,
    help="Their level.",
)
@db_option
def declare_side_effect(tool_names: tuple[str, ...], side_effect: str, db: str) -> None:
    """Say that tools are writes where their events don't, so that duplicates are found.

    It holds for stored calls and future ones. Example: toolgauge tools declare create_refund
    """
    from toolgauge_collector import Connection
    from toolgauge_collector.pluralization import format_count

    connection = Connection(db)
    connection.declare_side_effects(dict.fromkeys(tool_names, side_effect))
    for tool_name in tool_names:
        call_count = connection.sql(
            "SELECT count(*) FROM tool_calls WHERE tool_name = $name", {"name": tool_name}
        ).item()
        click.echo(f"{tool_name} is {side_effect} ({format_count(call_count, 'call')} stored so far).")


COMMANDS = [declare_side_effect]
