"""The layout of a shared directory. Data files are immutable, and a manifest lists the current ones.

collectors/NAME/   One collector's observations, in parts. A part is a Parquet file for one block of ids.
resolved/          The calls and runs that readers resolved from the parts: one slice for each part.
resolved/cache/    The reports' cached summaries.

The structs' field names are the manifests' JSON keys, except where `rename` maps them.
"""

import os
import time
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from toolgauge_collector.atomic_write import TEMPORARY_FILE_GLOB, write_atomically
from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.schema.migrations import FORMAT_VERSION, check_version

PART_ROWS = 250_000
# A report that began with the previous manifest may still be reading a file that is now obsolete.
OBSOLETE_FILE_RETENTION_SECONDS = 3600
COLLECTORS_DIRECTORY = "collectors"
RESOLVED_DIRECTORY = "resolved"
CACHE_DIRECTORY = "cache"
MANIFEST_FILE = "manifest.json"


class ExportedPart(msgspec.Struct, rename={"row_count": "rows"}):
    """The observations whose id divided by `PART_ROWS` is `block`. The file stores the remainders as ids."""

    block: int
    row_count: int
    fingerprint: int
    first_received: float  # In seconds since the epoch.

    @property
    def file_name(self) -> str:
        return f"{self.block}-{self.fingerprint:016x}.parquet"


class ResolvedSlice(msgspec.Struct, rename={"source_parts": "draws_on"}):
    """The runs whose first observation is in the part `number`."""

    number: int
    version: str
    source_parts: list[int]  # The parts that contain an observation related to this part's.
    calls: int
    runs: int

    def get_file_name(self, table: str) -> str:
        return f"{self.number}-{self.version}-{table}.parquet"


# A number that is unique across collectors -> the collector's name and the part.
NumberedParts = dict[int, tuple[str, ExportedPart]]


class Manifest(msgspec.Struct, kw_only=True):
    version: int = FORMAT_VERSION


class ExportManifest(Manifest, rename={"prune_count": "prunings"}):
    """The manifest of `collectors/NAME/`."""

    database_id: str
    prune_count: int
    parts: list[ExportedPart]
    declared_tools: dict[str, str]


class ResolvedManifest(Manifest, rename={"prune_counts": "prunings"}):
    """The manifest of `resolved/`."""

    parts: NumberedParts
    links: list[tuple[int, int]]  # The pairs of parts that have related observations.
    slices: list[ResolvedSlice]
    prune_counts: dict[str, int]  # By database id.


M = TypeVar("M", bound=Manifest)


def list_export_directories(shared_directory: Path) -> list[Path]:
    """Return the directory of each collector that has exported to `shared_directory`, sorted by name."""
    return sorted(path.parent for path in shared_directory.glob(f"{COLLECTORS_DIRECTORY}/*/{MANIFEST_FILE}"))


def read_manifest(directory: Path, manifest_type: type[M]) -> M | None:
    """Return the manifest of `directory`, or None. Raises `ToolgaugeError` if it is corrupt or too new."""
    path = directory / MANIFEST_FILE
    try:
        content = path.read_bytes()
        check_version(path, "format", msgspec.json.decode(content, type=Manifest).version, FORMAT_VERSION)
        return msgspec.json.decode(content, type=manifest_type)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise ToolgaugeError(f"Can't read {path}: {error}. Delete it, and it will be rebuilt.") from error


def publish_manifest(
    directory: Path, manifest: Manifest, current_files: Set[str], previous_files: Set[str]
) -> None:
    """Atomically replace the manifest of `directory`, and delete the files that have long been obsolete.

    Args:
        directory: The directory of the manifest and its files.
        manifest: The new manifest.
        current_files: The names of the files that `manifest` lists.
        previous_files: The names of the files that the replaced manifest listed.
    """
    for name in previous_files - current_files:
        with suppress(OSError):
            os.utime(directory / name)  # The retention period starts now.
    with write_atomically(directory / MANIFEST_FILE) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(manifest))
    listed_files = current_files | previous_files
    for path in (*directory.glob("*.parquet"), *directory.glob(TEMPORARY_FILE_GLOB)):
        with suppress(OSError):
            if (
                path.name not in listed_files
                and time.time() - path.stat().st_mtime > OBSOLETE_FILE_RETENTION_SECONDS
            ):
                path.unlink()
