"""Removal of observations that were received or imported more than once."""

import polars as pl

from toolgauge_collector.resolver.expressions import IS_FROM_FILE, OBSERVATION_KEY
from toolgauge_collector.schema.observations import OBSERVATION_SCHEMA, ORIGIN_SDK


def deduplicate_observations(observations: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each distinct observation.

    Args:
        observations: Rows of `OBSERVATION_SCHEMA`, with the `id` that storage assigned.

    Returns:
        The rows to keep, in no particular order.
    """
    return _drop_reimported_rows(_drop_duplicate_keys(observations))


def _drop_duplicate_keys(observations: pl.DataFrame) -> pl.DataFrame:
    """Choose among spans with equal keys by content, so that arrival order has no effect."""
    is_duplicated = observations.select(pl.struct(OBSERVATION_KEY).is_duplicated()).to_series()
    if not is_duplicated.any():
        return observations
    content = pl.col(OBSERVATION_SCHEMA.names())
    duplicates = observations.filter(is_duplicated).sort(
        IS_FROM_FILE,
        pl.col("origin") != ORIGIN_SDK,
        pl.col("export_key").ne_missing(pl.col("trace_key")),  # Prefer a row known not to be an export.
        # The first import of a file's row is kept, which preserves its position in its run.
        pl.when(~IS_FROM_FILE).then(pl.sum_horizontal(content.is_null())),
        pl.when(~IS_FROM_FILE).then(pl.struct(content).hash()),
        "id",
    )
    # A program that seeds `random` repeats span ids, but at other times and in other releases or runs.
    for distinguishing_columns in (["started_at"], ["release", "run_id"]):
        duplicates = duplicates.unique(
            [*OBSERVATION_KEY, *distinguishing_columns], keep="first", maintain_order=True
        )
    return pl.concat([observations.filter(~is_duplicated), duplicates])


def _drop_reimported_rows(observations: pl.DataFrame) -> pl.DataFrame:
    """Drop file rows that are exports of other rows. Their `span_key` is an index among equal rows."""
    export_keys = observations["export_key"].drop_nulls()
    if export_keys.is_empty():
        return observations
    keys, counts = export_keys.value_counts()
    original_count = pl.col("trace_key").replace_strict(keys, counts, default=0)
    is_stored_form = IS_FROM_FILE & pl.col("export_key").is_null()
    return observations.remove(is_stored_form & (pl.col("span_key") < original_count))
