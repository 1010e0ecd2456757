"""Selecting the store for a path or URL: the file, the collector that has it open, or a shared directory.

The stores are imported on first use, so that a client of a collector never loads DuckDB.
"""

import copy
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Self, TypeVar

import polars as pl

from toolgauge.event import SIDE_EFFECTS
from toolgauge_collector.client.snapshot import Snapshot
from toolgauge_collector.errors import CollectorGoneError, LockedError, ToolgaugeError
from toolgauge_collector.limits import QUERY_TIMEOUT_SECONDS
from toolgauge_collector.storage.lock_retry import retry_while_locked
from toolgauge_collector.storage.owner_file import read_owner
from toolgauge_collector.storage.protocol import AccessMode, QueryParams, ReadableStore, WritableStore
from toolgauge_collector.storage.sidecar_paths import get_cache_directory
from toolgauge_collector.time_parsing import parse_time

T = TypeVar("T")

_LOCK_RETRY_INTERVAL_SECONDS = 0.05


def is_url(target: str) -> bool:
    """Return whether `target` is the URL of a collector rather than a path."""
    return target.lower().startswith(("http://", "https://"))


class Connection:
    """Access to a database, a collector or a shared directory. It holds nothing open between calls.

    Args:
        target: A database's path, a collector's URL, or a directory that collectors export to.
        token: The bearer token for a URL. By default, `$TOOLGAUGE_TOKEN`.
        scheduler: A Dask scheduler's address, for a shared directory. By default, `$TOOLGAUGE_SCHEDULER`.

    Attributes:
        target: The argument, as a string.
        path: The absolute path of `target`, or None for a URL.
    """

    def __init__(
        self, target: str | os.PathLike[str], token: str | None = None, scheduler: str | None = None
    ) -> None:
        self.target = os.fspath(target)
        self.path = None if is_url(self.target) else Path(target).expanduser().resolve()
        self._token = token or os.environ.get("TOOLGAUGE_TOKEN")
        self._scheduler = scheduler
        self._allow_stale_reads = False

    @property
    def is_shared(self) -> bool:
        """Whether the target is a shared directory."""
        return self.path is not None and self.path.is_dir()

    def with_stale_reads(self) -> Self:
        """Return a copy whose reads don't wait for a busy collector's backlog, and may be seconds behind."""
        connection = copy.copy(self)
        connection._allow_stale_reads = True
        return connection

    def sql(
        self, query: str, params: QueryParams = None, *, timeout_seconds: float = QUERY_TIMEOUT_SECONDS
    ) -> pl.DataFrame:
        """Run one read-only statement. It sees everything that was acknowledged before the call.

        Args:
            query: The SQL, with `$name` for each parameter.
            params: The parameters' values, by name.
            timeout_seconds: The maximum execution time.

        Returns:
            The result rows.

        Raises:
            QueryError: The statement is not allowed, fails or times out.
            ToolgaugeError: The target can't be read.
        """
        return self.run_on_snapshot(
            lambda snapshot: snapshot.sql(query, params, timeout_seconds=timeout_seconds), "read"
        )

    def run_on_snapshot(self, job: Callable[[Snapshot], T], mode: AccessMode = "scan") -> T:
        """Run several queries on one consistent state of the data.

        Args:
            job: Runs the queries. It is called again if the file's collector stops meanwhile.
            mode: `scan` if `job` queries one slice at a time, and `read` to allow DuckDB more memory.

        Returns:
            The result of `job`.

        Raises:
            ToolgaugeError: The target can't be read, or has a scheduler and is not a directory.
        """
        if self.path and self.is_shared:
            from toolgauge_collector.cluster.shared_store import open_shared_store

            scheduler = self._scheduler or os.environ.get("TOOLGAUGE_SCHEDULER")
            with (
                open_shared_store(self.path, scheduler) as (store, dask_executor),
                Snapshot(store, dask_executor) as snapshot,
            ):
                return job(snapshot)
        if self._scheduler:
            raise ToolgaugeError(
                f"scheduler {self._scheduler!r} needs a directory that collectors export to, "
                f"and {self.target} is not a directory."
            )

        def run_job(store: ReadableStore) -> T:
            with Snapshot(store) as snapshot:
                return job(snapshot)

        return self.run_on_store(run_job, mode)

    def prune_runs(self, before: datetime | str) -> dict[str, int]:
        """Delete old runs, with their calls.

        Args:
            before: Runs that ended before this time are deleted. See `parse_time` for its forms.

        Returns:
            The number of `calls` and `runs` that were deleted.

        Raises:
            ToolgaugeError: `before` is invalid, or the target can't be changed.
        """
        cutoff = parse_time(before, "before")
        return self.run_on_store(lambda store: store.prune_runs(cutoff), "write")

    def declare_side_effects(self, side_effects: Mapping[str, str]) -> None:
        """Set the side-effect level of the stored and future calls that specify none.

        Args:
            side_effects: The level of each tool, by name.

        Raises:
            ToolgaugeError: A level is unknown, or the target can't be changed.
        """
        if unknown_levels := set(side_effects.values()) - set(SIDE_EFFECTS):
            raise ToolgaugeError(
                f"Unknown side-effect level {unknown_levels.pop()!r}. Use {', '.join(SIDE_EFFECTS)}."
            )
        self.run_on_store(lambda store: store.declare_side_effects(side_effects), "create")

    def run_on_store(self, operation: Callable[[WritableStore], T], mode: AccessMode) -> T:
        """Run an operation on the target's collector if one is running, and otherwise on the file.

        Args:
            operation: Must be idempotent, since it is retried while a collector starts or stops.
            mode: How to open the file if no collector is running.

        Returns:
            The result of `operation`.

        Raises:
            LockedError: Another process held the file for `LOCK_TIMEOUT_SECONDS`.
            ToolgaugeError: The target is a shared directory, is missing, or rejects the operation.
        """
        if self.is_shared:
            raise ToolgaugeError(
                f"{self.target} is a directory, which only exports can change. "
                "Give a database or a URL as --db."
            )
        if (path := self.path) is None:
            from toolgauge_collector.client.remote_store import RemoteStore

            return operation(RemoteStore(self.target, self._token, allow_stale_reads=self._allow_stale_reads))
        try:
            return retry_while_locked(
                lambda: self._run_on_owner_or_file(path, operation, mode), _LOCK_RETRY_INTERVAL_SECONDS
            )
        except LockedError as error:
            raise LockedError(
                f"{error}\nIf that is another user's collector, give its URL as --db instead."
            ) from error

    def _run_on_owner_or_file(
        self, path: Path, operation: Callable[[WritableStore], T], mode: AccessMode
    ) -> T:
        if owner := read_owner(path):
            from toolgauge_collector.client.remote_store import RemoteStore

            store = RemoteStore(
                owner.url,
                owner.token,
                is_owner_token=True,
                cache_directory=get_cache_directory(path),
                allow_stale_reads=self._allow_stale_reads,
            )
            with suppress(CollectorGoneError):
                return operation(store)
        from toolgauge_collector.client.file_access import run_on_file

        return run_on_file(path, operation, mode)
