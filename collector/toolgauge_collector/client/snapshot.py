"""Running several queries, in sequence or in parallel, on one consistent state of a store."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Self, TypeVar

import polars as pl

from toolgauge_collector.cluster.dask_executor import DaskExecutor
from toolgauge_collector.limits import QUERY_TIMEOUT_SECONDS
from toolgauge_collector.storage.protocol import QueryParams, ReadableStore

T = TypeVar("T")
Item = TypeVar("Item")

_MAX_THREADS = 4  # Each holds one slice in memory.


class Snapshot:
    """One consistent state of a store's tables. Use it as a context manager. It is thread-safe.

    Args:
        store: The store to read.
        dask_executor: Where `map` runs its tasks, which requires a picklable `store`. By default, in threads.

    Attributes:
        name: The store's path, or the URL of its collector.
        cache_directory: Where reports may cache their summaries, or None.
    """

    def __init__(self, store: ReadableStore, dask_executor: DaskExecutor | None = None) -> None:
        self.name = store.name
        self.cache_directory = store.cache_directory
        self._store = store
        self._dask_executor = dask_executor
        self._transaction = store.begin_read()
        self._query_lock = threading.Lock()
        # Queries are serialized, so one extra thread makes up for the one that waits for the lock.
        self._thread_pool = ThreadPoolExecutor(min(pl.thread_pool_size() + 1, _MAX_THREADS), "toolgauge-job")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread_pool.shutdown(cancel_futures=True)
        self._transaction.close()

    def sql(
        self, query: str, params: QueryParams = None, *, timeout_seconds: float = QUERY_TIMEOUT_SECONDS
    ) -> pl.DataFrame:
        """Run one read-only statement.

        Args:
            query: The SQL, with `$name` for each parameter.
            params: The parameters' values, by name.
            timeout_seconds: The maximum execution time.

        Returns:
            The result rows.

        Raises:
            QueryError: The statement is not allowed, fails or times out.
            UnavailableError: The collector that holds the snapshot has stopped.
        """
        with self._query_lock:
            table = self._transaction.run_query(query, params, timeout_seconds)
        return pl.DataFrame(table)

    def map(self, task: Callable[["Snapshot", Item], T], items: Sequence[Item]) -> Iterator[T]:
        """Run `task(snapshot, item)` for each item, in parallel.

        Args:
            task: Receives a snapshot of this same state. It must be picklable to run on Dask workers.
            items: The second argument of each call.

        Returns:
            The results, in the order of `items`. A task's exception is raised when its result is reached.
        """
        if self._dask_executor:
            return self._dask_executor.map(partial(_run_on_worker, self._store, task), items)
        return self._thread_pool.map(partial(task, self), items)


def _run_on_worker(store: ReadableStore, task: Callable[[Snapshot, Item], T], item: Item) -> T:
    with Snapshot(store) as snapshot:
        return task(snapshot, item)
