"""Writing CSV whose cells a spreadsheet never evaluates as formulas, and undoing that escaping on import."""

import msgspec
import polars as pl

# Both patterns match leading apostrophes too, so that `unescape_cell` is the exact inverse of escaping.
_FORMULA_PATTERN = r"'*[\s]*[=+\-@\t\r]"

# The cell values that an import reads as NULL.
NULL_LITERALS = ["NULL", "null", "None", "N/A", "n/a", "#N/A", "NaN", "nan", "\\N"]
_NULL_LITERAL_PATTERN = f"'*(?:{'|'.join(map(pl.escape_regex, NULL_LITERALS))})$"


def escape_formula(text: pl.Expr) -> pl.Expr:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return text.str.replace(f"^({_FORMULA_PATTERN})", "'${1}")


def escape_null_literal(text: pl.Expr) -> pl.Expr:
    """Prefix an apostrophe to text in `NULL_LITERALS`, which an import would otherwise read as NULL."""
    return text.str.replace(f"^({_NULL_LITERAL_PATTERN})", "'${1}")


def unescape_cell(text: pl.Expr) -> pl.Expr:
    """Remove the apostrophe that `escape_formula` or `escape_null_literal` added."""
    return text.str.replace(f"^'({_FORMULA_PATTERN}|{_NULL_LITERAL_PATTERN})", "${1}")


def to_csv(frame: pl.DataFrame, *, header: bool = True) -> str:
    """Serialize a frame as CSV, with formulas escaped in its cells and column names.

    Args:
        frame: The rows. Nested, binary and duration columns are written as JSON.
        header: Whether to begin with the column names.

    Returns:
        The CSV text.
    """
    frame = frame.with_columns(
        _encode_as_json(column)
        for column in frame
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration)
    )
    text_columns = pl.selectors.string() | pl.selectors.enum() | pl.selectors.categorical()
    frame = frame.with_columns(escape_formula(text_columns.cast(pl.String)))
    names = pl.DataFrame({"name": frame.columns}, schema={"name": pl.String})
    escaped_names = names.select(escape_formula(pl.col("name")))["name"]
    return frame.rename(dict(zip(frame.columns, escaped_names, strict=True))).write_csv(include_header=header)


def _encode_as_json(column: pl.Series) -> pl.Series:
    json_texts = [
        None if value is None else msgspec.json.encode(value, enc_hook=str).decode()
        for value in column.to_list()
    ]
    return pl.Series(column.name, json_texts, dtype=pl.String)
