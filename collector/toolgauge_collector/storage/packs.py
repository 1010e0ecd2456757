"""Storing observations in packs. A pack is a Parquet blob of thousands of observations in the database.

Only the resolver reads observations, and rarely, so this avoids writing fifty columns through DuckDB twice.
A pack's id is the lowest id of its observations.

Stored names: the table `pieces` has a pack's chunks (`piece`) and their indexes (`place`), and the table
`notes` has its metadata rows.
"""

import io
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from toolgauge_collector.schema.observations import (
    KIND_DROP_COUNT,
    KIND_IMPORT,
    OBSERVATION_SCHEMA,
    conform_to_schema,
)
from toolgauge_collector.storage import key_index
from toolgauge_collector.storage.ddl import PACK_TABLES
from toolgauge_collector.storage.sql import Cursor, drop_null_columns, insert_rows, run_query

# Runs a SELECT on a cursor or a snapshot.
QueryFunction = Callable[[str], pl.DataFrame]

PACK_ROWS = 16_384
SMALL_PACK_ROWS = 2048  # Below this size, Parquet's fixed overhead is significant.
COMPACTION_MIN_PACKS = 32
READ_BATCH_PACKS = 16
# DuckDB reads, rewrites and frees whole row groups, and sizes them in rows. Short chunks keep them small.
_CHUNK_BYTES = 128
# Compaction merges only packs in the same block of this many ids, so that an id range stays in few packs.
_COMPACTION_BLOCK_IDS = 1 << 16
_METADATA_KINDS = [KIND_DROP_COUNT, KIND_IMPORT]
_METADATA_COLUMNS = ("kind", "service", "quantity", "started_at", "trace_key", "span_key", "parent_key")

# The time that pruning compares with its cutoff. It is NULL for import records, which are never pruned.
RETENTION_TIME = pl.when(pl.col("kind") != KIND_IMPORT).then(pl.coalesce("started_at", "received_at"))


class Pack(NamedTuple):
    id: int
    parquet: bytes


