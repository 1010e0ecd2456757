"""`toolgauge import` and `export`: load files into the database, and write its tables to files."""

import json
from pathlib import Path
from typing import Any

import click

from toolgauge_cli.options import db_option, format_option
from toolgauge_collector.errors import ToolgaugeError


@click.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@db_option
@click.option("--release", help="The release of rows that name none.")
@click.option("--service", help="The service of rows that name none.")
@click.option("--skip-bad-rows", is_flag=True, help="Import the valid rows, and list the invalid ones.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read a date like 01/02/2027.")
@click.option("--decimal-mark", type=click.Choice([".", ","]), help="How to read a number like 1,234.")
@format_option
def run_import(files: tuple[str, ...], db: str, output_format: str, **import_options: Any) -> None:
    """Import flat files, OTLP files and chat transcripts, all or nothing.

    A FILE may be a directory, or - for standard input. Example: toolgauge import calls.csv --release 1.4.0
    """
    from dataclasses import asdict

    from toolgauge_analytics.rendering.escaping import escape_terminal_text
    from toolgauge_cli.output.imports import format_import_summary, show_progress_bar
    from toolgauge_collector import Connection, import_files

    with show_progress_bar() as progress:
        report = import_files(Connection(db), files, progress=progress, **import_options)
    for line in (*report.problems, *report.notes):
        click.echo(escape_terminal_text(line), err=True)
    click.echo(json.dumps(asdict(report)) if output_format == "json" else format_import_summary(report))


@click.command("export")
@click.argument("destination", type=click.Path(path_type=Path))
@db_option
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["parquet", "csv", "duckdb"]),
    help="Defaults to DESTINATION's extension, or else parquet.",
)
@click.option("--collector", metavar="NAME", help="Update this collector's parts in a shared directory.")
def run_export(destination: Path, db: str, file_format: Any, collector: str | None) -> None:
    """Write the data as Parquet, CSV or a DuckDB snapshot.

    A directory gets a file for each table; NAME.parquet or NAME.csv gets tool_calls alone; NAME.duckdb
    is a whole database. Example: toolgauge export backup.duckdb
    """
    from toolgauge_collector import Connection, export_data, export_to_shared_directory
    from toolgauge_collector.pluralization import format_count

    if collector is None:
        for path, row_count in export_data(Connection(db), destination, file_format).items():
            click.echo(f"Wrote {format_count(row_count, 'row')} to {path}.")
        return
    if file_format not in (None, "parquet"):
        raise ToolgaugeError(f"--collector writes Parquet, so it takes no other --format, got {file_format}.")
    directory, part_count, written_count = export_to_shared_directory(Connection(db), destination, collector)
    click.echo(
        f"{directory} is up to date: wrote {written_count:,} of its {format_count(part_count, 'part')}."
    )


COMMANDS = [run_import, run_export]
