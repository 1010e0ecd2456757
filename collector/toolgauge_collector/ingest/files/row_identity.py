"""The keys (`trace_key`, `span_key`) of a tabular file's rows, so that a repeated import adds only new rows.

- A call with a trace id and a span id has the keys of that span.
- A row with a run id or a time has its content hash, and its index among the file's rows with that hash.
- Any other row is anonymous, and is identified by its position. A fingerprint of a file's anonymous rows
  is stored, so that a later import can detect that the same file has grown.

Content is hashed in the frozen form of `format_1_rows`, so that changes to redaction, digests or status
rules do not change keys. An export contains the stored form instead. If that differs, its hash is the
row's `export_key`, by which the resolver recognizes the exported copy.
"""

from typing import NamedTuple

import duckdb
import numpy as np
import polars as pl
from numpy.typing import NDArray

from toolgauge_collector.ingest.files import format_1_rows
from toolgauge_collector.schema.observations import (
    IMPORT_FIELD_COLUMNS,
    KIND_ALIAS,
    KIND_CALL,
    KIND_IMPORT,
    ORIGIN_FILE,
    compute_span_key,
    compute_trace_key,
)

_Keys = NDArray[np.uint64]
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class ImportRecord(NamedTuple):
    """An earlier import of anonymous rows, stored as an observation of KIND_IMPORT.

    Attributes:
        fingerprint: An order-dependent hash of the rows.
        row_count: The number of rows.
        lineage: The seed of the rows' keys, which is the same for every version of one growing file.
    """

    fingerprint: int
    row_count: int
    lineage: int


def add_content_keys(stored_rows: pl.DataFrame, raw_rows: pl.DataFrame) -> pl.DataFrame:
    """Return `stored_rows`, the sanitized `raw_rows`, with the content hash `trace_key` and `export_key`."""
    format_1_form = format_1_rows.convert_rows(raw_rows)
    content_keys = _hash_rows(format_1_form)
    differences = (
        column.ne_missing(stored_rows[column.name]) for column in format_1_form if column.dtype == pl.String
    )
    is_changed = pl.select(pl.any_horizontal(False, *differences)).to_series()
    export_keys = content_keys.clear(len(content_keys))
    if is_changed.any():
        export_keys.scatter(
            is_changed.arg_true(), _hash_rows(format_1_rows.convert_rows(stored_rows.filter(is_changed)))
        )
    return stored_rows.with_columns(
        trace_key=content_keys, export_key=pl.when(export_keys != content_keys).then(export_keys)
    )


def _hash_rows(rows: pl.DataFrame) -> pl.Series:
    # NULL fields are skipped, and times and floats are hashed as integers, so that neither a new column
    # nor a change in text formatting changes the hash.
    normalized = rows.with_columns(
        pl.selectors.datetime().dt.epoch("us"), (pl.selectors.float() * 1e6).round().cast(pl.Int64)
    )
    # Values that the resolver may add to a call are excluded, so that an exported row has the same hash.
    is_call_in_run = (pl.col("kind") == KIND_CALL) & pl.col("run_id").is_not_null()
    normalized = normalized.drop("cause", strict=False).with_columns(
        pl.when(~is_call_in_run).then(name).alias(name)
        for name in ("model", "labels", "side_effect")
        if name in rows
    )
    fields = [pl.lit(f"{name}=") + pl.col(name).cast(pl.String) for name in sorted(normalized.columns)]
    content = normalized.select(content=pl.concat_str(fields, separator="\x1f", ignore_nulls=True))
    with duckdb.cursor() as cursor:
        cursor.register("rows", content)
        hashes: pl.DataFrame = cursor.sql("SELECT md5_number_lower(content) FROM rows").pl()
    return hashes.to_series()


