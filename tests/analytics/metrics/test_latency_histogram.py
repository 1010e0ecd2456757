"""Percentiles and tail moments from the latency histogram."""

import random

import numpy as np
import polars as pl
import pytest

from tests.analytics.stores import create_data, make_call, make_run
from toolgauge_analytics.metrics.latency_histogram import LatencyAggregator, LatencyDistribution
from toolgauge_analytics.stats.intervals import RatioMoments
from toolgauge_analytics.stats.run_clusters import RunClusters


def test_percentiles_are_nearest_rank_within_half_a_percent():
    rng = random.Random(1)
    latencies = sorted(rng.lognormvariate(5, 2) for _ in range(5000))
    runs = [make_run(make_call(latency_ms=latency)) for latency in latencies]
    row = create_data(runs, slice_count=4).metrics().row(0, named=True)
    for percent in (50, 95, 99):
        assert row[f"p{percent}_tool_latency"] == pytest.approx(latencies[50 * percent - 1], rel=0.005)
    run = make_run(*(make_call(latency_ms=latency) for latency in range(1, 21)))
    assert create_data([run]).metrics()["p95_tool_latency"][0] == 19


def test_tail_moments_equal_the_per_run_sums_of_calls_above_p95():
    rng = random.Random(2)
    runs = [[rng.choice([1, 2, 3] * 11 + [50]) for _ in range(rng.randint(1, 9))] for _ in range(400)]
    call_counts = np.array([len(latencies) for latencies in runs])
    slow_counts = np.array([latencies.count(50) for latencies in runs])

    aggregator = LatencyAggregator(pl.Series([float(latency) for latencies in runs for latency in latencies]))
    run_ids = np.repeat(np.arange(len(runs)), call_counts)
    group_ids = np.zeros_like(run_ids)
    clusters = RunClusters(group_ids, run_ids, aggregator.descending_sort_keys)
    distribution = LatencyDistribution(aggregator.aggregate(group_ids, clusters))

    assert distribution.compute_tail_moments(0.05) == RatioMoments(
        numerator_sum=slow_counts.sum(),
        denominator_sum=call_counts.sum(),
        numerator_squares=slow_counts @ slow_counts,
        cross_products=slow_counts @ call_counts,
        denominator_squares=call_counts @ call_counts,
        run_count=len(runs),
    )
