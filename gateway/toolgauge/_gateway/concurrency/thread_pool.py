"""Daemon worker threads and background event loops for running tools.

`ThreadPoolExecutor` joins its threads at exit, so a hung tool would keep the process alive. This pool has
no size limit: each tool's rate limiter bounds the threads that the tool can occupy.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Final

from toolgauge._core.fork_hooks import call_after_fork

_IDLE_TIMEOUT_SECONDS: Final = 30

_idle_worker_queues: list[SimpleQueue[Callable[[], object]]] = []
_loops_by_depth: dict[int, asyncio.AbstractEventLoop] = {}
_loops_lock = threading.Lock()
_thread_state = threading.local()


def submit(function: Callable[[], object]) -> None:
    """Start `function` on a worker. Raise `RuntimeError`, without running it, if no thread can start."""
    try:
        queue = _idle_worker_queues.pop()
    except IndexError:
        queue = SimpleQueue()
        threading.Thread(target=_run_worker, args=(queue,), name="toolgauge-tool", daemon=True).start()
    queue.put(function)


def _run_worker(queue: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        try:
            function = queue.get(timeout=_IDLE_TIMEOUT_SECONDS)
        except Empty:
            with suppress(ValueError):  # `submit` has just selected this worker.
                _idle_worker_queues.remove(queue)
                return
        else:
            function()
            del function
            _idle_worker_queues.append(queue)


def get_loop_depth() -> int:
    """Return the depth of the background loop that this thread may block on.

    An async tool that makes a blocking call would deadlock on its own loop, so it uses the next depth.
    """
    return getattr(_thread_state, "depth", 0)


@contextmanager
def use_loop_depth(depth: int) -> Iterator[None]:
    """Give this worker the loop depth of the thread that waits for it, so it avoids the same loop."""
    previous_depth, _thread_state.depth = get_loop_depth(), depth
    try:
        yield
    finally:
        _thread_state.depth = previous_depth


def get_background_loop(depth: int) -> asyncio.AbstractEventLoop:
    """Return the loop that runs async tools for sync callers.

    It is never closed, because async clients are bound to the loop that created them.
    """
    with _loops_lock:
        if depth not in _loops_by_depth:
            loop = asyncio.new_event_loop()
            threading.Thread(target=_run_loop, args=(loop, depth), name="toolgauge-loop", daemon=True).start()
            _loops_by_depth[depth] = loop
        return _loops_by_depth[depth]


def _run_loop(loop: asyncio.AbstractEventLoop, depth: int) -> None:
    _thread_state.depth = depth + 1
    loop.run_forever()


def _reset_after_fork() -> None:
    global _loops_lock
    _idle_worker_queues.clear()
    _loops_by_depth.clear()
    _loops_lock = threading.Lock()


call_after_fork(_reset_after_fork)
