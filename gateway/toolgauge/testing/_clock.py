"""The sandbox's clock, which advances instead of sleeping."""

import time
from concurrent.futures import Future
from typing import Any, Final

from toolgauge._gateway.concurrency.clock import Clock
from toolgauge._gateway.concurrency.runtime import Runtime

# A call that waits for another polls the clock, because the other call may advance it.
_POLL_INTERVAL_SECONDS: Final = 0.01


class SandboxClock(Clock):
    """Real time plus `offset_seconds`, which each skipped sleep increases."""

    def __init__(self) -> None:
        self.skipped_sleeps: list[float] = []
        self.offset_seconds = 0.0

    def now(self) -> float:
        return time.monotonic() + self.offset_seconds

    async def sleep(self, runtime: Runtime, seconds: float, wakeup: "Future[Any] | None" = None) -> None:
        self.skipped_sleeps.append(seconds)
        self.offset_seconds += seconds

    async def wait_for_other_calls(
        self, runtime: Runtime, seconds: float, wakeup: "Future[Any] | None" = None
    ) -> None:
        await runtime.wait_for_future(wakeup or Future(), min(seconds, _POLL_INTERVAL_SECONDS))
