"""Generates five releases of a simulated support agent, which sample-data/README.md describes.

`python -m toolgauge_analytics.sample DIRECTORY` writes the files. The output is deterministic, and depends
on the order of the random draws.
"""

import gzip
import hashlib
import json
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

SAMPLE_END = datetime(2027, 1, 1, tzinfo=UTC)
RELEASES = ("1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.4.0")

_SEED = 1
_RUNS_PER_RELEASE = 2400
_RELEASE_DURATION = timedelta(days=2)
_REFUND_TOOL = "order.refund.create"
_REFUND_TIMEOUT_MS = 3000
_MAIL_THROTTLED_HOURS = range(33, 39)

Record = dict[str, Any]


class _SimulatedTool(NamedTuple):
    median_latency_ms: float
    failure_rate: float
    error_code: str
    run_failure_probability: float  # The probability that a failed call makes the run fail.
    side_effect: str = "read"


_TOOLS = {
    "cache.get": _SimulatedTool(4, 0.30, "cache_unavailable", 0),
    "customer.lookup": _SimulatedTool(60, 0.006, "upstream_500", 0.6),
    "kb.search": _SimulatedTool(420, 0.008, "upstream_500", 0.3),
    "order.get": _SimulatedTool(90, 0.015, "invalid_arguments", 0.5),
    "shipping.track": _SimulatedTool(140, 0.012, "carrier_unavailable", 0.5),
    _REFUND_TOOL: _SimulatedTool(380, 0.02, "business_rule", 0.9, "write_high"),
    "ticket.update": _SimulatedTool(110, 0.004, "upstream_500", 0.2, "write_low"),
    "email.send": _SimulatedTool(250, 0.005, "rate_limited", 0.3, "write_low"),
}
_MESSAGE_BY_ERROR_CODE = {
    "cache_unavailable": "cache node did not answer",
    "upstream_500": "upstream answered 500",
    "invalid_arguments": "order_id: expected the form ORD-000000",
    "carrier_unavailable": "carrier API answered 503",
    "business_rule": "order is past its refund window",
    "rate_limited": "mail provider answered 429",
    "timeout": f"no answer in {_REFUND_TIMEOUT_MS} ms",
}
_STATUS_BY_ERROR_CODE = {
    "invalid_arguments": "rejected",
    "business_rule": "rejected",
    "rate_limited": "rate_limited",
    "timeout": "timeout",
}


