"""The interface of a job: a function from one slice of calls and runs to a small, mergeable summary.

A summary is a few named tables. In each, the Float64 columns are measures and the other columns are the key.
Merging groups rows by key and sums each measure, unless the job declares another function for it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, Self

import polars as pl

from toolgauge_analytics.engine.scope import Scope

Summary = dict[str, pl.DataFrame]
MergeFunctions = Mapping[str, Callable[[pl.Expr], pl.Expr]]


class Job(Protocol):
    """A pure function of one slice. It is hashable, to key the cache, and picklable, to run on a worker."""

    @property
    def scope(self) -> Scope: ...

    @property
    def columns(self) -> set[str]:
        """The columns that the job reads. Each is loaded from whichever of the two tables has it."""

    @property
    def only_tool(self) -> str | None:
        """The only tool whose calls the job needs, if any. Other tools' calls may then be omitted."""

    def with_scope(self, scope: Scope) -> Self: ...

    def merge_summaries(self, summaries: Sequence[Summary]) -> Summary: ...

    def __hash__(self) -> int: ...

    def __call__(self, calls: pl.DataFrame, runs: pl.DataFrame) -> Summary: ...


@dataclass(frozen=True)
class ScopedJob:
    """The base class of jobs. A subclass adds `columns` and `__call__`.

    Attributes:
        merge_functions: The aggregation, by column name, of each measure that is not merged by summing.
    """

    scope: Scope
    merge_functions: ClassVar[MergeFunctions] = {}

    @property
    def only_tool(self) -> str | None:
        return None

    def with_scope(self, scope: Scope) -> Self:
        return replace(self, scope=scope)

    def merge_summaries(self, summaries: Sequence[Summary]) -> Summary:
        """Return the summary of all the slices that `summaries` cover."""
        if len(summaries) == 1:
            return summaries[0]
        return collect_summary(
            {name: self._merge_tables([summary[name] for summary in summaries]) for name in summaries[0]}
        )

    def _merge_tables(self, tables: list[pl.DataFrame]) -> pl.LazyFrame:
        measures = [name for name, dtype in tables[0].schema.items() if dtype == pl.Float64]
        keys = [name for name in tables[0].columns if name not in measures]
        for name in measures:
            # Summing a minimum or a maximum would give a wrong result with no error.
            if name.startswith(("min_", "max_")) and name not in self.merge_functions:
                raise TypeError(f"{type(self).__name__}.merge_functions has no entry for measure {name!r}")
        return (
            pl.concat(table.lazy() for table in tables)
            .group_by(keys)
            .agg(self.merge_functions.get(name, pl.Expr.sum)(pl.col(name)) for name in measures)
            .select(tables[0].columns)
        )


def collect_summary(tables: dict[str, pl.LazyFrame]) -> Summary:
    return dict(zip(tables, pl.collect_all(tables.values()), strict=True))


def sum_measures(**measures: pl.Expr) -> list[pl.Expr]:
    """Return an aggregation for each of `measures`: its sum, as Float64."""
    return [value.cast(pl.Float64).sum().alias(name) for name, value in measures.items()]


def count_rows(name: str) -> pl.Expr:
    """Return an aggregation called `name`: the row count, as Float64."""
    return pl.len().cast(pl.Float64).alias(name)
