"""Lists the releases in the store."""

import re

import polars as pl

from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS, Scope


def list_releases(catalog: pl.DataFrame, scope: Scope) -> pl.DataFrame:
    """Return the releases oldest first. Those without timestamps come first, in natural sort order."""
    releases = (
        catalog.filter(scope.build_dimension_filter(ORIGIN_COLUMNS))
        .group_by(*ORIGIN_COLUMNS, "release")
        .agg(
            pl.min("first_seen"),
            pl.max("last_seen"),
            pl.col("calls", "runs", "runs_with_outcome", "failed_runs").sum().cast(pl.Int64),
        )
    )
    natural_keys = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in releases["release"]]
    return releases.sort("first_seen", pl.Series(natural_keys, dtype=pl.String), "release", *ORIGIN_COLUMNS)