@dataclass
class _RunSimulator:
    """Simulates one run, appending its calls to `calls` and advancing `clock`."""

    release: str
    run_id: str
    order_id: str
    release_hour: int  # Whole hours since the release was deployed.
    clock: datetime
    labels: dict[str, str]
    rng: random.Random
    calls: list[Record] = field(default_factory=list)
    has_failed: bool = False

    def sample_bernoulli(self, probability: float) -> bool:
        return self.rng.random() < probability

    def simulate_task(self) -> None:
        self._simulate_call("cache.get")
        self._simulate_call("customer.lookup")
        intent = self.rng.choices(["question", "delivery", "refund"], [4, 3, 3])[0]
        if intent == "question":
            for _ in range(self.rng.randint(1, 3)):
                self._simulate_call("kb.search")
        else:
            # The model usually corrects rejected arguments.
            if not self._simulate_call("order.get", can_fail_run=False) and not (
                self.sample_bernoulli(0.7) and self._simulate_call("order.get")
            ):
                self.has_failed = self.has_failed or self.sample_bernoulli(
                    _TOOLS["order.get"].run_failure_probability
                )
            if intent == "delivery":
                self._simulate_tracking()
            else:
                self._simulate_refund()
        self._simulate_call(
            "ticket.update", idempotency_key=f"ticket-{self.run_id}", idempotency_outcome="new"
        )
        if self.sample_bernoulli(0.4):
            self._simulate_email()
        # Most task failures are not caused by a failed call.
        self.has_failed = self.has_failed or self.sample_bernoulli(0.025)

    def _simulate_email(self) -> None:
        key_fields: Record = {"idempotency_key": f"email-{self.run_id}"}
        if (
            self.release == "1.4.0"
            and self.release_hour in _MAIL_THROTTLED_HOURS
            and self.sample_bernoulli(0.45)
        ):
            self._record_call(
                "email.send",
                self._sample_latency_ms("email.send"),
                "rate_limited",
                **key_fields,
                idempotency_outcome="new",
            )
        elif self._simulate_call(
            "email.send", **key_fields, idempotency_outcome="new"
        ) and self.sample_bernoulli(0.06):
            self._record_call("email.send", 1, None, **key_fields, idempotency_outcome="replayed")

    def _simulate_tracking(self) -> None:
        is_version_2 = self.release == "1.4.0"
        slowdown = 3.2 if is_version_2 and self.labels["region"] == "eu" else 1
        self._simulate_call("shipping.track", slowdown=slowdown, tool_version="2" if is_version_2 else "1")

    def _simulate_refund(self) -> None:
        order_fields: Record = {
            "business_key": self.order_id,
            "tool_version": "1" if self.release < "1.2.0" else "2",
        }
        if self.release == "1.2.0" and self.sample_bernoulli(0.35):
            # The payment takes effect after the timeout. The tool's wrapper retries, then the model does.
            timeout_fields = {**order_fields, "timeout_flag": True}
            if self.sample_bernoulli(0.3):
                self._record_call(
                    _REFUND_TOOL,
                    _REFUND_TIMEOUT_MS + self._sample_latency_ms(_REFUND_TOOL),
                    None,
                    **timeout_fields,
                    retry_count=1,
                )
                if self.sample_bernoulli(0.4):
                    self._record_call(
                        _REFUND_TOOL, self._sample_latency_ms(_REFUND_TOOL), None, **order_fields
                    )
            else:
                self._record_call(
                    _REFUND_TOOL,
                    2 * _REFUND_TIMEOUT_MS,
                    "timeout",
                    **timeout_fields,
                    retry_count=1,
                    outcome_unknown=True,
                )
                if self.sample_bernoulli(0.15):
                    self._record_call(
                        _REFUND_TOOL, self._sample_latency_ms(_REFUND_TOOL), None, **order_fields
                    )
                else:
                    self.has_failed = True
        elif self.release < "1.3.0":
            self._simulate_call(_REFUND_TOOL, **order_fields)
        else:
            idempotent_fields = {
                **order_fields,
                "tool_version": "3",
                "idempotency_key": f"refund-{self.order_id}",
                "retry_safe": True,
            }
            if self._simulate_call(
                _REFUND_TOOL, **idempotent_fields, idempotency_outcome="new"
            ) and self.sample_bernoulli(0.08):
                self._record_call(_REFUND_TOOL, 1, None, **idempotent_fields, idempotency_outcome="replayed")

    def _sample_latency_ms(self, tool_name: str) -> float:
        return _TOOLS[tool_name].median_latency_ms * self.rng.lognormvariate(0, 0.4)

    def _simulate_call(
        self, tool_name: str, *, slowdown: float = 1, can_fail_run: bool = True, **fields: Any
    ) -> bool:
        """Record a call with a random latency and status, and return whether it succeeded."""
        definition = _TOOLS[tool_name]
        error_code = definition.error_code if self.sample_bernoulli(definition.failure_rate) else None
        latency_ms = self._sample_latency_ms(tool_name) * slowdown
        if (
            definition.side_effect == "read"
            and tool_name != "cache.get"
            and not error_code
            and self.sample_bernoulli(0.02)
        ):
            latency_ms, fields["retry_count"] = latency_ms + self._sample_latency_ms(tool_name), 1
        self._record_call(
            tool_name,
            1 if _STATUS_BY_ERROR_CODE.get(error_code or "") == "rejected" else latency_ms,
            error_code,
            **fields,
        )
        if error_code and can_fail_run and self.sample_bernoulli(definition.run_failure_probability):
            self.has_failed = True
        return error_code is None

    def _record_call(self, tool_name: str, latency_ms: float, error_code: str | None, **fields: Any) -> None:
        self.clock += timedelta(milliseconds=self.rng.randint(300, 1500))
        call = {
            "step_id": len(self.calls),
            "tool_name": tool_name,
            "tool_version": "1",
            "side_effect": _TOOLS[tool_name].side_effect,
            "started_at": self.clock.isoformat(timespec="milliseconds"),
            "latency_ms": round(latency_ms, 0 if latency_ms >= 10 else 1),
            "result_status": _STATUS_BY_ERROR_CODE.get(error_code, "error") if error_code else "success",
            "retry_count": 0,
            "timeout_flag": False,
        }
        if error_code:
            call |= {"error_code": error_code, "error_message": _MESSAGE_BY_ERROR_CODE[error_code]}
        if tool_name == _REFUND_TOOL:
            call["input_digest"] = hashlib.sha256(self.order_id.encode()).hexdigest()[:16]
        self.calls.append(call | fields)
        self.clock += timedelta(milliseconds=round(latency_ms))


