"""Deleting old runs."""

import os

from tests.collector.helpers import DAY_MS
from tests.support.commands import run_toolgauge
from tests.support.otlp_spans import (
    build_agent_span,
    build_grade_span,
    build_request,
    build_sdk_run_span,
    build_sdk_tool_span,
    build_span,
    build_tool_span,
    read_observations,
)
from toolgauge_collector import Connection, import_files


def test_prune_deletes_only_whole_runs_that_ended_before_the_cutoff(collector):
    old_run_with_late_grade = [
        build_sdk_run_span(1, "task", release="old"),
        build_sdk_tool_span(2, "old", "task", parent=1, release="old"),
        build_grade_span(3, "task", "failure", start_ms=5 * DAY_MS, release="old"),
    ]
    recent_run = [build_sdk_run_span(1, "task", trace=2, start_ms=3 * DAY_MS)]
    run_across_cutoff = [
        build_agent_span(1, trace=3, duration_ms=3 * DAY_MS),
        build_span(2, trace=3, parent=1),
        build_tool_span(3, "across_cutoff", trace=3, parent=2),
    ]
    old_spans_without_run = [build_sdk_tool_span(1, "without_run", trace=4), build_span(1, "GET", trace=5)]
    collector.post(
        build_request(*old_run_with_late_grade, *recent_run, *run_across_cutoff, *old_spans_without_run)
    )
    result = run_toolgauge("prune", "--before", "2026-09-23", "--db", collector.db)
    assert result.stdout == "Deleted 2 calls and 1 run.\n"
    assert collector.sql("SELECT tool_name FROM tool_calls").rows() == [("across_cutoff",)]
    assert collector.sql("SELECT release, outcome FROM runs").rows() == [("1.0", "success")] * 2
    assert read_observations(collector.connection).height == 4


def test_space_freed_by_prune_is_reused(db, tmp_path):
    connection, file_sizes = Connection(db), []
    for _ in range(4):
        rows = (f"{os.urandom(8).hex()},a,ok,{os.urandom(64).hex()},2020-01-01\n" for _ in range(30_000))
        (path := tmp_path / "calls.csv").write_text("run_id,tool,status,reason,started_at\n" + "".join(rows))
        import_files(connection, [path])
        file_sizes.append(db.stat().st_size)
        assert connection.prune_runs("2021-01-01") == {"calls": 30_000, "runs": 30_000}
    assert file_sizes[-1] < 1.5 * file_sizes[0]
