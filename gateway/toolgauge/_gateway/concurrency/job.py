"""Running a function in another thread or task, so that its caller can stop waiting for it."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from types import CoroutineType
from typing import Any

from toolgauge._gateway.concurrency import thread_pool

# (return value, None) or (None, exception).
ResultOrException = tuple[Any, BaseException | None]

# An event loop keeps only weak references to its tasks.
_running_tasks: set["asyncio.Task[ResultOrException]"] = set()


class BackgroundJob:
    """One execution of `function`, in a copy of the current context. `future` receives its outcome."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.future: Future[ResultOrException] = Future()
        self._function = function
        self._context = copy_context()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._task: asyncio.Task[ResultOrException] | None = None

    def start_in_thread(self, get_loop: Callable[[], asyncio.AbstractEventLoop]) -> None:
        thread_pool.submit(partial(self.run_in_current_thread, get_loop))

    def run_in_current_thread(self, get_loop: Callable[[], asyncio.AbstractEventLoop]) -> None:
        """Call the function. If it returns a coroutine, schedule that on the loop from `get_loop`."""
        try:
            value = self._context.run(self._function)
            if type(value) is CoroutineType:  # An async tool behind a sync decorator.
                self._function = lambda: value
                self.start_in_loop(get_loop())
                return
        except BaseException as error:
            self.future.set_result((None, error))
        else:
            self.future.set_result((value, None))

    def start_in_loop(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        call_in_loop(loop, self._start_task, loop)

    def _start_task(self, loop: asyncio.AbstractEventLoop) -> None:
        self._task = loop.create_task(self._await_function(), context=self._context)
        _running_tasks.add(self._task)
        self._task.add_done_callback(self._on_task_done)

    async def _await_function(self) -> ResultOrException:
        try:
            return await self._function(), None
        except GeneratorExit:
            raise
        except BaseException as error:
            return None, error

    def _on_task_done(self, task: "asyncio.Task[ResultOrException]") -> None:
        _running_tasks.discard(task)
        self.future.set_result((None, asyncio.CancelledError()) if task.cancelled() else task.result())

    def cancel(self) -> None:
        """Cancel the job if it is a coroutine. A thread cannot be stopped."""
        if self._loop is not None:
            with suppress(RuntimeError):  # The loop is closed.
                self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())


def call_in_loop(loop: asyncio.AbstractEventLoop, function: Callable[..., object], *args: object) -> None:
    """Call `function` in the thread of `loop`: directly if that is this thread, which saves a wake-up."""
    try:
        is_loop_thread = asyncio.get_running_loop() is loop
    except RuntimeError:
        is_loop_thread = False
    if is_loop_thread:
        function(*args)
    else:
        loop.call_soon_threadsafe(function, *args)


def is_async_callable(function: Callable[..., Any]) -> bool:
    """Return whether `function` is a coroutine function, or an object whose `__call__` is one."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
