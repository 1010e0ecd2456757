"""Mapping a file's headers and JSON keys to column names, and column names to their types."""

import re
from functools import lru_cache

import polars as pl

from toolgauge.event import LABEL_PREFIX
from toolgauge_collector.ingest.files import format_1_rows
from toolgauge_collector.schema.columns import get_columns_by_name
from toolgauge_collector.schema.observations import get_polars_type

LABEL_COLUMN_PREFIX = "label."
# An alias is read only if the file has no column with the full name.
COLUMN_ALIASES = {"tool": "tool_name", "status": "result_status", "timestamp": "started_at"}

_COLUMNS = get_columns_by_name()
_NAMES_BY_NORMALIZED_HEADER = {
    name.replace("_", ""): name for name in (*_COLUMNS, "arguments", *COLUMN_ALIASES)
}
_LABEL_HEADER_PATTERN = re.compile(rf"(?i)(?:{re.escape(LABEL_PREFIX)}|labels?\.)(.+)")


@lru_cache(maxsize=4096)
def resolve_column_name(header: str) -> str | None:
    """Return the column name, alias or `label.NAME` for `header`, or None if it matches none.

    Case and punctuation are ignored, so `toolName` and `Tool Name` both give `tool_name`.
    """
    if header.startswith(format_1_rows.COLUMN_PREFIX):
        return header
    if label_match := _LABEL_HEADER_PATTERN.fullmatch(header.strip()):
        return LABEL_COLUMN_PREFIX + label_match[1]
    return _NAMES_BY_NORMALIZED_HEADER.get(re.sub(r"[\W_]", "", header.lower()))


def get_column_type(name: str) -> pl.DataType:
    """Return the type to which the cells of `name`, a result of `resolve_column_name`, are parsed."""
    column = _COLUMNS.get(COLUMN_ALIASES.get(name, name))
    return get_polars_type(column) if column else pl.String()


def get_column_choices(name: str) -> tuple[str, ...]:
    """Return the valid values of the column `name`, or an empty tuple if any text is valid."""
    return _COLUMNS[name].choices if name in _COLUMNS else ()
