"""The filter that selects a report's calls and runs, and the dimensions that it can filter and group by."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self, TypedDict

import polars as pl

from toolgauge_collector import ToolgaugeError, parse_time
from toolgauge_collector.schema.sanitization import list_stored_key_forms

LABEL_PREFIX = "label."
# The origin of a call or run is its service and environment.
ORIGIN_COLUMNS = ("service", "environment")
TOOL_DIMENSIONS = ("tool_name", "tool_version", "side_effect")
DIMENSIONS = (*ORIGIN_COLUMNS, "release", "model", *TOOL_DIMENSIONS)
# The value of the `service` or `environment` filter that pools all services or environments.
POOLED = "*"


class Filters(TypedDict, total=False):
    """The keyword arguments that select a report's calls and runs.

    Attributes:
        service: A service name, "" for the rows that name none, or "*" to pool all services.
        environment: The same, for environments.
        labels: The label values that a call or run must have, by label name.
        since: The inclusive lower bound on `started_at`: a datetime (UTC if naive), an ISO 8601 string, or
            an age such as "24h". Rows without a start time match no bound.
        until: The exclusive upper bound on `started_at`, in the same forms.
    """

    service: str | None
    environment: str | None
    labels: Mapping[str, str] | None
    since: datetime | str | None
    until: datetime | str | None


@dataclass(frozen=True)
class Scope:
    """Validated filters, in a hashable form.

    Attributes:
        where: Each filtered dimension with its allowed values, sorted. The value "" matches NULL.
        since: The inclusive lower bound on `started_at`.
        until: The exclusive upper bound on `started_at`.
        pooled: The origin columns whose values the user asked to pool.
    """

    where: tuple[tuple[str, tuple[str, ...]], ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    pooled: tuple[str, ...] = ()

    @classmethod
    def from_filters(cls, filters: Filters) -> Self:
        if unknown_names := sorted(set(filters) - set(Filters.__annotations__)):
            raise TypeError(f"unexpected keyword argument {unknown_names[0]!r}")
        origin = {"service": filters.get("service"), "environment": filters.get("environment")}
        where: dict[str, tuple[str, ...]] = {
            name: (str(value),) for name, value in origin.items() if value not in (None, POOLED)
        }
        for name, value in (filters.get("labels") or {}).items():
            where[LABEL_PREFIX + name] = list_stored_key_forms(str(value))
        bounds = {"since": filters.get("since"), "until": filters.get("until")}
        since, until = (None if value is None else parse_time(value, name) for name, value in bounds.items())
        if since and until and since >= until:
            raise ToolgaugeError(f"since ({since.isoformat()}) must be before until ({until.isoformat()}).")
        pooled = tuple(name for name, value in origin.items() if value == POOLED)
        return cls(tuple(sorted(where.items())), since, until, pooled)

    @property
    def dimensions(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.where)

    def get_values(self, dimension: str) -> tuple[str, ...] | None:
        """Return the allowed values of `dimension`, or None if it is not filtered."""
        return dict(self.where).get(dimension)

    def restrict(self, dimension: str, *values: str | None) -> Self:
        """Return a copy that allows only those of `values` that this scope allows for `dimension`."""
        allowed_values = self.get_values(dimension)
        new_values = {value or "" for value in values}
        if allowed_values is not None:
            new_values.intersection_update(allowed_values)
        where = dict(self.where) | {dimension: tuple(sorted(new_values))}
        return replace(self, where=tuple(sorted(where.items())))

    def remove_filter(self, dimension: str) -> Self:
        """Return a copy that allows every value of `dimension`."""
        return replace(self, where=tuple((name, values) for name, values in self.where if name != dimension))

    def build_dimension_filter(self, dimensions: Iterable[str]) -> pl.Expr:
        """Return the conditions on `dimensions` only, for a frame that lacks the other columns."""
        selected_dimensions = set(dimensions)
        conditions = [
            pl.col(name).fill_null("").is_in(pl.Series(values, dtype=pl.String).implode())
            for name, values in self.where
            if name in selected_dimensions
        ]
        return pl.all_horizontal(True, *conditions)

    def build_time_filter(self) -> pl.Expr:
        started_at = pl.col("started_at")
        lower_bound = [started_at >= self.since] if self.since else []
        upper_bound = [started_at < self.until] if self.until else []
        return pl.all_horizontal(True, *lower_bound, *upper_bound)

    def build_filter(self) -> pl.Expr:
        return self.build_dimension_filter(self.dimensions) & self.build_time_filter()


def validate_dimension(name: str, allowed_names: tuple[str, ...] = DIMENSIONS) -> str:
    """Return `name` if it is in `allowed_names` or is `label.NAME`. Otherwise raise ToolgaugeError."""
    if name in allowed_names or (name.startswith(LABEL_PREFIX) and name != LABEL_PREFIX):
        return name
    raise ToolgaugeError(
        f"Can't group by {name!r}. Choose from {', '.join(allowed_names)} or {LABEL_PREFIX}NAME."
    )


def get_source_columns(dimensions: Iterable[str]) -> set[str]:
    """Return the stored columns that `dimensions` are read from."""
    return {"labels" if name.startswith(LABEL_PREFIX) else name for name in dimensions}


def add_label_columns(frame: pl.DataFrame, dimensions: Iterable[str]) -> pl.DataFrame:
    """Return `frame` with a column for each `label.NAME` in `dimensions`, parsed from `labels`."""
    names = sorted({name for name in dimensions if name.startswith(LABEL_PREFIX)} - set(frame.columns))
    if not names:
        return frame
    label_texts = frame["labels"].drop_nulls().unique()
    label_sets = [json.loads(text) for text in label_texts]
    return frame.with_columns(
        pl.col("labels")
        .replace_strict(
            label_texts,
            pl.Series(
                [labels.get(name.removeprefix(LABEL_PREFIX)) for labels in label_sets], dtype=pl.String
            ),
            default=None,
            return_dtype=pl.String,
        )
        .alias(name)
        for name in names
    )