class RowKeyAssigner:
    """Assigns the final keys to one file's rows, in two passes.

    Call `add_batch` for each batch, then `compute_keys`, then `assign_keys` for each batch in the same order.
    """

    def __init__(self) -> None:
        self._content_key_batches: list[_Keys] = []
        self._is_anonymous_batches: list[NDArray[np.bool_]] = []
        self._anonymous_export_key_batches: list[_Keys] = []
        self._export_key_batches: list[pl.Series] = []
        self._assigned_row_count = 0

    def add_batch(self, rows: pl.DataFrame) -> None:
        """Record the hashes of `rows`, a result of `add_content_keys`."""
        is_anonymous = _is_anonymous(rows)
        self._content_key_batches.append(rows["trace_key"].to_numpy())
        self._is_anonymous_batches.append(is_anonymous.to_numpy())
        self._export_key_batches.append(
            rows["export_key"].filter(~is_anonymous & ~_has_span_ids(rows)).drop_nulls()
        )
        anonymous_export_keys = rows["export_key"].fill_null(rows["trace_key"]).filter(is_anonymous)
        self._anonymous_export_key_batches.append(anonymous_export_keys.to_numpy())

    def compute_keys(self, import_records: list[ImportRecord]) -> pl.DataFrame | None:
        """Compute the keys of all added rows.

        Args:
            import_records: The records of earlier imports. This file's records are appended to the list.

        Returns:
            This file's records as observations to store, or None if it has no anonymous rows.
        """
        if not self._content_key_batches:
            return None
        self._trace_keys = np.concatenate(self._content_key_batches)
        self._content_key_batches.clear()
        self._span_keys = _compute_occurrence_indices(self._trace_keys)
        self._equals_export_key = pl.Series(self._trace_keys).is_in(
            pl.concat(self._export_key_batches).implode()
        )
        is_anonymous = np.concatenate(self._is_anonymous_batches)
        if not is_anonymous.any():
            return None

        row_numbers = np.arange(1, is_anonymous.sum() + 1, dtype=np.uint64)
        weights = row_numbers * _HASH_MULTIPLIER | np.uint64(1)
        prefix_fingerprints = np.cumsum(self._trace_keys[is_anonymous] * weights, dtype=np.uint64)
        lineage = _find_lineage(prefix_fingerprints, import_records)
        self._trace_keys[is_anonymous] = np.uint64(lineage) + row_numbers * _HASH_MULTIPLIER
        self._span_keys[is_anonymous] = 0
        export_fingerprint = (np.concatenate(self._anonymous_export_key_batches) * weights).sum()
        new_records = [
            ImportRecord(int(fingerprint), len(row_numbers), lineage)
            for fingerprint in dict.fromkeys([prefix_fingerprints[-1], export_fingerprint])
        ]
        import_records.extend(new_records)
        schema = {IMPORT_FIELD_COLUMNS[field]: pl.UInt64 for field in ImportRecord._fields}
        return pl.DataFrame(new_records, schema=schema, orient="row").with_columns(
            kind=pl.lit(KIND_IMPORT), origin=pl.lit(ORIGIN_FILE)
        )

    def assign_keys(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the next batch, `rows`, with its final keys, followed by any KIND_ALIAS observations."""
        batch_range = slice(self._assigned_row_count, self._assigned_row_count + rows.height)
        self._assigned_row_count = batch_range.stop
        has_span_ids = _has_span_ids(rows)
        # A row that equals the stored form of another row in its file is not an export of that row.
        # Setting its `export_key` to its own `trace_key` marks it as an original.
        export_key = pl.when(self._equals_export_key[batch_range]).then("trace_key").otherwise("export_key")
        rows = rows.with_columns(
            trace_key=self._trace_keys[batch_range],
            span_key=self._span_keys[batch_range].astype(np.uint64),
            export_key=pl.when(~has_span_ids & ~_is_anonymous(rows)).then(export_key),
        )
        if has_span_ids.any():
            trace_id, span_id = (
                pl.when(has_span_ids).then(name).str.decode("hex") for name in ("trace_id", "span_id")
            )
            rows = rows.with_columns(
                trace_key=pl.coalesce(compute_trace_key(trace_id), "trace_key"),
                span_key=pl.coalesce(compute_span_key(span_id), "span_key"),
            )
        return _add_aliases(rows)


def _find_lineage(prefix_fingerprints: _Keys, import_records: list[ImportRecord]) -> int:
    """Return the lineage of the earlier import that this file repeats or extends, else a new lineage."""
    row_count = len(prefix_fingerprints)
    prefix_records = [
        record
        for record in import_records
        if record.row_count <= row_count and prefix_fingerprints[record.row_count - 1] == record.fingerprint
    ]
    if longest := max(prefix_records, key=lambda record: record.row_count, default=None):
        # If another file has extended this prefix, the two files' added rows must get different keys.
        was_extended = any(
            record.row_count > longest.row_count
            for record in import_records
            if record.lineage == longest.lineage
        )
        if longest.row_count == row_count or not was_extended:
            return longest.lineage
    return int(prefix_fingerprints[-1])


def _is_anonymous(rows: pl.DataFrame) -> pl.Series:
    identifying_columns = [name for name in ("run_id", "started_at") if name in rows.columns]
    return rows.select(pl.all_horizontal(pl.col(identifying_columns).is_null())).to_series()


def _has_span_ids(rows: pl.DataFrame) -> pl.Series:
    if not {"trace_id", "span_id"} <= set(rows.columns):
        return pl.repeat(False, rows.height, eager=True)
    has_span_ids = (
        (pl.col("kind") == KIND_CALL)
        & pl.col("trace_id").str.contains("^[0-9a-f]{32}$")
        & pl.col("span_id").str.contains("^[0-9a-f]{16}$")
        & pl.col("span_id").str.contains("[^0]")
    )
    return rows.select(has_span_ids.fill_null(False)).to_series()


def _add_aliases(rows: pl.DataFrame) -> pl.DataFrame:
    """Add an alias for each row without a run id, so that its exported copy is found by `trace_key`."""
    needs_alias = pl.col("run_id").is_null() & (pl.col("export_key") != pl.col("trace_key"))
    aliases = rows.filter(needs_alias).select(
        "origin",
        "export_key",
        pl.selectors.by_name("started_at", "latency_ms", require_all=False),  # So it is pruned with its row.
        kind=pl.lit(KIND_ALIAS),
        trace_key="export_key",
        span_key=pl.col("trace_key").xor(pl.col("span_key") * pl.lit(_HASH_MULTIPLIER, pl.UInt64)),
    )
    if aliases.is_empty():
        return rows
    return pl.concat([rows.with_columns(pl.when(~needs_alias).then("export_key")), aliases], how="diagonal")


def _compute_occurrence_indices(hashes: _Keys) -> NDArray[np.uint32]:
    """Return, for each of `hashes`, the number of equal hashes before it."""
    sorted_hashes = np.sort(hashes)
    repeated_hashes = pl.Series(sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]).unique()
    indices = np.zeros(len(hashes), np.uint32)
    is_repeated = pl.Series(hashes).is_in(repeated_hashes.implode()).to_numpy()
    indices[is_repeated] = (
        pl.DataFrame({"hash": hashes[is_repeated]}).select(pl.int_range(pl.len()).over("hash")).to_series()
    )
    return indices
