"""A tool's rate limit, concurrency limit and priority queue."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor


def test_rate_limit_delays_calls_to_the_next_window(gateway, call, clock):
    start_times = []
    gateway.tool(lambda: start_times.append(clock.time - 1000), name="tool", rate_limit=(2, 4))
    assert all(call("tool").ok for _ in range(5))
    assert start_times == [0, 0, 4, 4, 8]


def test_queue_is_ordered_by_priority_then_arrival(gateway):
    async def main():
        start_order, resume_event = [], asyncio.Event()

        @gateway.tool(concurrency=1, max_wait=60, timeout=60)
        async def tool(n: str):
            start_order.append(n)
            await resume_event.wait()

        priorities = {"first": 0, "low": -1, "a": 0, "cancelled": 9, "high": 5, "b": 0}
        tasks = {
            n: asyncio.create_task(gateway.acall("tool", {"n": n}, priority=priority))
            for n, priority in priorities.items()
        }
        await asyncio.sleep(0)
        tasks["cancelled"].cancel()
        resume_event.set()
        await asyncio.wait(tasks.values())
        return start_order

    assert asyncio.run(main()) == ["first", "high", "a", "b", "low"]


def test_concurrency_limit_applies_across_threads(gateway):
    active_calls, active_call_counts = [], []

    @gateway.tool(concurrency=3, max_wait=60)
    def tool():
        active_calls.append(1)
        active_call_counts.append(len(active_calls))
        time.sleep(0.002)
        active_calls.pop()

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(lambda _: gateway.call("tool").ok, range(100)))
    assert max(active_call_counts) <= 3
