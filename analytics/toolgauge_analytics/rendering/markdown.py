"""Renders blocks as Markdown, with all their text escaped."""

from collections.abc import Sequence

import polars as pl

from toolgauge_analytics.rendering.blocks import (
    Block,
    HeadingBlock,
    HeadlineBlock,
    ListBlock,
    ListItem,
    ParagraphBlock,
    TableBlock,
)
from toolgauge_analytics.rendering.escaping import escape_markdown_column, escape_markdown_text
from toolgauge_analytics.rendering.formatting import VERDICT_SYMBOLS

# Code hosts reject a comment of more than about 65,000 characters.
_MAX_TABLE_ROWS = 100


def render_markdown(blocks: Sequence[Block]) -> str:
    return "\n\n".join(_render_block(block).rstrip("\n") for block in blocks) + "\n"


def render_markdown_table(cells: pl.DataFrame, right_aligned: frozenset[str] = frozenset()) -> str:
    """Render a frame of string columns. `right_aligned` has the names of the columns to align right."""
    header = " | ".join(escape_markdown_text(name) for name in cells.columns)
    delimiter = " | ".join("---:" if name in right_aligned else "---" for name in cells.columns)
    row = pl.concat_str(escape_markdown_column(pl.all().fill_null("")), separator=" | ")
    body = cells.select(pl.format("| {} |\n", row).str.join("")).item()
    return f"| {header} |\n| {delimiter} |\n{body}"


def _render_block(block: Block) -> str:
    match block:
        case HeadlineBlock(text, verdict):
            title = f"## {VERDICT_SYMBOLS[verdict]} {verdict.capitalize()}\n\n" if verdict else ""
            return f"{title}**{escape_markdown_text(text)}**"
        case HeadingBlock(text):
            return f"### {escape_markdown_text(text)}"
        case ParagraphBlock(text):
            return escape_markdown_text(text)
        case ListBlock(items):
            return "".join(map(_render_list_item, items))
        case TableBlock():
            return _render_table_block(block)


def _render_list_item(item: ListItem) -> str:
    symbol = f"{VERDICT_SYMBOLS[item.verdict]} " if item.verdict else ""
    subitems = "".join(f"  - {escape_markdown_text(text)}\n" for text in item.subitems)
    return f"- {symbol}{escape_markdown_text(item.text)}\n{subitems}"


def _render_table_block(block: TableBlock) -> str:
    visible_rows = block.cells.head(_MAX_TABLE_ROWS) if block.is_truncatable else block.cells
    table = render_markdown_table(visible_rows, block.right_aligned)
    if omitted_count := block.cells.height - visible_rows.height:
        table += f"\nAnd {omitted_count:,} more.\n"
    if block.collapsed_title:
        return f"<details><summary>{block.collapsed_title}</summary>\n\n{table}\n</details>"
    return table
