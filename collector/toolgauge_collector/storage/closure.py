"""Computing the closure of some observations: all those that could change how they resolve.

Two observations are related if they share a trace, a run id, or a conversation that is paused or resumed.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import polars as pl

from toolgauge_collector.storage import key_index, packs
from toolgauge_collector.storage.sql import Cursor, run_query

# Takes the values to look up in each key column, and the rows found so far. Yields rows with such a value.
RowFinder = Callable[[Mapping[str, pl.Series], pl.DataFrame], Iterable[pl.DataFrame]]

MAX_RELATED_ROWS = 120_000
MIN_SEED_ROWS = 64


def iter_related_rows(find_rows: RowFinder, seed_rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield each row of the transitive closure of `seed_rows` once, without the seed rows themselves."""
    visited_rows, frontier = seed_rows, seed_rows
    visited_keys = {column: seed_rows[column].clear() for column in key_index.KEY_COLUMNS}
    while frontier.height:
        new_keys = {}
        for column, visited_values in visited_keys.items():
            values = frontier[column].drop_nulls().unique()
            new_keys[column] = values.filter(~values.is_in(visited_values.implode()))
            visited_keys[column] = pl.concat([visited_values, new_keys[column]])
        if not any(map(len, new_keys.values())):
            return
        frontier = seed_rows.clear()
        for rows in find_rows(new_keys, visited_rows):
            new_rows = rows.filter(~rows["id"].is_in(visited_rows["id"].implode()))
            if new_rows.height:
                new_rows = new_rows.select(seed_rows.columns)
                frontier = pl.concat([frontier, new_rows])
                yield new_rows
        visited_rows = pl.concat([visited_rows, frontier])


def iter_closures(cursor: Cursor, seed_rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield the closure of the stored `seed_rows`, in batches that resolve independently and fit in memory.

    The number of seeds in a batch adapts, because one seed can have many related rows: a late grade is
    related to its whole run.
    """
    seed_count = seed_rows.height
    while seed_rows.height:
        frames, related_count = [seed_rows.head(seed_count)], 0
        for rows in iter_related_rows(partial(_find_rows_in_packs, cursor), frames[0]):
            frames.append(rows)
            related_count += rows.height
            if related_count > MAX_RELATED_ROWS and seed_count > MIN_SEED_ROWS:
                seed_count //= 2
                break
        else:
            closure = pl.concat(frames)
            seed_rows = seed_rows.slice(seed_count)
            if seed_rows.height:
                seed_rows = seed_rows.filter(~seed_rows["id"].is_in(closure["id"].implode()))
            if related_count < MAX_RELATED_ROWS // 4:
                seed_count *= 2
            yield closure


def _find_rows_in_packs(
    cursor: Cursor, keys: Mapping[str, pl.Series], visited_rows: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    candidate_packs, linked_conversations = key_index.find_packs(cursor, keys)
    # A pack with as many visited rows as it has observations need not be read again.
    visited_counts = visited_rows["pack"].value_counts(name="observations").cast(pl.Int64)
    unread_packs = candidate_packs.join(visited_counts, on=visited_counts.columns, how="anti")
    has_key = pl.any_horizontal(
        pl.col(column).is_in(values.implode())
        for column, values in {**keys, "conversation": linked_conversations}.items()
    )
    for rows in packs.read_packs(partial(run_query, cursor), unread_packs["pack"]):
        yield rows.filter(has_key)
