"""A tool's rate limit and concurrency limit, with one priority queue for threads and asyncio tasks."""

import itertools
import math
import threading
from bisect import bisect_left, insort
from collections import deque
from concurrent.futures import Future
from typing import Final

from toolgauge._core.classification.failure import Failure
from toolgauge._core.fork_hooks import ProcessLocal
from toolgauge._gateway.concurrency.clock import Clock
from toolgauge._gateway.concurrency.job import BackgroundJob
from toolgauge._gateway.concurrency.runtime import Runtime

# One excessive Retry-After value must not disable a tool until the process restarts.
_MAX_PAUSE_SECONDS: Final = 300.0
# Used at the concurrency limit, where the time until a slot is released is unknown.
_DEFAULT_RETRY_AFTER_SECONDS: Final = 1.0

# (negated priority, arrival number), so that the smallest is served first.
_QueueEntry = tuple[int, int]


class RateLimiter(ProcessLocal):
    """Grants slots within `rate_limit`, a pair of calls and seconds, and `concurrency`. None is no limit."""

    def __init__(self, rate_limit: tuple[int, float] | None, concurrency: int | None) -> None:
        self._calls_per_period, self._period_seconds = rate_limit or (0, 0.0)
        self._max_concurrency = concurrency or math.inf
        self._has_limits = bool(rate_limit or concurrency)
        self._start_times: deque[float] = deque(maxlen=self._calls_per_period)
        self._paused_until = 0.0
        super().__init__()

    def reset_process_state(self) -> None:
        self._lock = threading.Lock()
        self._running_count = 0
        self._abandoned_count = 0  # Running jobs whose callers have stopped waiting.
        self._queue: list[_QueueEntry] = []
        self._wakeups: dict[_QueueEntry, Future[None]] = {}
        self._arrival_numbers = itertools.count()

    def pause(self, now: float, seconds: float) -> None:
        """Grant no slots for `seconds`, as an HTTP 429 response requests."""
        with self._lock:
            self._paused_until = max(self._paused_until, now + min(seconds, _MAX_PAUSE_SECONDS))

    def try_acquire_slot(self, now: float) -> bool:
        """Acquire a slot if that needs no waiting, and return whether one was acquired."""
        if not self._has_limits:
            return not self._queue and now >= self._paused_until
        with self._lock:
            return not self._queue and self._acquire_if_available(now)

    async def acquire_slot(
        self, runtime: Runtime, clock: Clock, priority: int, timeout_seconds: float
    ) -> Failure | None:
        """Queue for a slot. Return None with one, or a failure as soon as none can be granted in time."""
        deadline = clock.now() + timeout_seconds
        with self._lock:
            entry = (-priority, next(self._arrival_numbers))
            insort(self._queue, entry)
        try:
            while True:
                with self._lock:
                    now = clock.now()
                    queue_index = bisect_left(self._queue, entry)
                    if queue_index == 0 and self._acquire_if_available(now):
                        return None
                    if self._abandoned_count >= self._max_concurrency:
                        return Failure("rejected", "tool_hung", "Its earlier calls have not returned.")
                    delay_seconds = self._compute_delay_seconds(now, queue_index)
                    if now + delay_seconds > deadline or now >= deadline:
                        retry_after = delay_seconds or _DEFAULT_RETRY_AFTER_SECONDS
                        return Failure(
                            "rejected", "rate_limited", "It is at its limit.", retry_after=retry_after
                        )
                    wakeup = self._wakeups[entry] = Future()
                if delay_seconds and queue_index == 0:
                    await clock.sleep(runtime, delay_seconds, wakeup)
                else:
                    await clock.wait_for_other_calls(runtime, deadline - now, wakeup)
        finally:
            with self._lock:
                del self._queue[bisect_left(self._queue, entry)]
                self._wakeups.pop(entry, None)
                self._wake_first_waiter()

    def release_slot(self, job: BackgroundJob | None = None) -> None:
        """Release a slot now, or when `job` finishes if it is still running."""
        if not self._has_limits:
            return
        if job is None or job.future.done():
            self._decrement_counts(was_abandoned=False)
        else:
            with self._lock:
                self._abandoned_count += 1
                self._wake_first_waiter()
            job.future.add_done_callback(lambda _: self._decrement_counts(was_abandoned=True))

    def _decrement_counts(self, was_abandoned: bool) -> None:
        with self._lock:
            self._running_count -= 1
            if was_abandoned:
                self._abandoned_count -= 1
            self._wake_first_waiter()

    def _acquire_if_available(self, now: float) -> bool:
        if self._running_count >= self._max_concurrency or self._compute_delay_seconds(now, 0):
            return False
        if self._has_limits:
            self._running_count += 1
        self._start_times.append(now)
        return True

    def _compute_delay_seconds(self, now: float, queue_index: int) -> float:
        """Return the minimum time until the rate limit lets the caller at `queue_index` start."""
        earliest_start = max(now, self._paused_until)
        if self._calls_per_period:
            period_count, index_in_period = divmod(queue_index, self._calls_per_period)
            unused_count = self._calls_per_period - len(self._start_times)
            if index_in_period >= unused_count:
                previous_start = self._start_times[index_in_period - unused_count]
                earliest_start = max(earliest_start, previous_start + self._period_seconds)
            earliest_start += period_count * self._period_seconds
        return earliest_start - now

    def _wake_first_waiter(self) -> None:
        if self._queue and (wakeup := self._wakeups.pop(self._queue[0], None)):
            wakeup.set_result(None)
