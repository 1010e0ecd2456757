"""Escapes untrusted text, so that a terminal or a Markdown renderer displays it literally."""

import polars as pl

_NAMED_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
# Control characters, which start terminal escape sequences, then line separators and bidirectional controls.
_UNPRINTABLE_CODE_POINTS = (*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
_ESCAPE_SEQUENCES = {
    character: _NAMED_ESCAPES.get(character, ascii(character)[1:-1])
    for character in map(chr, _UNPRINTABLE_CODE_POINTS)
}


def escape_terminal_column(column: pl.Expr) -> pl.Expr:
    """Replace each unprintable character with its backslash escape."""
    return column.str.replace_many(_ESCAPE_SEQUENCES)


def escape_terminal_text(text: str) -> str:
    """Replace each unprintable character, including a newline, with its backslash escape."""
    return text.translate(str.maketrans(_ESCAPE_SEQUENCES))


def escape_markdown_column(column: pl.Expr) -> pl.Expr:
    """Escape each value so that it creates no markup, link, mention or table cell."""
    return (
        escape_terminal_column(column)
        # An underscore inside a word is not emphasis, and tool names are more readable without a backslash.
        .str.replace_all(r"[\\`*\[\]<>|~&$]|\b_|_\b|://", r"\$0")
        .str.replace_all(r"__", r"_\_")
        .str.replace_all(r"(?i)(www)\.", r"$1\.")
        # Code hosts detect mentions and references after rendering, so only a zero-width space prevents them.
        .str.replace_all(r"([@#])(\w)", "$1&#8203;$2")
    )


def escape_markdown_text(text: str) -> str:
    """Escape `text` as `escape_markdown_column` does."""
    return str(pl.select(escape_markdown_column(pl.lit(text))).item())
