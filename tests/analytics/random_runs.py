"""Generates seeded random runs for property tests."""

import random

from tests.analytics.stores import make_call, make_run, make_timestamp
from toolgauge.event import STATUSES

SEEDS = range(12)
POOLED_ORIGINS = {"service": "*", "environment": "*"}


def generate_runs(seed, run_count=70):
    """Return runs with few distinct keys, tools and hours, so that each rule's edge cases occur often."""
    choose = random.Random(seed).choice
    idempotency_outcomes = [*[None] * 5, "new", "replayed", "in_flight", "mismatch"]

    def generate_call(hour, call_index):
        return make_call(
            choose(["refund", "refund", "a:b"]),
            choose([*STATUSES[:-1], *["success"] * 6, "timeout"]),
            started_at=None
            if hour is None or choose(range(15)) == 0
            else make_timestamp(hours=hour, seconds=call_index),
            latency_ms=choose([None, 0, 100, 100.4, choose(range(1, 10**6)) / 37]),
            retry_count=choose([None, 0, 0, 1, 3]),
            timeout_flag=choose([None, False, False, False, True]),
            retry_safe=choose([None, None, False, True]),
            side_effect=choose([None, "read", "write_low", "write_high", "write_high"]),
            business_key=choose([None, None, "A", "B"]),
            input_digest=choose([None, "x", "x", "y"]),
            idempotency_key=choose([None, None, "k", "l"]) if seed % 4 else None,
            idempotency_outcome=choose(idempotency_outcomes) if seed % 2 else None,
            tool_version=choose([None, "1", "2"]),
        )

    def generate_run():
        hour = choose([None, 0, 1, 24, 25, 49, 80])
        return make_run(
            *(generate_call(hour, call_index) for call_index in range(choose(range(8)))),
            release=choose("12"),
            outcome=choose([None, "success", "failure"]),
            service=choose(["shop", "shop", "shop", None]),
            environment=choose(["live", "live", "live", "test"]),
            labels=choose([None, {"tenant": "t"}, {"tenant": "t", "region": "eu"}]),
            task_id=choose([None, None, None, "task"]),
            is_outside_run=choose(range(8)) == 0,
        )

    return [generate_run() for _ in range(run_count)]
