"""The staging file of an import: an Arrow stream of all its observations, committed in one transaction."""

from collections import Counter
from pathlib import Path
from typing import Self

import polars as pl
import pyarrow as pa

from toolgauge_collector.ingest.files.format_detection import ObservationBatch
from toolgauge_collector.ingest.files.row_identity import ImportRecord, RowKeyAssigner
from toolgauge_collector.schema.observations import OBSERVATION_SCHEMA, conform_to_schema


class StagingWriter:
    """Writes the staging file. Use it as a context manager.

    The keys of a flat file's rows depend on the whole file, so its batches are spilled until `finish_file`.

    Args:
        directory: A temporary directory for the staging file and the spilled batches.
        previous_imports: The files imported before. A file that extends one of them reuses its rows' keys.

    Attributes:
        path: The staging file.
        counts_by_kind: The number of observations written so far.
    """

    def __init__(self, directory: Path, previous_imports: list[ImportRecord]) -> None:
        self.path = directory / "observations.arrows"
        self.counts_by_kind: Counter[str] = Counter()
        self._previous_imports = previous_imports
        self._key_assigner = RowKeyAssigner()
        self._spilled_paths: list[Path] = []
        self._stream = pa.ipc.new_stream(
            str(self.path),
            OBSERVATION_SCHEMA.to_frame().to_arrow().schema,
            options=pa.ipc.IpcWriteOptions(compression="lz4"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def add_batch(self, batch: ObservationBatch) -> None:
        """Add the next batch of the current input file."""
        if batch.has_keys:
            self._write_observations(batch.observations)
        elif batch.observations.height:
            self._key_assigner.add_batch(batch.observations)
            self._spilled_paths.append(self.path.with_name(f"{len(self._spilled_paths)}.arrow"))
            batch.observations.write_ipc(self._spilled_paths[-1], compression="lz4")

    def finish_file(self) -> None:
        """Write the current input file's spilled batches with their keys, and then its import record."""
        import_record = self._key_assigner.compute_keys(self._previous_imports)
        for path in self._spilled_paths:
            self._write_observations(self._key_assigner.assign_keys(pl.read_ipc(path.read_bytes())))
            path.unlink()
        if import_record is not None:
            self._write_observations(import_record)
        self._key_assigner, self._spilled_paths = RowKeyAssigner(), []

    def _write_observations(self, observations: pl.DataFrame) -> None:
        self.counts_by_kind.update(dict(observations["kind"].value_counts().iter_rows()))
        self._stream.write_table(conform_to_schema(observations).rechunk().to_arrow())
