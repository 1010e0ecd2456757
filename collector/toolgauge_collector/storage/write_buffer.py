"""The write buffer (table `inbox`): acknowledged observations that await the resolver, one batch per row.

A batch of a suitable size is encoded directly as a pack. Any other is kept as Arrow IPC, which is faster to
write and to merge with its neighbours.
"""

import io

import polars as pl

from toolgauge_collector.storage import packs
from toolgauge_collector.storage.sql import Cursor, drop_null_columns


def append_batch(database: Cursor, observations: pl.DataFrame) -> None:
    """Insert `observations`, which must have ids, in a single auto-committed statement."""
    is_pack = packs.SMALL_PACK_ROWS <= observations.height <= 2 * packs.PACK_ROWS
    content = packs.encode_pack(observations).parquet if is_pack else _encode_as_arrow(observations)
    with database.cursor() as cursor:
        row = [observations["id"][0], observations.height, is_pack, content]
        cursor.execute("INSERT INTO toolgauge.internal.inbox VALUES (?, ?, ?, ?)", row)


def list_batches(cursor: Cursor) -> list[tuple[int, int]]:
    """Return the first id and the row count of each buffered batch, in id order."""
    return cursor.execute("SELECT pack, observations FROM internal.inbox ORDER BY pack").fetchall()


def move_to_packs(cursor: Cursor, first_ids: list[int]) -> pl.DataFrame:
    """Move the batches that begin at `first_ids` from the buffer to packs, and return their observations."""
    from_clause = f"FROM internal.inbox WHERE {packs.build_pack_filter(first_ids)}"
    rows = cursor.execute(f"SELECT pack, is_pack, content {from_clause} ORDER BY pack").fetchall()
    cursor.execute(f"DELETE {from_clause}")
    encoded_packs = [packs.Pack(first_id, content) for first_id, is_pack, content in rows if is_pack]
    unpacked_batches = [pl.read_ipc_stream(content) for _, is_pack, content in rows if not is_pack]
    return packs.store_packs(cursor, encoded_packs, unpacked_batches)


def _encode_as_arrow(observations: pl.DataFrame) -> bytes:
    drop_null_columns(observations).write_ipc_stream(buffer := io.BytesIO(), compression="lz4")
    return buffer.getvalue()
