"""A disposable cache of summaries and reports, in process memory and optionally in a private directory.

An entry's `key` identifies the computation, and its `version` identifies the input data. A new version
replaces the entry with the same key, so frequently changing data evicts no other entries.
"""

import hashlib
import importlib.metadata
import io
import os
import threading
import zipfile
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, cast

import polars as pl
from cachetools import LRUCache

from toolgauge_analytics.engine.job import Summary
from toolgauge_collector.atomic_write import write_atomically
from toolgauge_collector.schema import predicates

T = TypeVar("T")
# Each tier has its own size limit, so that a scan of many slices doesn't evict the merged results.
CacheTier = Literal["slice", "index", "merged"]

MAX_MEMORY_BYTES: dict[CacheTier, int] = {"slice": 64 << 20, "index": 128 << 20, "merged": 192 << 20}
MAX_DISK_BYTES_PER_TIER = 1 << 30
# An empty file whose modification time distinguishes the directory from a later one at the same path.
_MARKER_FILE_NAME = "created"
_PACKAGE_DIRECTORY = Path(__file__).parents[1]


class CacheEntryId(NamedTuple):
    """For the disk cache, the `repr` of `key` and of `version` must be complete and stable."""

    tier: CacheTier
    key: Hashable
    version: Hashable


def _estimate_size_bytes(value: object) -> int:
    if isinstance(value, pl.DataFrame):
        return 4096 + int(value.estimated_size())
    fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    frames = (field for field in fields.values() if isinstance(field, pl.DataFrame))
    return 1024 + sum(map(_estimate_size_bytes, frames))


# For each tier: (store name, key) -> (version, value).
_memory_caches: dict[CacheTier, LRUCache[Hashable, tuple[Hashable, Any]]] = {
    tier: LRUCache(max_bytes, getsizeof=lambda entry: _estimate_size_bytes(entry[1]))
    for tier, max_bytes in MAX_MEMORY_BYTES.items()
}
_memory_lock = threading.Lock()


def clear_memory_cache() -> None:
    with _memory_lock:
        for memory_cache in _memory_caches.values():
            memory_cache.clear()


class SummaryCache:
    """The cache entries of one store. If `directory` is None, they are kept in memory only."""

    def __init__(self, store_name: str, directory: Path | None) -> None:
        self._store_name = store_name
        self._directory = directory
        self._written_tiers: set[CacheTier] = set()
        # Pruning deletes the directory. A report that started earlier must not write pruned data back.
        self._marker_mtime_ns: int | None = None
        if directory:
            with suppress(OSError):
                directory.mkdir(mode=0o700, exist_ok=True)
                (directory / _MARKER_FILE_NAME).open("a").close()
                self._marker_mtime_ns = (directory / _MARKER_FILE_NAME).stat().st_mtime_ns

    def get_or_compute(self, entry_id: CacheEntryId, compute: Callable[[], T]) -> T:
        """Return the cached value, or cache the result of `compute`. It may be of any type: memory only."""
        value = self._get_from_memory(entry_id)
        if value is None:
            self._put_in_memory(entry_id, value := compute())
        return cast(T, value)

    def get(self, entry_id: CacheEntryId) -> Summary | None:
        summary: Summary | None = self._get_from_memory(entry_id)
        if summary is None and self._directory:
            path = self._directory / entry_id.tier / _compute_digest(entry_id.key)
            summary = _read_summary(path, _compute_digest(entry_id.version))
            if summary is not None:
                self._put_in_memory(entry_id, summary)
        return summary

    def put(self, entry_id: CacheEntryId, summary: Summary) -> Summary:
        """Cache `summary` and return it."""
        self._put_in_memory(entry_id, summary)
        if self._directory:
            with suppress(OSError):  # A read-only or full disk only makes the next report slower.
                if (self._directory / _MARKER_FILE_NAME).stat().st_mtime_ns == self._marker_mtime_ns:
                    path = self._directory / entry_id.tier / _compute_digest(entry_id.key)
                    _write_summary(path, _compute_digest(entry_id.version), summary)
                    self._written_tiers.add(entry_id.tier)
        return summary

    def evict_files(self) -> None:
        """Delete the least recently used files of each tier that was written to, down to its size limit."""
        while self._directory and self._written_tiers:
            with suppress(OSError):
                tier_directory = self._directory / self._written_tiers.pop()
                file_stats = {path: path.stat() for path in tier_directory.iterdir()}
                total_bytes = 0
                for path in sorted(file_stats, key=lambda path: -file_stats[path].st_mtime):
                    total_bytes += file_stats[path].st_size
                    if total_bytes > MAX_DISK_BYTES_PER_TIER:
                        path.unlink()

    def _get_from_memory(self, entry_id: CacheEntryId) -> Any:
        with _memory_lock:
            version, value = _memory_caches[entry_id.tier].get((self._store_name, entry_id.key), (None, None))
        return value if version == entry_id.version else None

    def _put_in_memory(self, entry_id: CacheEntryId, value: object) -> None:
        memory_cache = _memory_caches[entry_id.tier]
        if _estimate_size_bytes(value) <= memory_cache.maxsize:
            with _memory_lock:
                memory_cache[self._store_name, entry_id.key] = entry_id.version, value


@cache
def _hash_implementation() -> bytes:
    """Hash everything besides the data that determines a summary, so that changing it invalidates the files.

    That is this package, the collector's predicates, and the hash functions of polars and DuckDB.
    """
    source_paths = [*sorted(_PACKAGE_DIRECTORY.rglob("*.py")), Path(predicates.__file__)]
    library_versions = f"{pl.__version__} {importlib.metadata.version('duckdb')}".encode()
    return hashlib.sha256(b"".join([*map(Path.read_bytes, source_paths), library_versions])).digest()


def _compute_digest(value: Hashable) -> str:
    return hashlib.sha256(_hash_implementation() + repr(value).encode()).hexdigest()[:32]


def _read_summary(path: Path, version_digest: str) -> Summary | None:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if archive.comment == version_digest.encode():
            os.utime(path)
            return {name: pl.read_ipc_stream(archive.read(name)) for name in archive.namelist()}
    return None


def _write_summary(path: Path, version_digest: str, summary: Summary) -> None:
    """Write a zip archive, which names the tables and has checksums that detect a file damaged by a crash."""
    path.parent.mkdir(exist_ok=True)
    with (
        write_atomically(path, fsync=False) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as archive,
    ):
        archive.comment = version_digest.encode()
        for name, table in summary.items():
            table.write_ipc_stream(buffer := io.BytesIO(), compression="lz4")
            archive.writestr(name, buffer.getbuffer())
