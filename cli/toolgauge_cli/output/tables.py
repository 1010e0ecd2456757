"""Prints a data frame of any schema as a table, JSON, CSV or Markdown."""

import sys
from collections.abc import Callable, Mapping

import click
import polars as pl
from rich.cells import cell_len, set_cell_size

from toolgauge_analytics.rendering.escaping import escape_terminal_column, escape_terminal_text
from toolgauge_analytics.rendering.markdown import render_markdown_table
from toolgauge_collector.csv_escaping import to_csv

_COLUMN_SEPARATOR = "  "
_MAX_TERMINAL_CELL_WIDTH = 60
# polars panics when it formats a date beyond this, such as DuckDB's `infinity`.
_MAX_DAYS_FROM_EPOCH = 90_000_000
_TICKS_PER_DAY = {"ms": 86_400_000, "us": 86_400_000_000}

CellStyle = Callable[[str], str]


def print_frame(frame: pl.DataFrame, output_format: str) -> None:
    """Print `frame` to stdout. On a terminal, control characters are escaped and long cells truncated."""
    if output_format == "json":
        # polars writes NaN and infinities, which JSON cannot represent, as null.
        text = _convert_columns(frame, _cast_to_json_type).write_json() + "\n"
    elif not frame.width:
        return
    elif output_format == "csv":
        text = to_csv(_stringify_non_numeric_columns(frame))
    elif output_format == "markdown":
        text = render_markdown_table(_stringify_columns(frame), _find_numeric_columns(frame))
    else:
        max_cell_width = _MAX_TERMINAL_CELL_WIDTH if sys.stdout.isatty() else None
        text = format_text_table(
            _stringify_columns(frame), _find_numeric_columns(frame), max_cell_width=max_cell_width
        )
    if output_format in ("json", "csv") and sys.stdout.isatty():
        text = "\n".join(escape_terminal_text(line) for line in text.splitlines()) + "\n"
    # `color=True` stops click from stripping ANSI escape sequences from piped data.
    click.echo(text, nl=False, color=True)


def format_text_table(
    cells: pl.DataFrame,
    right_aligned: frozenset[str] = frozenset(),
    *,
    max_cell_width: int | None = None,
    styles: Mapping[str, CellStyle] | None = None,
) -> str:
    """Format `cells` as an aligned plain-text table with a header.

    Args:
        cells: A frame whose columns are all strings.
        right_aligned: The names of the columns to align right.
        max_cell_width: The width, in terminal cells, at which a value is truncated. None sets no limit.
        styles: For each column name, a function that colors a cell. It is applied after padding.

    Returns:
        The table, ending in a newline.
    """
    columns = {}
    for index, column in enumerate(cells):
        texts = pl.Series([column.name]).append(column).to_frame("text")
        padded = _pad_cells(texts, column.name in right_aligned, max_cell_width)
        body = padded[1:]
        if styles and column.name in styles:
            body = pl.Series([styles[column.name](cell) for cell in body], dtype=pl.String)
        columns[str(index)] = pl.Series([padded[0], "─" * cell_len(padded[0])]).append(body)
    line = pl.concat_str(pl.all(), separator=_COLUMN_SEPARATOR).str.strip_chars_end(" ")
    return f"{pl.DataFrame(columns).select(line.str.join(chr(10))).item()}\n"


def _pad_cells(texts: pl.DataFrame, is_right_aligned: bool, max_cell_width: int | None) -> pl.Series:
    text = texts.select(escape_terminal_column(pl.col("text").fill_null(""))).to_series()
    if max_cell_width:
        too_long = text.filter(text.str.len_bytes() > max_cell_width).unique()
        truncated = {
            cell: set_cell_size(cell, max_cell_width - 1) + "…"
            for cell in too_long
            if cell_len(cell) > max_cell_width
        }
        text = text.replace(truncated) if truncated else text
    # Only non-ASCII text needs measuring: a CJK character is two terminal cells wide.
    non_ascii = text.filter(text.str.len_bytes() != text.str.len_chars()).unique()
    cell = pl.col("text")
    width = cell.replace_strict(
        non_ascii,
        [cell_len(text_value) for text_value in non_ascii],
        default=cell.str.len_chars(),
        return_dtype=pl.Int64,
    )
    length = width.max() - width + cell.str.len_chars()
    padded = cell.str.pad_start(length) if is_right_aligned else cell.str.pad_end(length)
    return text.to_frame().select(padded).to_series()


def _find_numeric_columns(frame: pl.DataFrame) -> frozenset[str]:
    return frozenset(name for name, dtype in frame.schema.items() if dtype.is_numeric())


def _convert_columns(frame: pl.DataFrame, convert: Callable[[pl.Expr, pl.DataType], pl.Expr]) -> pl.DataFrame:
    # Each column is renamed first, because polars reads a name such as `*` or `^a$` as a pattern.
    return pl.DataFrame(
        {
            column.name: column.to_frame("value").select(convert(pl.col("value"), column.dtype)).to_series()
            for column in frame
        }
    )


def _stringify_non_numeric_columns(frame: pl.DataFrame) -> pl.DataFrame:
    return _convert_columns(
        frame, lambda value, dtype: value if dtype.is_numeric() else _cast_to_text(value, dtype)
    )


def _stringify_columns(frame: pl.DataFrame) -> pl.DataFrame:
    return _convert_columns(frame, _cast_to_text)


def _cast_to_text(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_numeric():
        return value.cast(pl.String)
    converted = _cast_to_json_type(value, dtype)
    if dtype.is_nested():
        encoded = pl.struct(v=converted).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
        return pl.when(value.is_not_null()).then(encoded)
    if isinstance(dtype, pl.Datetime):
        return converted.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    if isinstance(dtype, pl.Duration | pl.Time):
        return converted.dt.to_string("iso")
    return converted.cast(pl.String)


def _cast_to_json_type(value: pl.Expr, dtype: object) -> pl.Expr:
    """Recursively cast the types that polars cannot write as JSON, or would write as strings."""
    match dtype:
        case pl.Binary():
            return value.bin.encode("hex")
        case pl.Decimal(scale=scale):
            return value.cast(pl.Float64 if scale else pl.Int128)
        case pl.Date():
            return pl.when(value.to_physical().is_between(-_MAX_DAYS_FROM_EPOCH, _MAX_DAYS_FROM_EPOCH)).then(
                value
            )
        case pl.Datetime(time_unit=unit) if unit in _TICKS_PER_DAY:
            limit = _MAX_DAYS_FROM_EPOCH * _TICKS_PER_DAY[unit]
            return pl.when(value.to_physical().is_between(-limit, limit)).then(value)
        case pl.List(inner=inner):
            return value.list.eval(_cast_to_json_type(pl.element(), inner))
        case pl.Array(inner=inner):
            return value.arr.to_list().list.eval(_cast_to_json_type(pl.element(), inner))
        case pl.Struct(fields=fields) if fields:
            converted = (
                _cast_to_json_type(value.struct[index], field.dtype).alias(field.name)
                for index, field in enumerate(fields)
            )
            return pl.when(value.is_not_null()).then(pl.struct(converted))
        case pl.Map(key=pl.DataType() as key, value=inner):
            entry = pl.struct(
                key=_cast_to_text(pl.element().struct.field("key"), key).fill_null("null"),
                value=_cast_to_json_type(pl.element().struct.field("value"), inner),
            )
            return value.map.entries().list.eval(entry).list.to_map()
    return value
