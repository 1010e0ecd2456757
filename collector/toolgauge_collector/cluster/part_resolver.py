"""Resolving exported parts (Parquet files of observations) into slices, in this process or on a worker."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from toolgauge_collector.atomic_write import write_atomically
from toolgauge_collector.cluster import manifest
from toolgauge_collector.resolver.observation_deduplication import deduplicate_observations
from toolgauge_collector.resolver.pipeline import ResolvedRows, resolve_observations
from toolgauge_collector.schema.migrations import SCHEMA_VERSION
from toolgauge_collector.schema.observations import conform_to_schema
from toolgauge_collector.storage import materialization
from toolgauge_collector.storage.closure import iter_related_rows
from toolgauge_collector.storage.database import open_in_memory
from toolgauge_collector.storage.ddl import RESOLVED_TABLES
from toolgauge_collector.storage.key_index import LINKS_CONVERSATION_SQL
from toolgauge_collector.storage.sql import Cursor, format_path_list, quote_path, run_query

_MAX_CLOSURE_SIZE_IN_PARTS = 1.5
# Two rows with the same value in a key column are related if either satisfies that column's condition.
_LINK_CONDITIONS = {"trace_key": "true", "run_id": "true", "conversation": LINKS_CONVERSATION_SQL}
_LINKED_PARTS_SQL = """
    SELECT DISTINCT source.part, target.part
    FROM (SELECT DISTINCT part, {column}, {condition} AS is_link FROM source_keys) AS source
    JOIN (SELECT part, {column}, {condition} AS is_link FROM all_keys) AS target USING ({column})
    WHERE source.part != target.part AND (source.is_link OR target.is_link)"""


@dataclass(frozen=True)
class PartResolver:
    """The parts of all collectors, by part number. It is pickled and sent to workers.

    An observation's global id is its part's number times `rows_per_part`, plus its id in the file.

    Attributes:
        shared_directory: The root of the shared directory.
        rows_per_part: The number of ids in a part's block.
        files: Each part's path, relative to the collectors' directory.
        linked_parts: For each part, the parts that contain a directly related observation.
        declared_tools: The side-effect level of each declared tool.
    """

    shared_directory: Path
    rows_per_part: int
    files: dict[int, str]
    linked_parts: dict[int, set[int]]
    declared_tools: dict[str, str]

    def find_links(self, part_numbers: list[int]) -> list[tuple[int, int]]:
        """Return the pairs of one of `part_numbers` and any other part with a directly related row."""
        with closing(open_in_memory(self.shared_directory)) as database:
            database.execute(f"CREATE VIEW source_keys AS {self._build_keys_query(part_numbers)}")
            database.execute(f"CREATE VIEW all_keys AS {self._build_keys_query(self.files)}")
            queries = (
                _LINKED_PARTS_SQL.format(column=column, condition=condition)
                for column, condition in _LINK_CONDITIONS.items()
            )
            return [pair for query in queries for pair in database.execute(query).fetchall()]

    def compute_slice_version(self, part_number: int, source_parts: Iterable[int]) -> str:
        """Hash a slice's inputs: its `source_parts`, and every part that could add a related row to them."""
        inputs = [(number, self.files.get(number)) for number in sorted(self._add_linked_parts(source_parts))]
        description = repr((SCHEMA_VERSION, part_number, inputs, self.declared_tools))
        return hashlib.sha256(description.encode()).hexdigest()[:32]

    def resolve_part(self, part_number: int) -> manifest.ResolvedSlice:
        """Write the slice of one part. This is idempotent, and safe to run concurrently on two machines."""
        with closing(open_in_memory(self.shared_directory)) as database:
            part_keys = database.sql(f"{self._build_keys_query([part_number])} ORDER BY id").pl().drop("part")
            closure, source_parts = self._find_part_closure(database, part_number, part_keys)
            for batch_keys, closure_ids in self._split_into_batches(database, part_keys, closure["id"]):
                rows = self._resolve_batch(batch_keys, self._read_observations(closure_ids))
                materialization.replace_resolved_rows(database, batch_keys, rows)
            resolved_slice = manifest.ResolvedSlice(
                part_number,
                self.compute_slice_version(part_number, source_parts),
                sorted(source_parts),
                **materialization.count_resolved_rows(database),
            )
            resolved_directory = self.shared_directory / manifest.RESOLVED_DIRECTORY
            for table in RESOLVED_TABLES:
                with write_atomically(resolved_directory / resolved_slice.get_file_name(table)) as path:
                    database.execute(
                        f"COPY (SELECT * EXCLUDE (slice) FROM internal.{table}) TO {quote_path(path)} "
                        "(FORMAT parquet, COMPRESSION zstd)"
                    )
        return resolved_slice

    def _find_part_closure(
        self, database: Cursor, part_number: int, part_keys: pl.DataFrame
    ) -> tuple[pl.DataFrame, set[int]]:
        """Return the key columns of the closure of a part, and the numbers of the parts that it spans."""
        closure, source_parts, searched_parts = part_keys, {part_number}, set[int]()
        while (candidate_parts := self._add_linked_parts(source_parts)) != searched_parts:
            database.execute(
                f"CREATE OR REPLACE VIEW candidate_keys AS {self._build_keys_query(candidate_parts)}"
            )
            closure = _compute_closure(database, closure)
            source_parts = set((closure["id"] // self.rows_per_part).unique())
            searched_parts = candidate_parts
        return closure, source_parts

    def _split_into_batches(
        self, database: Cursor, keys: pl.DataFrame, closure_ids: pl.Series
    ) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        """Bisect `keys` until each batch's closure fits in memory. Yield each with its closure's ids.

        For example, a part that has only run spans has a closure many times its own size.
        """
        if len(closure_ids) <= _MAX_CLOSURE_SIZE_IN_PARTS * self.rows_per_part or keys.height == 1:
            yield keys, closure_ids
            return
        halves = [
            (half, _compute_closure(database, half)["id"])
            for half in keys.iter_slices((keys.height + 1) // 2)
        ]
        if all(len(half_closure_ids) > 0.9 * len(closure_ids) for _, half_closure_ids in halves):
            yield keys, closure_ids  # A single large trace, which can't be split.
            return
        for half, half_closure_ids in halves:
            yield from self._split_into_batches(database, half, half_closure_ids)

    def _resolve_batch(self, batch_keys: pl.DataFrame, closure: pl.DataFrame) -> ResolvedRows:
        """Resolve `closure`, and keep the runs whose first observation is in the batch, so none repeats."""
        # The resolver treats ids as the order of arrival. Across collectors, only `received_at` gives that.
        closure = closure.sort("received_at", "id")
        rows = resolve_observations(
            deduplicate_observations(closure.with_columns(id=pl.int_range(pl.len()))), self.declared_tools
        )
        calls, runs = (
            frame.with_columns(run_key=closure["id"].gather(frame["run_key"])).filter(
                pl.col("run_key").is_between(batch_keys["id"][0], batch_keys["id"][-1])
            )
            for frame in (rows.calls, rows.runs)
        )
        return ResolvedRows(calls, runs, rows.members)

    def _add_linked_parts(self, part_numbers: Iterable[int]) -> set[int]:
        return {linked for number in part_numbers for linked in (number, *self.linked_parts.get(number, ()))}

    def _get_part_path(self, part_number: int) -> Path:
        return self.shared_directory / manifest.COLLECTORS_DIRECTORY / self.files[part_number]

    def _build_keys_query(self, part_numbers: Iterable[int]) -> str:
        """Return SQL for the global ids of the parts' observations, and the columns that relate them."""
        part_numbers = sorted(part_numbers)
        files = format_path_list(map(self._get_part_path, part_numbers))
        return f"""
            SELECT {part_numbers}[file_index::BIGINT + 1]::BIGINT AS part,
                   part * {self.rows_per_part} + stored.id AS id,
                   trace_key, run_id_key AS run_id, conversation, result_status, resumes
            FROM read_parquet({files}, hive_partitioning = false) AS stored"""

    def _read_observations(self, global_ids: pl.Series) -> pl.DataFrame:
        part_numbers, local_ids = global_ids // self.rows_per_part, global_ids % self.rows_per_part
        frames = (
            pl.scan_parquet(self._get_part_path(number), glob=False)
            .filter(pl.col("id").is_in(local_ids.filter(part_numbers == number).implode()))
            .with_columns(pl.col("id") + number * self.rows_per_part)
            .collect()
            for number in part_numbers.unique()
        )
        # Parts are immutable, so each has the columns of the schema version that exported it.
        return pl.concat(
            conform_to_schema(frame).hstack(frame.select("id", "received_at")) for frame in frames
        )


def _compute_closure(database: Cursor, seed_rows: pl.DataFrame) -> pl.DataFrame:
    """Return `seed_rows` with their related rows in the view `candidate_keys`."""
    return pl.concat([seed_rows, *iter_related_rows(partial(_find_candidate_rows, database), seed_rows)])


def _find_candidate_rows(
    database: Cursor, keys: Mapping[str, pl.Series], _visited_rows: pl.DataFrame
) -> list[pl.DataFrame]:
    rows = run_query(
        database,
        f"""FROM candidate_keys
        WHERE trace_key IN (FROM trace_keys) OR run_id IN (FROM run_ids) OR conversation IN (
            SELECT conversation FROM candidate_keys SEMI JOIN conversations USING (conversation)
            WHERE {LINKS_CONVERSATION_SQL})""",
        **{f"{column}s": values.to_frame() for column, values in keys.items()},
    )
    return [rows]
