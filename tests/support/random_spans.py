"""Seeded random spans that are related in every possible way, and helpers that compare reports on them."""

import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support.otlp_spans import (
    build_agent_span,
    build_grade_span,
    build_request,
    build_sdk_run_span,
    build_sdk_tool_span,
    build_span,
    build_tool_span,
    store_requests,
)

HOUR_MS = 3_600_000


def generate_spans(seed, run_count=60):
    """Return hourly runs. Business keys repeat, some runs have two traces, and some are graded later."""
    choose, spans = random.Random(seed).choice, []
    for number in range(1, run_count + 1):
        run_id, run_options = f"run-{number}", {"release": choose("12"), "start_ms": number * HOUR_MS}
        if number % 5 == 0:
            spans += [
                build_agent_span(1, trace=number, **run_options),
                build_span(2, trace=number, parent=1, **run_options),
                build_tool_span(
                    3, "mail", trace=number, parent=2, error=choose([None, "down"]), **run_options
                ),
            ]
            continue
        for span_id in range(2, choose(range(3, 7))):
            write_attributes = {
                "toolgauge.side_effect": "write_high",
                "toolgauge.business_key": choose("ABCDEFGH"),
                "toolgauge.idempotency.key": choose([None, "k", "l", f"own-{number}"]),
            }
            name, status = choose(["refund", "search"]), choose(["success"] * 3 + ["error", "timeout"])
            trace_options = choose([{"trace": number, "parent": 1}] * 3 + [{"trace": 5000 + number}])
            timing = {"start_ms": run_options["start_ms"] + span_id, "duration_ms": choose(range(1, 500))}
            attributes = write_attributes if name == "refund" else {}
            spans.append(
                build_sdk_tool_span(
                    span_id, name, run_id, status, attributes, **run_options | trace_options | timing
                )
            )
        spans.append(
            build_sdk_run_span(1, run_id, choose(["success", "failure"]), trace=number, **run_options)
        )
        if choose(range(3)) == 0:
            graded_run_id = f"run-{choose(range(1, number + 1))}"
            spans.append(
                build_grade_span(number, graded_run_id, choose(["success", "failure"]), **run_options)
            )
    return spans


def store_spans(db, spans):
    return store_requests(db, [build_request(*spans)])


def compute_reports(data):
    comparison = data.compare("1", "2")
    return {
        "releases": data.releases(),
        "metrics": data.metrics(),
        "window": data.metrics(since="2026-09-22T20:00:00Z"),
        "comparison": comparison.rows,
        "markdown": pl.DataFrame({"text": [comparison.to_markdown()]}),
        "attribution": data.attribution("2").rows,
        "blame": data.blame("1"),
        "duplicates": data.duplicates(),
    }


def assert_reports_equal(actual, expected):
    for name, expected_frame in expected.items():
        try:
            assert_frame_equal(actual[name], expected_frame, rel_tol=1e-9, abs_tol=1e-12)
        except AssertionError as error:
            pytest.fail(f"{name}: {error}")
