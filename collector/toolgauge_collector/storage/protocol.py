"""The interfaces that the local, remote and shared stores implement.

This module imports no database engine, because a client of a remote collector loads it too.
"""

from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Literal, Protocol, TypeAlias

import pyarrow as pa

QueryParams: TypeAlias = Mapping[str, object] | None
# How a client opens a database file. `scan` is `read` with a lower memory limit, for jobs that query one
# slice at a time. `create` is `write` that also creates a missing file.
AccessMode: TypeAlias = Literal["scan", "read", "write", "create"]
# Receives the number of observations that a resolver pass has finished.
ResolvedCallback: TypeAlias = Callable[[int], None]


class ReadTransaction(Protocol):
    """One consistent state of a store's tables. It runs one query at a time."""

    def run_query(self, query: str, params: QueryParams, timeout_seconds: float) -> pa.Table:
        """Run one read-only statement. Raises `QueryError` if it is rejected, fails or times out."""

    def close(self) -> None:
        """End the transaction."""


class ReadableStore(Protocol):
    """A source of the resolved tables: a database file, a running collector or a shared directory."""

    @property
    def name(self) -> str:
        """The path or URL that identifies the store."""

    @property
    def cache_directory(self) -> Path | None:
        """Where reports may cache their summaries, or None if the store is on another machine."""

    def begin_read(self) -> ReadTransaction:
        """Begin a transaction on the current state of the tables."""


class WritableStore(ReadableStore, Protocol):
    """A store that accepts changes: a database file or a collector. Its methods can be retried."""

    def list_imports(self) -> list[tuple[int, int, int]]:
        """Return the fingerprint, row count and lineage of each flat file that was imported."""

    def import_staged_file(self, path: Path, on_resolved: ResolvedCallback = ...) -> dict[str, int]:
        """Store the Arrow stream of observations at `path`, and return the number of new ones by kind."""

    def prune_runs(self, before: datetime) -> dict[str, int]:
        """Delete the runs that ended before `before`, and return the number of `calls` and `runs` deleted."""

    def declare_side_effects(self, side_effects: Mapping[str, str]) -> None:
        """Set each named tool's side-effect level, for the stored and future calls that specify none."""
