"""Running tasks on the workers of a Dask scheduler, which reruns the tasks of a worker that dies."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from functools import cached_property
from importlib.util import find_spec
from typing import Any, TypeVar

from toolgauge_collector.errors import ToolgaugeError, UnavailableError

T = TypeVar("T")
Item = TypeVar("Item")

CONNECT_TIMEOUT_SECONDS = 30


class DaskExecutor:
    """A client of the scheduler at `address`. It connects lazily, so a cached report needs no scheduler."""

    def __init__(self, address: str) -> None:
        if not find_spec("distributed"):
            raise ToolgaugeError('A scheduler needs the cluster extra: pip install "toolgauge[cluster]"')
        self._address = address
        self._resources = ExitStack()

    def close(self) -> None:
        self._resources.close()

    def map(self, task: Callable[[Item], T], items: Sequence[Item]) -> Iterator[T]:
        """Yield `task(item)` for each item, in order. Raises `UnavailableError` if the cluster fails."""
        if not items:
            return
        from distributed import KilledWorker

        try:
            yield from self._client_executor.map(task, items)
        except (KilledWorker, CancelledError) as error:
            raise UnavailableError(f"The cluster at {self._address} failed to run a task: {error}") from error

    @cached_property
    def _client_executor(self) -> Any:
        import distributed

        untyped_distributed: Any = distributed
        register_cleanup = self._resources.callback

        class SelfClosingClient(untyped_distributed.Client):  # type: ignore[misc]
            def start(self, **options: Any) -> None:
                # A client that fails to start must be closed too, or it delays process exit by a minute.
                register_cleanup(self.close)
                super().start(**options)

        try:
            client = SelfClosingClient(self._address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
        except (OSError, ValueError, TypeError, RuntimeError) as error:  # The last two are TLS errors.
            raise UnavailableError(f"Can't use the Dask scheduler at {self._address}: {error}") from error
        return client.get_executor(pure=False)