def _simulate_release(
    release: str, start: datetime, run_numbers: Iterator[int]
) -> tuple[list[Record], list[Record]]:
    """Return the call records and the run records of `release`, which is deployed at `start`."""
    rng = random.Random(f"{_SEED} {release}")
    duration_seconds = int((_RELEASE_DURATION - timedelta(minutes=5)).total_seconds())
    calls, runs = [], []
    for offset_seconds in sorted(rng.randrange(duration_seconds) for _ in range(_RUNS_PER_RELEASE)):
        run_number, started_at = next(run_numbers), start + timedelta(seconds=offset_seconds)
        labels = {
            "region": rng.choices(["us", "eu", "apac"], [5, 3, 2])[0],
            "tenant": rng.choice(["acme", "globex", "initech", "umbrella"]),
        }
        run = _RunSimulator(
            release,
            f"run-{run_number:05}",
            f"ORD-{100000 + run_number}",
            offset_seconds // 3600,
            started_at,
            labels,
            rng,
        )
        run.simulate_task()
        common_fields = {
            "run_id": run.run_id,
            "service": "support-agent",
            "release": release,
            "environment": "production",
            "model": "sim-large" if run.sample_bernoulli(0.3) else "sim-small",
            "labels": labels,
        }
        calls += [common_fields | call for call in run.calls]
        result_fields = {
            "started_at": started_at.isoformat(timespec="milliseconds"),
            "duration_ms": (run.clock - started_at) // timedelta(milliseconds=1) + rng.randint(400, 1200),
            "outcome": None if run.sample_bernoulli(0.02) else "failure" if run.has_failed else "success",
        }
        runs.append(common_fields | result_fields)
    return calls, runs


def write_sample(output_directory: Path, end: datetime = SAMPLE_END) -> list[Path]:
    """Write the sample data as gzipped JSON Lines files for `toolgauge import`.

    Args:
        output_directory: The directory for the files. It is created if it does not exist.
        end: The time at which the last release ends. It shifts every timestamp and changes nothing else.

    Returns:
        The paths of the files: the calls and the runs of each release.

    Raises:
        OSError: A file cannot be written.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    paths, run_numbers = [], count(1)
    for index, release in enumerate(RELEASES):
        start = end.astimezone(UTC) - (len(RELEASES) - index) * _RELEASE_DURATION
        for table, records in zip(
            ("calls", "runs"), _simulate_release(release, start, run_numbers), strict=True
        ):
            lines = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
            paths.append(output_directory / f"{release}-{table}.jsonl.gz")
            paths[-1].write_bytes(gzip.compress(lines.encode(), compresslevel=6, mtime=0))
    return paths


if __name__ == "__main__":
    print(*write_sample(Path(sys.argv[1])), sep="\n")
