"""The time source for backoff, queues and polling, which tests replace to skip the waiting."""

import time
from concurrent.futures import Future
from typing import Any

from toolgauge._gateway.concurrency.runtime import Runtime


class Clock:
    """Monotonic time and sleeps. A tool's timeout does not use it, and always takes real time."""

    now = staticmethod(time.monotonic)

    async def sleep(self, runtime: Runtime, seconds: float, wakeup: "Future[Any] | None" = None) -> None:
        """Wait for `seconds`, or until `wakeup` is done."""
        await runtime.wait_for_future(wakeup or Future(), seconds)

    async def wait_for_other_calls(
        self, runtime: Runtime, seconds: float, wakeup: "Future[Any] | None" = None
    ) -> None:
        """Like `sleep`, for a wait on another call's progress: skipping it would change the outcome."""
        await self.sleep(runtime, seconds, wakeup)
