"""The document model of a report: blocks of unescaped text, which the terminal and Markdown each render."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import polars as pl

# Code hosts reject a comment of more than about 65,000 characters.
_MAX_LIST_ITEMS = 20


class HeadlineBlock(NamedTuple):
    text: str
    verdict: str | None = None


class HeadingBlock(NamedTuple):
    text: str


class ParagraphBlock(NamedTuple):
    text: str


class ListItem(NamedTuple):
    text: str
    subitems: Sequence[str] = ()
    verdict: str | None = None


class ListBlock(NamedTuple):
    items: Sequence[ListItem]

    def truncate(self) -> "ListBlock":
        """Return a list in which the items beyond `_MAX_LIST_ITEMS` are replaced by their count."""
        omitted_count = len(self.items) - _MAX_LIST_ITEMS
        if omitted_count <= 0:
            return self
        return ListBlock([*self.items[:_MAX_LIST_ITEMS], ListItem(f"And {omitted_count:,} more.")])


class TableBlock(NamedTuple):
    """A table.

    Attributes:
        cells: String columns, named by their headers.
        right_aligned: The headers of the columns to align right.
        collapsed_title: If set, Markdown collapses the table under this title.
        is_truncatable: Whether Markdown may omit the last rows of a long table.
    """

    cells: pl.DataFrame
    right_aligned: frozenset[str]
    collapsed_title: str | None = None
    is_truncatable: bool = False

    @classmethod
    def from_rows(
        cls, headers: Sequence[str], rows: Iterable[Sequence[str]], right_aligned: Iterable[str]
    ) -> Self:
        cells = pl.DataFrame(list(rows), dict.fromkeys(headers, pl.String), orient="row")
        return cls(cells, frozenset(right_aligned))


Block = HeadlineBlock | HeadingBlock | ParagraphBlock | ListBlock | TableBlock
