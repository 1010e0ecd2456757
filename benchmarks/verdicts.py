"""A seeded simulation of how often verdicts and blame are right. All its data is simulated.

python -m benchmarks.verdicts [--trials N]
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from toolgauge_analytics.engine.job import Summary
from toolgauge_analytics.engine.scope import Scope
from toolgauge_analytics.metrics.aggregation import AggregationJob
from toolgauge_analytics.reports.attribution import build_attribution
from toolgauge_analytics.reports.comparison.statistics import ComparisonPair, ComparisonStatistics
from toolgauge_analytics.reports.comparison.verdicts import VerdictEvaluator, VerdictResult

SIDES = ComparisonPair("a", "b")
JOB = AggregationJob(Scope(), ("release", "tool_name"), ("release",), for_verdicts=True)
CHANGED_TOOL = "tool_0"
_NO_REPEATS = pl.DataFrame(
    schema={**dict.fromkeys(["kind", "release", "tool_name", "business_key"], pl.String), "run_key": pl.Int64}
)


@dataclass(frozen=True)
class SimulatedAgent:
    """5% of its runs are degraded: their calls are slow, and have two thirds of the failures and retries."""

    tool_count: int = 12
    calls_per_run: int = 8
    failure_rate: float = 0.03
    changed_failure_rate: float = 0.03
    changed_slowdown: float = 1.0
    degraded_run_slowdown: float = 2.0
    unexplained_failure_rate: float = 0.08

    def generate_traffic(
        self, rng: np.random.Generator, release: str, run_count: int
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        shape = (run_count, self.calls_per_run)
        tool = rng.integers(self.tool_count, size=shape)
        is_degraded = rng.random((run_count, 1)) < 0.05
        base_rate = np.where(is_degraded, 2 / 3 / 0.05, 1 / 3 / 0.95) * self.failure_rate
        extra_failure_rate = (self.changed_failure_rate - self.failure_rate) / (1 - self.failure_rate)
        failed = (rng.random(shape) < base_rate) | ((tool == 0) & (rng.random(shape) < extra_failure_rate))
        latency = rng.lognormal(5, 0.6, shape) * np.where(is_degraded, self.degraded_run_slowdown, 1)
        # Failures of odd-numbered tools can fail a run; those of even-numbered tools cannot.
        run_failed = (failed & (tool % 2 == 1) & (rng.random(shape) < 0.3)).any(axis=1)
        run_failed |= rng.random(run_count) < self.unexplained_failure_rate
        calls, run_rows = build_frames(release, tool, failed, run_failed)
        return calls.with_columns(
            latency_ms=(latency * np.where(tool == 0, self.changed_slowdown, 1)).ravel(),
            retry_count=rng.poisson(np.broadcast_to(base_rate, shape)).ravel(),
        ), run_rows


def build_frames(
    release: str, tool: np.ndarray, failed: np.ndarray, run_failed: np.ndarray
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return one slice as the store holds it, from arrays with one row per run and one column per call."""
    run_count, calls_per_run = tool.shape
    run_key = np.arange(run_count) * 2 + SIDES.index(release)
    null_text, null_time = pl.lit(None, pl.String), pl.lit(None, pl.Datetime("us", "UTC"))
    calls = pl.DataFrame(
        {"run_key": run_key.repeat(calls_per_run), "tool": tool.ravel(), "failed": failed.ravel()}
    ).select(
        "run_key",
        call_index=pl.int_range(pl.len()) % calls_per_run,
        release=pl.lit(release),
        tool_name=pl.format("tool_{}", "tool"),
        result_status=pl.when("failed").then(pl.lit("error")).otherwise(pl.lit("success")),
        cause=pl.when("failed").then(pl.lit("tool")),
        side_effect=pl.lit("read"),
        started_at=null_time,
        latency_ms=pl.lit(None, pl.Float64),
        retry_count=pl.lit(None, pl.Int64),
        **dict.fromkeys(["business_key", "idempotency_key", "idempotency_outcome"], null_text),
    )
    outcomes = pl.DataFrame({"run_key": run_key, "outcome": np.where(run_failed, "failure", "success")})
    return calls, outcomes.with_columns(release=pl.lit(release), task_id=null_text, started_at=null_time)


def evaluate_summary(summary: Summary) -> VerdictResult:
    statistics = ComparisonStatistics(JOB, summary, _NO_REPEATS, _NO_REPEATS)
    return VerdictEvaluator(SIDES, statistics, statistics).evaluate()


