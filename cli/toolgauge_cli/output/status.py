"""The output of `toolgauge status`."""

import click
import msgspec

from toolgauge_cli.output.tables import print_frame
from toolgauge_collector import DatabaseStatus
from toolgauge_collector.pluralization import format_count


def print_status(status: DatabaseStatus, output_format: str) -> None:
    """Print the database's totals and the ingest counters. CSV output has only the counters."""
    if output_format == "json":
        fields = status._asdict() | {"counters": status.counters.to_dicts(), "advice": status.advice}
        click.echo(msgspec.json.encode(fields).decode())
        return
    if output_format == "csv":
        print_frame(status.counters, output_format)
        return
    bullet = "- " if output_format == "markdown" else ""
    click.echo("".join(f"{bullet}{line}\n" for line in _format_summary_lines(status)))
    if status.counters.height:
        print_frame(status.counters, output_format)
    if status.advice:
        click.echo(("\n" if status.counters.height else "") + status.advice)


def _format_summary_lines(status: DatabaseStatus) -> list[str]:
    totals = f"{format_count(status.calls, 'call')} and {format_count(status.runs, 'run')}"
    if status.last_call_at:
        totals += f", the last call at {status.last_call_at:%Y-%m-%d %H:%M:%S} UTC"
    collector = status.collector or ("those that export here" if status.is_shared else "not running")
    return [f"Database   {status.database}", f"Collector  {collector}", f"Stored     {totals}"]
