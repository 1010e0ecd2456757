"""Checks a report's service, environment and releases against those that the store has."""

from collections.abc import Sequence
from difflib import get_close_matches

import polars as pl

from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS, POOLED, Scope
from toolgauge_analytics.rendering.formatting import format_list
from toolgauge_analytics.reports.releases import list_releases
from toolgauge_collector import ToolgaugeError


def validate_scope(catalog: pl.DataFrame, scope: Scope, releases: Sequence[str]) -> None:
    """Raise ToolgaugeError if `catalog` lacks the scope's service or environment, or any of `releases`."""
    for column in ORIGIN_COLUMNS:
        values = scope.get_values(column)
        if values and catalog.filter(scope.build_dimension_filter([column])).is_empty():
            stored_values = catalog[column].drop_nulls().unique().sort().to_list()
            raise create_unknown_value_error(column, values[0], stored_values)
    stored_releases = list_releases(catalog, scope)["release"].reverse().unique(maintain_order=True).to_list()
    for release in releases:
        if release not in stored_releases:
            raise create_unknown_value_error("release", release, stored_releases, format_origin(scope))


def create_unknown_value_error(
    parameter: str, value: str, valid_values: Sequence[str], context: str = ""
) -> ToolgaugeError:
    """Return an error that names `parameter` and `value`, and lists `valid_values`, closest first."""
    close_matches = get_close_matches(value, valid_values, n=3)
    choices = [repr(choice) for choice in dict.fromkeys([*close_matches, *valid_values])]
    verb = "is" if len(valid_values) == 1 else "are"
    hint = f"There {verb} {format_list(choices)}." if valid_values else "There are none yet."
    return ToolgaugeError(f"Unknown {parameter} {value!r}{f' for {context}' if context else ''}. {hint}")


def format_origin(scope: Scope) -> str:
    """Return the scope's service and environment as a phrase, such as "support-agent in production"."""
    phrases = (
        f"every {column}"
        if column in scope.pooled
        else " and ".join(filter(None, scope.get_values(column) or ()))
        for column in ORIGIN_COLUMNS
    )
    return " in ".join(filter(None, phrases))


def restrict_to_common_origin(
    scope: Scope, frames: Sequence[pl.DataFrame], subject: str
) -> tuple[Scope, list[str]]:
    """Restrict `scope` to the service and environment that all `frames` have, unless it pools them.

    Args:
        scope: The user's filters.
        frames: For each side of the report, rows with its values of `service` and `environment`.
        subject: The name of the sides in an error message.

    Returns:
        The restricted scope, and notes on the choice for the report.

    Raises:
        ToolgaugeError: The service or the environment is ambiguous.
    """
    notes = []
    for column in ORIGIN_COLUMNS:
        if column in scope.pooled:
            continue
        is_in_scope = scope.build_dimension_filter(ORIGIN_COLUMNS)
        value_sets = [set(frame.filter(is_in_scope)[column].fill_null("")) for frame in frames]
        all_values, common_values = set.union(*value_sets), set.intersection(*value_sets)
        names = format_list([repr(value) for value in sorted(common_values or all_values)])
        if len(common_values) == 1:
            scope = scope.restrict(column, *common_values)
            if len(all_values) > 1:
                notes.append(
                    f"Only the {column} {names} is compared, since it is the one that both sides ran in."
                )
        elif (
            not common_values
            and all(len(values) == 1 for values in value_sets)
            and (column != "service" or "" in all_values)
        ):
            notes.append(f"The two sides differ in {column} ({names}), which may explain a difference.")
        else:
            raise ToolgaugeError(
                f"{subject} ran in more than one {column}: {names}. "
                f"Choose one with --{column}, or pool them with --{column} '{POOLED}'."
            )
    return scope, notes