def iter_interim_results(
    seed: int,
    baseline: SimulatedAgent,
    candidate: SimulatedAgent,
    run_counts: tuple[int, int],
    interim_analysis_count: int = 1,
) -> Iterator[VerdictResult]:
    """Yield the verdicts at `interim_analysis_count` evenly spaced points while the runs arrive."""
    rng = np.random.default_rng(seed)
    summaries: list[Summary] = []
    for _ in range(interim_analysis_count):
        sides = [
            agent.generate_traffic(rng, release, run_count // interim_analysis_count)
            for agent, release, run_count in zip((baseline, candidate), SIDES, run_counts, strict=True)
        ]
        calls, run_rows = (pl.concat(tables) for tables in zip(*sides, strict=True))
        summaries = [JOB.merge_summaries([*summaries, JOB(calls, run_rows)])]
        yield evaluate_summary(summaries[0])


def compute_trial_rate(trial_count: int, predicate: Callable[[int], bool]) -> float:
    return sum(predicate(seed) for seed in range(trial_count)) / trial_count


def measure_false_alarm_rate(
    trial_count: int,
    agent: SimulatedAgent,
    run_counts: tuple[int, int] = (1500, 1500),
    interim_analysis_count: int = 20,
) -> float:
    return compute_trial_rate(
        trial_count,
        lambda seed: any(
            result.verdict == "regressed"
            for result in iter_interim_results(seed, agent, agent, run_counts, interim_analysis_count)
        ),
    )


def measure_detection_rate(
    trial_count: int,
    metric: str,
    baseline: SimulatedAgent,
    tool: str | None = CHANGED_TOOL,
    run_count: int = 1500,
    **change: float,
) -> float:
    def is_detected(seed: int) -> bool:
        (report,) = iter_interim_results(seed, baseline, replace(baseline, **change), (run_count, run_count))
        return any(
            (row.tool_name, row.metric, row.verdict) == (tool, metric, "regressed") for row in report.rows
        )

    return compute_trial_rate(trial_count, is_detected)


def measure_unchanged_rate(trial_count: int, run_count: int) -> float:
    return compute_trial_rate(
        trial_count,
        lambda seed: (
            next(
                iter_interim_results(seed, SimulatedAgent(), SimulatedAgent(), (run_count, run_count))
            ).verdict
            == "unchanged"
        ),
    )


def measure_blame_accuracy(
    trial_count: int, failure_probability: float, run_count: int = 4000
) -> tuple[float, float]:
    """Return the noncausal tool's mean share of the blame, and the primary cause's mean relative error."""
    noncausal_tool_shares, errors = [], []
    for seed in range(trial_count):
        rng = np.random.default_rng(seed)
        failed = rng.random((run_count, 3)) < [1 / 3, 0.15, 0.05]  # noncausal, primary and secondary cause
        caused_failure = np.column_stack(
            [
                failed & (rng.random((run_count, 3)) < [0, failure_probability, 0.5]),
                rng.random(run_count) < 0.05,
            ]
        )
        # A run that failed from two causes counts half for each.
        true_count = (caused_failure[:, 1] / np.maximum(caused_failure.sum(axis=1), 1)).sum()
        summary = JOB(
            *build_frames("a", np.tile(np.arange(3), (run_count, 1)), failed, caused_failure.any(axis=1))
        )
        report = build_attribution(summary, "a")
        blame_by_tool = dict(report.rows.select("tool_name", "failed_runs").iter_rows())
        noncausal_tool_shares.append(blame_by_tool["tool_0"] / report.failed_runs)
        errors.append(abs(blame_by_tool["tool_1"] / true_count - 1))
    return float(np.mean(noncausal_tool_shares)), float(np.mean(errors))


def run_simulations(trial_count: int) -> Iterator[tuple[str, float]]:
    default_agent = SimulatedAgent()
    yield (
        "3% to 9% failures of one tool: found",
        measure_detection_rate(trial_count, "tool_success_rate", default_agent, changed_failure_rate=0.09),
    )
    yield (
        "one tool 1.5x slower: found",
        measure_detection_rate(
            trial_count, "p95_tool_latency", SimulatedAgent(degraded_run_slowdown=1), changed_slowdown=1.5
        ),
    )
    yield (
        "task failures up 14 points, 300 runs a side: found",
        measure_detection_rate(
            trial_count, "task_fail_rate", default_agent, None, 300, unexplained_failure_rate=0.225
        ),
    )
    for run_count in (1500, 5000, 10_000):
        yield (
            f"no change, {run_count:,} runs a side: unchanged",
            measure_unchanged_rate(trial_count, run_count),
        )
    for failure_probability in (0.8, 0.2):
        noncausal_share, error = measure_blame_accuracy(trial_count, failure_probability)
        yield (
            f"primary cause fails {failure_probability:.0%} of its runs: noncausal tool's share of blame",
            noncausal_share,
        )
        yield f"primary cause fails {failure_probability:.0%} of its runs: error of its count", error
    yield (
        "no change, 12 tools, 20 interim analyses: ever regressed",
        measure_false_alarm_rate(trial_count, default_agent),
    )
    yield (
        "no change, 100 tools, 20 interim analyses: ever regressed",
        measure_false_alarm_rate(trial_count, SimulatedAgent(tool_count=100)),
    )
    yield (
        "no change, a canary of 200 runs beside 4,000, 20 interim analyses: ever regressed",
        measure_false_alarm_rate(trial_count, default_agent, (4000, 200)),
    )
    yield (
        "no change, 3 tools, 200 runs of 40 calls, 20 interim analyses: ever regressed",
        measure_false_alarm_rate(trial_count, SimulatedAgent(tool_count=3, calls_per_run=40), (200, 200)),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    for name, value in run_simulations(parser.parse_args().trials):
        print(f"{value:7.1%}  {name}", flush=True)
