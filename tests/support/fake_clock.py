"""A gateway clock for tests of backoff, circuit breakers and rate limits."""

from toolgauge._gateway.concurrency.clock import Clock


class FakeClock(Clock):
    """`sleep` returns immediately, advances `time`, and records the duration in `sleeps`."""

    def __init__(self):
        self.time = 1000.0
        self.sleeps = []

    def now(self):
        return self.time

    async def sleep(self, runtime, seconds, wakeup=None):
        self.sleeps.append(seconds)
        self.time += seconds
