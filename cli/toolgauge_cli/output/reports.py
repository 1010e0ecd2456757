"""Prints reports: rounded and with units as a table or Markdown, unrounded as JSON or CSV."""

import json
import shutil
import sys
import textwrap
from collections.abc import Sequence
from functools import partial

import click
import polars as pl

from toolgauge_analytics import Attribution, Comparison
from toolgauge_analytics.metrics.registry import METRICS, list_table_metrics
from toolgauge_analytics.rendering.blocks import (
    Block,
    HeadingBlock,
    HeadlineBlock,
    ListBlock,
    ParagraphBlock,
    TableBlock,
)
from toolgauge_analytics.rendering.escaping import escape_terminal_text
from toolgauge_analytics.rendering.formatting import (
    VERDICT_SYMBOLS,
    format_percent,
    format_unjudged_tools,
    format_value,
)
from toolgauge_analytics.rendering.markdown import render_markdown
from toolgauge_cli.options import HUMAN_READABLE_FORMATS
from toolgauge_cli.output.tables import format_text_table, print_frame

_VERDICT_COLORS = {"regressed": "red", "improved": "green", "unchanged": "green", "inconclusive": "yellow"}
_MAX_TEXT_WIDTH = 110


def print_report(blocks: Sequence[Block], report: Comparison | Attribution, output_format: str) -> None:
    """Print `report` as JSON or CSV, or its `blocks` as a table or Markdown."""
    if output_format == "json":
        click.echo(json.dumps(report.to_dict(), allow_nan=False))
    elif output_format == "csv":
        print_frame(report.rows, output_format)
    else:
        _print_blocks(blocks, output_format)


def print_verdict_to_stderr(report: Comparison) -> None:
    """Print the headline and the unjudged tools, so that a CI log has them when stdout is redirected."""
    click.echo(escape_terminal_text(report.headline), err=True)
    if report.unjudged_tools:
        click.echo(escape_terminal_text(format_unjudged_tools(report.unjudged_tools)), err=True)


def print_metrics(table: pl.DataFrame, output_format: str) -> None:
    """Print the result of `Data.metrics`. Human-readable formats show only the main metrics."""
    if output_format not in HUMAN_READABLE_FORMATS or table.is_empty():
        print_rows(table, output_format, "No calls match.")
        return
    headers = {metric.name: metric.column_header for metric in list_table_metrics() if metric.column_header}
    metric_columns = [
        pl.Series(header, [format_value(metric, value) for value in table[metric]])
        for metric, header in headers.items()
    ]
    group_columns = [column for column in table if column.name not in METRICS]
    _print_blocks(
        [TableBlock(pl.DataFrame([*group_columns, *metric_columns]), frozenset(headers.values()))],
        output_format,
    )


def print_blame(rows: pl.DataFrame, output_format: str) -> None:
    """Print the result of `Data.blame`. Human-readable formats show a subset of the columns."""
    if output_format in HUMAN_READABLE_FORMATS:
        rows = rows.select(
            "run_id",
            "tool_name",
            "cause",
            pl.Series("share", [format_percent(share) for share in rows["share"]], dtype=pl.String),
            "call_index",
            "error_code",
            likeliest_call=pl.when("likeliest_call").then(pl.lit("yes")),
        )
    print_rows(rows, output_format, "No failed run matches.")


def print_duplicates(rows: pl.DataFrame, output_format: str) -> None:
    """Print the result of `Data.duplicates`. Human-readable formats show a subset of the columns."""
    if output_format in HUMAN_READABLE_FORMATS:
        origin_columns = [name for name in ("service", "environment") if rows[name].n_unique() > 1]
        columns = (
            "release",
            "tool_name",
            "business_key",
            "run_id",
            "call_index",
            "started_at",
            "earlier_run_id",
        )
        rows = rows.select("kind", *origin_columns, *columns)
    print_rows(rows, output_format, "No duplicate or suspected writes.")


def print_rows(rows: pl.DataFrame, output_format: str, empty_message: str) -> None:
    """Print `rows`. Human-readable formats truncate times to seconds, and print `empty_message` if empty."""
    if output_format not in HUMAN_READABLE_FORMATS:
        print_frame(rows, output_format)
    elif rows.is_empty():
        click.echo(empty_message)
    else:
        print_frame(
            rows.with_columns(pl.selectors.datetime().dt.to_string("%Y-%m-%d %H:%M:%SZ")), output_format
        )


def _print_blocks(blocks: Sequence[Block], output_format: str) -> None:
    if output_format == "markdown":
        click.echo(render_markdown(blocks), nl=False)
        return
    sections = [
        _format_block(block).rstrip("\n") + ("\n" if isinstance(block, HeadingBlock) else "\n\n")
        for block in blocks
    ]
    click.echo("".join(sections).rstrip("\n"))


def _format_block(block: Block) -> str:
    match block:
        case HeadlineBlock(text, verdict):
            return click.style(_wrap_text(text), bold=True, fg=_VERDICT_COLORS.get(verdict or ""))
        case HeadingBlock(text):
            return click.style(text, bold=True)
        case ParagraphBlock(text):
            return _wrap_text(text)
        case ListBlock(items):
            lines = []
            for text, details, verdict in items:
                line = _wrap_text(text, f"  {VERDICT_SYMBOLS[verdict]} " if verdict else "  ")
                lines.append(click.style(line, fg=_VERDICT_COLORS[verdict]) if verdict else line)
                lines += [_wrap_text(detail, "      ") for detail in details]
            return "\n".join(lines)
        case TableBlock(cells, right_aligned, title):
            table = format_text_table(cells, right_aligned, styles={"verdict": _color_verdict_cell})
            return f"{click.style(title, bold=True)}\n{table}" if title else table


def _wrap_text(text: str, indent: str = "") -> str:
    """Wrap `text` to the terminal's width. Piped output is not wrapped, so that grep finds a sentence."""
    text = escape_terminal_text(text)
    if not sys.stdout.isatty():
        return indent + text
    fill = partial(textwrap.fill, break_long_words=False, break_on_hyphens=False)
    width = min(shutil.get_terminal_size().columns, _MAX_TEXT_WIDTH)
    return fill(text, width, initial_indent=indent, subsequent_indent=" " * len(indent))


def _color_verdict_cell(cell: str) -> str:
    color = next(
        (_VERDICT_COLORS[verdict] for verdict, symbol in VERDICT_SYMBOLS.items() if cell.startswith(symbol)),
        None,
    )
    return click.style(cell.rstrip(), fg=color)
