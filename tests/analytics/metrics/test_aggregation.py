"""A plain polars specification of the numpy group-bys in `AggregationJob`, and tests that the two agree."""

import math
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.analytics.random_runs import SEEDS, generate_runs
from tests.analytics.stores import (
    build_frames,
    make_call,
    make_run,
)
from toolgauge_analytics.engine.scope import Scope
from toolgauge_analytics.metrics.aggregation import AggregationJob
from toolgauge_analytics.metrics.predicates import HAS_LATENCY, find_failed_calls
from toolgauge_analytics.metrics.ratios import get_call_ratios

KEYS = ("release", "tool_name")
JOB = AggregationJob(Scope(), KEYS, ("release",), for_verdicts=True)
BUCKET_RATIO = 1.0099


def add_all_tools_group(calls):
    return pl.concat([calls, calls.with_columns(tool_name=pl.lit(None, pl.String))])


def compute_expected_moments(calls, numerator):
    """Sum the numerator and count the calls of each run, then sum those, their squares and their product."""
    run_numerator, run_denominator = pl.col("run_numerator"), pl.col("run_denominator")
    return (
        calls.with_columns(numerator=numerator.cast(pl.Float64))
        .group_by(*KEYS, "run_key")
        .agg(run_numerator=pl.sum("numerator"), run_denominator=pl.len())
        .group_by(KEYS)
        .agg(
            numerator_sum=run_numerator.sum(),
            denominator_sum=run_denominator.sum(),
            numerator_squares=(run_numerator**2).sum(),
            cross_products=(run_numerator * run_denominator).sum(),
            denominator_squares=(run_denominator**2).sum(),
            run_count=pl.len(),
        )
    )


def compute_expected_ratios(calls, runs):
    tables = []
    for name, ratio in get_call_ratios().items():
        source_calls = find_failed_calls(calls, runs) if ratio.population.failed_calls_only else calls
        population = add_all_tools_group(source_calls.filter(ratio.population.condition))
        tables.append(
            compute_expected_moments(population, ratio.numerator).with_columns(ratio_name=pl.lit(name))
        )
    return pl.concat(tables)


def assign_buckets(calls):
    bucket = pl.col("latency_ms").clip(1e-6).log(BUCKET_RATIO).floor()
    return add_all_tools_group(calls.filter(HAS_LATENCY)).with_columns(bucket=bucket.cast(pl.Int32))


def compute_expected_histogram(calls):
    return (
        assign_buckets(calls)
        .group_by(*KEYS, "bucket")
        .agg(calls=pl.len(), min_ms=pl.min("latency_ms"), max_ms=pl.max("latency_ms"))
    )


def assert_same_rows(actual, expected):
    assert expected.height
    assert_frame_equal(actual.select(expected.columns), expected, check_row_order=False, check_dtypes=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_ratio_moments_match_the_specification(seed):
    calls, runs = build_frames(generate_runs(seed, 200))
    assert_same_rows(JOB(calls, runs)["ratios"], compute_expected_ratios(calls, runs))


def test_ratio_moments_match_the_specification_when_most_numerators_are_one():
    """The aggregator then stores deviations from 1, not from 0."""
    rng = random.Random(0)

    def generate_call():
        status = rng.choice(["success"] * 9 + ["error"])
        return make_call(rng.choice("ab"), status, retry_count=rng.choice([None, 0, 1, 1, 1, 4]))

    calls, runs = build_frames(
        [make_run(*(generate_call() for _ in range(rng.randrange(9)))) for _ in range(200)]
    )
    assert_same_rows(JOB(calls, runs)["ratios"], compute_expected_ratios(calls, runs))


@pytest.mark.parametrize("seed", SEEDS)
def test_histogram_matches_the_specification(seed):
    calls, runs = build_frames(generate_runs(seed, 200))
    assert_same_rows(JOB(calls, runs)["latency"], compute_expected_histogram(calls))


@pytest.mark.parametrize("seed", SEEDS[:4])
@pytest.mark.parametrize("threshold_ms", [1e-9, 50, 200, 15_000])
def test_histogram_sums_above_any_bucket_are_the_moments_of_the_slower_calls(seed, threshold_ms):
    calls, runs = build_frames(generate_runs(seed, 200))
    is_slower = pl.col("bucket") > math.log(threshold_ms, BUCKET_RATIO)
    sums = (
        JOB(calls, runs)["latency"]
        .group_by(KEYS)
        .agg(
            numerator_sum=pl.col("calls").filter(is_slower).sum(),
            denominator_sum=pl.sum("calls"),
            numerator_squares=pl.col("numerator_squares").filter(is_slower).sum(),
            cross_products=pl.col("cross_products").filter(is_slower).sum(),
            denominator_squares=pl.sum("cross_products"),
            run_count=pl.sum("run_count"),
        )
    )
    assert_same_rows(sums, compute_expected_moments(assign_buckets(calls), is_slower))
