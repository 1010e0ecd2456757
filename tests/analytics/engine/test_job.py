"""Merging summaries."""

from typing import ClassVar

import polars as pl
import pytest

from toolgauge_analytics.engine.job import ScopedJob
from toolgauge_analytics.engine.scope import Scope


def test_merge_sums_measures_unless_the_job_declares_another_function():
    class LatencyJob(ScopedJob):
        merge_functions: ClassVar = {"peak_ms": pl.Expr.max}

    summaries = [
        {"latency": pl.DataFrame({"tool": ["a", "b"], "calls": [1.0, 2.0], "peak_ms": [5.0, 9.0]})},
        {"latency": pl.DataFrame({"tool": ["a"], "calls": [10.0], "peak_ms": [7.0]})},
    ]
    merged = LatencyJob(Scope()).merge_summaries(summaries)
    assert merged["latency"].sort("tool").rows() == [("a", 11, 7), ("b", 2, 9)]


def test_merge_rejects_an_undeclared_minimum():
    summary = {"latency": pl.DataFrame({"tool": ["a"], "min_ms": [5.0]})}
    with pytest.raises(TypeError, match="merge_functions has no entry for measure 'min_ms'"):
        ScopedJob(Scope()).merge_summaries([summary, summary])
