"""The operations that differ between `Gateway.call` and `Gateway.acall`.

The pipeline is written once, as coroutines that wait only through a `Runtime`. `SyncRuntime` blocks the
thread and never suspends, so `run_coroutine_sync` can run those coroutines without an event loop.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from inspect import isawaitable
from typing import Any, Final, Protocol, TypeVar

from toolgauge._gateway.concurrency import thread_pool
from toolgauge._gateway.concurrency.job import BackgroundJob, ResultOrException, call_in_loop

T = TypeVar("T")
CoroutineFunction = Callable[[], Coroutine[Any, Any, T]]


class Runtime(Protocol):
    """How the pipeline waits, and where it runs functions."""

    async def wait_for_future(self, future: "Future[Any]", timeout_seconds: float | None) -> None:
        """Return when `future` is done or the timeout expires. `future` is never cancelled."""

    async def resolve_awaitable(self, value: Any) -> Any:
        """Return the result of `value` if it is awaitable, and otherwise `value`."""

    async def run_blocking(self, function: Callable[..., T], *args: Any) -> T:
        """Run `function`, which does bounded I/O. It completes even if the caller is cancelled."""

    async def run_concurrently(self, functions: Sequence[CoroutineFunction[T]]) -> list[T]:
        """Run `functions` in the caller's context. Raise the first exception after all have finished."""

    def start_job(self, job: BackgroundJob, is_async: bool) -> None:
        """Start `job` on an event loop if `is_async`, and otherwise on a worker thread."""


class SyncRuntime:
    """Waits by blocking the calling thread."""

    async def wait_for_future(self, future: "Future[Any]", timeout_seconds: float | None) -> None:
        # A bare lock wakes its waiter much faster than the future's own condition variable.
        pending = threading.Lock()
        pending.acquire()
        future.add_done_callback(lambda _: pending.release())
        pending.acquire(timeout=-1 if timeout_seconds is None else max(timeout_seconds, 0))

    async def resolve_awaitable(self, value: Any) -> Any:
        if not isawaitable(value):
            return value
        job = BackgroundJob(lambda: value)
        self.start_job(job, True)
        try:
            value, error = job.future.result()
        except BaseException:
            job.cancel()
            raise
        if error is not None:
            raise error
        return value

    async def run_blocking(self, function: Callable[..., T], *args: Any) -> T:
        return function(*args)

    async def run_concurrently(self, functions: Sequence[CoroutineFunction[T]]) -> list[T]:
        depth = thread_pool.get_loop_depth()

        def run_in_worker(function: CoroutineFunction[T]) -> T:
            with thread_pool.use_loop_depth(depth):
                return run_coroutine_sync(function())

        jobs = [BackgroundJob(partial(run_in_worker, function)) for function in functions]
        for job in jobs:
            try:
                self.start_job(job, False)
            except RuntimeError:  # No thread can be started.
                job.run_in_current_thread(lambda: thread_pool.get_background_loop(depth))
        return _unwrap_results([job.future.result() for job in jobs])

    def start_job(self, job: BackgroundJob, is_async: bool) -> None:
        depth = thread_pool.get_loop_depth()
        if is_async:
            job.start_in_loop(thread_pool.get_background_loop(depth))
        else:
            job.start_in_thread(lambda: thread_pool.get_background_loop(depth))


class AsyncRuntime:
    """Waits by suspending on the running asyncio event loop."""

    async def wait_for_future(self, future: "Future[Any]", timeout_seconds: float | None) -> None:
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()

        def wake_waiter() -> None:
            if not waiter.done():
                waiter.set_result(None)

        def on_future_done(_: object) -> None:
            with suppress(RuntimeError):  # The loop is closed.
                call_in_loop(loop, wake_waiter)

        future.add_done_callback(on_future_done)
        timer = None if timeout_seconds is None else loop.call_later(timeout_seconds, wake_waiter)
        try:
            await waiter
        finally:
            if timer is not None:
                timer.cancel()

    async def resolve_awaitable(self, value: Any) -> Any:
        return await value if isawaitable(value) else value

    async def run_blocking(self, function: Callable[..., T], *args: Any) -> T:
        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, function, *args))

    async def run_concurrently(self, functions: Sequence[CoroutineFunction[T]]) -> list[T]:
        return _unwrap_results(await asyncio.gather(*map(_await_capturing_exception, functions)))

    def start_job(self, job: BackgroundJob, is_async: bool) -> None:
        loop = asyncio.get_running_loop()
        if is_async:
            job.start_in_loop(loop)
        else:
            job.start_in_thread(lambda: loop)


async def _await_capturing_exception(function: CoroutineFunction[Any]) -> ResultOrException:
    try:
        return await function(), None
    except (asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:
        return None, error


def _unwrap_results(results: Sequence[ResultOrException]) -> list[Any]:
    """Return the values in `results`, or raise the first exception."""
    for _, error in results:
        if error is not None:
            raise error
    return [value for value, _ in results]


SYNC_RUNTIME: Final = SyncRuntime()
ASYNC_RUNTIME: Final = AsyncRuntime()


def run_coroutine_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine`, which must wait only through `SYNC_RUNTIME`, and return its result."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise RuntimeError("coroutine suspended during a synchronous call")
