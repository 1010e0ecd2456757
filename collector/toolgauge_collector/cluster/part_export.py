"""Writing one collector's observations to its directory in a shared directory, as parts and a manifest."""

from pathlib import Path
from typing import NamedTuple

import duckdb
import polars as pl

from toolgauge_collector.atomic_write import write_atomically
from toolgauge_collector.cluster import manifest
from toolgauge_collector.cluster.manifest import ExportedPart, ExportManifest
from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.storage import key_index, packs
from toolgauge_collector.storage.sql import run_query

_ROW_GROUP_ROWS = 50_000  # Small, because a run that spans two parts needs few rows of the second.


class ExportReport(NamedTuple):
    """The result of an export to a shared directory."""

    directory: Path
    part_count: int
    written_part_count: int


def export_parts(query: packs.QueryFunction, directory: Path) -> ExportReport:
    """Write the parts that changed since the last export to `directory`, then publish its manifest.

    Args:
        query: Runs SQL on one snapshot of the collector's database.
        directory: The collector's own directory.

    Raises:
        ToolgaugeError: `directory` holds the export of another database.
        OSError: A write failed. Readers still see the previous export.
    """
    database_id, prune_count = query("SELECT database_id, prunings FROM internal.format").row(0)
    previous_manifest = manifest.read_manifest(directory, ExportManifest)
    if previous_manifest and previous_manifest.database_id != database_id:
        raise ToolgaugeError(
            f"{directory} holds the export of another database. "
            "Choose another --collector name, or delete that directory."
        )
    directory.mkdir(parents=True, exist_ok=True)
    previous_parts = previous_manifest.parts if previous_manifest else []
    existing_parts = {
        (part.block, part.fingerprint): part
        for part in previous_parts
        if (directory / part.file_name).exists()
    }
    parts, written_part_count = [], 0
    for block, fingerprint in packs.list_id_blocks(query, manifest.PART_ROWS).iter_rows():
        if part := existing_parts.get((block, fingerprint)):
            parts.append(part)
        elif part := _write_part(query, directory, block, fingerprint):
            parts.append(part)
            written_part_count += 1
    declared_tools = dict(query("FROM internal.declared_tools").iter_rows())
    manifest.publish_manifest(
        directory,
        ExportManifest(database_id, prune_count, parts, declared_tools),
        {part.file_name for part in parts},
        {part.file_name for part in previous_parts},
    )
    return ExportReport(directory, len(parts), written_part_count)


def _write_part(
    query: packs.QueryFunction, directory: Path, block: int, fingerprint: int
) -> ExportedPart | None:
    """Write the file of `block`, unless the block has no observations."""
    first_id = block * manifest.PART_ROWS
    rows = packs.read_id_range(query, first_id, first_id + manifest.PART_ROWS - 1).drop("pack")
    if rows.is_empty():
        return None
    with duckdb.connect() as engine:
        run_id_hashes = run_query(
            engine, f"SELECT {key_index.RUN_ID_HASH_SQL} AS run_id_key FROM rows", rows=rows.select("run_id")
        )
    first_received = rows.select(pl.min("received_at").dt.epoch() / 1e6).item()
    part = ExportedPart(block, rows.height, fingerprint, first_received)
    with write_atomically(directory / part.file_name) as temporary_path:
        rows = rows.with_columns(*run_id_hashes, pl.col("id") - first_id)
        rows.write_parquet(temporary_path, row_group_size=_ROW_GROUP_ROWS)
    return part