def assign_ids(observations: pl.DataFrame, first_id: int) -> pl.DataFrame:
    """Add the columns `id`, which counts up from `first_id`, and `received_at`, which is the current time."""
    ids = np.arange(first_id, first_id + observations.height)
    received_at = pl.Series("received_at", np.full(len(ids), time.time_ns() // 1000))
    return observations.hstack([pl.Series("id", ids), received_at.cast(OBSERVATION_SCHEMA["started_at"])])


def encode_pack(observations: pl.DataFrame) -> Pack:
    """Encode `observations`, which must be sorted by `id`."""
    frame = drop_null_columns(observations)
    frame = frame.drop("pack") if "pack" in frame.columns else frame
    frame.write_parquet(buffer := io.BytesIO(), compression_level=1, statistics=False)
    return Pack(observations["id"][0], buffer.getvalue())


def decode_packs(packs: Iterable[Pack]) -> pl.DataFrame:
    """Return every observation column of `packs`, with `id`, `received_at` and `pack`."""
    return _concat_and_conform(
        pl.scan_parquet(pack.parquet).with_columns(pack=pl.lit(pack.id, pl.Int64)) for pack in packs
    )


def store_packs(
    cursor: Cursor, encoded_packs: Sequence[Pack], unpacked_batches: Sequence[pl.DataFrame]
) -> pl.DataFrame:
    """Store `encoded_packs`, and `unpacked_batches` (sorted by `id`) in new packs. Return all their rows."""
    pack_frames = []
    if unpacked_batches:
        unpacked_rows = _concat_and_conform([pl.concat(unpacked_batches, how="diagonal_relaxed").lazy()])
        pack_frames = _add_pack_ids(unpacked_rows.iter_slices(PACK_ROWS))
    observations = pl.concat([decode_packs(encoded_packs), *pack_frames])
    _insert_packs(cursor, [*encoded_packs, *map(encode_pack, pack_frames)], observations)
    return observations


def store_observations(cursor: Cursor, observations: pl.DataFrame) -> None:
    """Store `observations`, which must be sorted by `id`, in new packs of up to `PACK_ROWS` rows."""
    _store_frames_as_packs(cursor, observations.iter_slices(PACK_ROWS))


def read_packs(query: QueryFunction, pack_ids: Iterable[int]) -> Iterator[pl.DataFrame]:
    """Yield the observations of `pack_ids`, `READ_BATCH_PACKS` packs at a time."""
    sorted_ids = sorted(pack_ids)
    for start in range(0, len(sorted_ids), READ_BATCH_PACKS):
        yield decode_packs(_fetch_packs(query, sorted_ids[start : start + READ_BATCH_PACKS]))


def read_id_range(query: QueryFunction, first_id: int, last_id: int) -> pl.DataFrame:
    """Return the observations from `first_id` to `last_id` inclusive, sorted by `id`."""
    pack_ids = query(f"SELECT pack FROM internal.packs WHERE pack <= {last_id} AND last_id >= {first_id}")
    is_in_range = pl.col("id").is_between(first_id, last_id)
    frames = [rows.filter(is_in_range) for rows in read_packs(query, pack_ids["pack"])]
    return pl.concat(frames or [decode_packs([])]).sort("id")


def list_id_blocks(query: QueryFunction, block_size: int, pack_condition: str = "true") -> pl.DataFrame:
    """List the blocks of `block_size` ids that overlap a pack which satisfies the SQL `pack_condition`.

    Returns:
        The columns `block` (an id divided by `block_size`) and `version`, a hash that changes whenever one
        of the block's packs does.
    """
    return query(
        f"""SELECT block, bit_xor(md5_number_lower(pack || version)) AS version FROM (
            SELECT pack, version, unnest(range(pack // {block_size}, last_id // {block_size} + 1)) AS block
            FROM internal.packs WHERE {pack_condition})
        GROUP BY block ORDER BY block"""
    )


def delete_observations(cursor: Cursor, ids: pl.Series) -> None:
    """Rewrite the packs that contain `ids` without those observations."""
    if ids.is_empty():
        return
    query = partial(run_query, cursor)
    catalog, ids = query("SELECT pack, last_id FROM internal.packs"), ids.sort()
    overlaps_ids = ids.search_sorted(catalog["last_id"], "right") > ids.search_sorted(catalog["pack"], "left")
    for rows in read_packs(query, catalog["pack"].filter(overlaps_ids)):
        is_deleted = rows["id"].is_in(ids.implode())
        if pack_ids := rows["pack"].filter(is_deleted).unique().to_list():
            _delete_packs(cursor, pack_ids)
            remaining_rows = rows.filter(~is_deleted & pl.col("pack").is_in(pack_ids))
            _store_frames_as_packs(cursor, remaining_rows.partition_by("pack"))


def compact_small_packs(cursor: Cursor) -> None:
    """Merge neighbouring small packs. At a low ingest rate, every resolver pass creates one."""
    query = partial(run_query, cursor)
    groups = query(
        f"""SELECT list(pack) FROM internal.packs WHERE observations < {SMALL_PACK_ROWS}
        GROUP BY pack // {_COMPACTION_BLOCK_IDS} HAVING count(*) >= {COMPACTION_MIN_PACKS}"""
    )
    for pack_ids in groups.to_series().to_list():
        rows = pl.concat(read_packs(query, pack_ids)).sort("id")
        _delete_packs(cursor, pack_ids)
        store_observations(cursor, rows)


def build_pack_filter(pack_ids: Sequence[int]) -> str:
    """Return a SQL condition that selects `pack_ids`, with bounds that let DuckDB skip row groups."""
    return f"pack BETWEEN {min(pack_ids)} AND {max(pack_ids)} AND pack IN {list(pack_ids)}"


def _concat_and_conform(frames: Iterable[pl.LazyFrame]) -> pl.DataFrame:
    empty = pl.LazyFrame(schema={"id": pl.Int64, "received_at": pl.Datetime("us", "UTC"), "pack": pl.Int64})
    rows = pl.concat([empty, *frames], how="diagonal_relaxed").collect(engine="in-memory").rechunk()
    return conform_to_schema(rows).with_columns(rows.select("id", "received_at", "pack"))


def _add_pack_ids(frames: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
    return [frame.with_columns(pack=pl.lit(frame["id"][0], pl.Int64)) for frame in frames]


def _store_frames_as_packs(cursor: Cursor, frames: Iterable[pl.DataFrame]) -> None:
    if pack_frames := _add_pack_ids(frames):
        _insert_packs(cursor, list(map(encode_pack, pack_frames)), pl.concat(pack_frames))


def _insert_packs(cursor: Cursor, packs: Sequence[Pack], observations: pl.DataFrame) -> None:
    """Fill `PACK_TABLES`. `observations` are the decoded rows of `packs`."""
    catalog = observations.group_by("pack").agg(
        last_id=pl.max("id"),
        observations=pl.len(),
        oldest=RETENTION_TIME.min(),
        version=pl.lit(secrets.token_hex(8)),
    )
    insert_rows(cursor, "packs", catalog)
    insert_rows(cursor, "pieces", pl.concat(map(_split_into_chunks, packs)))
    metadata_rows = observations.select("pack", *_METADATA_COLUMNS).filter(
        pl.col("kind").is_in(_METADATA_KINDS)
    )
    insert_rows(cursor, "notes", metadata_rows)
    key_index.index_observations(cursor, observations)


def _split_into_chunks(pack: Pack) -> pl.DataFrame:
    offsets = range(0, len(pack.parquet), _CHUNK_BYTES)
    chunks = pl.DataFrame({"piece": [pack.parquet[offset : offset + _CHUNK_BYTES] for offset in offsets]})
    return chunks.with_row_index("place").with_columns(pack=pl.lit(pack.id, pl.Int64))


def _fetch_packs(query: QueryFunction, pack_ids: Sequence[int]) -> list[Pack]:
    chunks = query(f"FROM internal.pieces WHERE {build_pack_filter(pack_ids)}").sort("pack", "place")
    return [
        Pack(pack_chunks["pack"][0], b"".join(pack_chunks["piece"].to_list()))
        for pack_chunks in chunks.partition_by("pack")
    ]


def _delete_packs(cursor: Cursor, pack_ids: Sequence[int]) -> None:
    for table in PACK_TABLES:
        cursor.execute(f"DELETE FROM internal.{table} WHERE {build_pack_filter(pack_ids)}")
