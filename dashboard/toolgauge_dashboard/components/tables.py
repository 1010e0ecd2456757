"""HTML tables that scroll horizontally inside a border."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from markupsafe import Markup

from toolgauge_dashboard.components.html import render_tag


class TableColumn(NamedTuple):
    """A column's header, and the CSS class of its cells."""

    title: object
    css_class: str = ""


def create_numeric_column(title: object) -> TableColumn:
    """Return a right-aligned column."""
    return TableColumn(title, "num")


def render_table(
    columns: Sequence[TableColumn | str], rows: Iterable[Sequence[object]], css_class: str = ""
) -> Markup:
    """Return a table. Each of `rows` has one value for each of `columns`, where a string is a title."""
    table_columns = [TableColumn(column) if isinstance(column, str) else column for column in columns]
    body_rows = [render_tag("tr", render_cells(table_columns, row)) for row in rows]
    return render_table_with_body(table_columns, render_tag("tbody", body_rows), css_class)


def render_cells(columns: Sequence[TableColumn], values: Sequence[object]) -> list[Markup]:
    """Return a `<td>` for each of `values`, with the CSS class of its column."""
    return [
        render_tag(f"td.{column.css_class}", value) for column, value in zip(columns, values, strict=True)
    ]


def render_table_with_body(columns: Sequence[TableColumn], body: object, css_class: str = "") -> Markup:
    """Return a table around `body`, which is one or more `<tbody>` elements."""
    header_cells = [render_tag(f"th.{column.css_class}", column.title, scope="col") for column in columns]
    header = render_tag("thead", render_tag("tr", header_cells))
    return render_tag("div.frame", render_tag(f"table.{css_class}", header, body))
