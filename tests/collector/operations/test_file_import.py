"""The import operation and command: directories, standard input, progress and the report."""

import gzip
import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from tests.support.commands import TOOLGAUGE_COMMAND, require_external_data, run_toolgauge, run_toolgauge_json
from tests.support.otlp_spans import build_request, build_tool_span, store_requests
from toolgauge_collector import import_files
from toolgauge_collector.client.connection import Connection

CSV_CONTENT = "tool_name,result_status\nsearch,success\n"


def test_directory_is_searched_recursively_and_unrecognized_files_are_reported(tmp_path, db):
    (tmp_path / "logs/old").mkdir(parents=True)
    (tmp_path / "logs/old/a.CSV.gz").write_bytes(gzip.compress(CSV_CONTENT.encode()))
    (tmp_path / "logs/settings.json").write_text('{"theme": "dark", "size": 2}')
    (tmp_path / "logs/README.md").write_text("# Logs")
    result = run_toolgauge("import", tmp_path / "logs", "--db", db)
    assert result.stdout == "Imported 1 call and 0 runs from 1 file.\n"
    assert "settings.json" in result.stderr


def test_standard_input_is_imported_through_a_running_collector(collector):
    report = run_toolgauge_json("import", "-", "--release", "7", "--db", collector.db, input=CSV_CONTENT)
    assert report["calls"] == 1
    for target in (collector.db, collector.url):
        assert run_toolgauge_json("sql", "SELECT release FROM tool_calls", "--db", target) == [
            {"release": "7"}
        ]


def test_progress_bar_is_shown_on_a_terminal(tmp_path, db):
    (path := tmp_path / "calls.csv").write_text(CSV_CONTENT)
    controller_fd, terminal_fd = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(
        [*TOOLGAUGE_COMMAND, "import", path, "--db", db], stderr=terminal_fd, env=environment
    )
    os.close(terminal_fd)
    terminal_output = b""
    with open(controller_fd, "rb", buffering=0) as output, suppress(OSError):  # Linux raises EIO on close.
        while chunk := output.read(4096):
            terminal_output += chunk
    assert (process.wait(), b"100%" in terminal_output) == (0, True)


def test_import_does_not_count_a_span_that_replaces_its_stored_copy(db, tmp_path):
    connection = store_requests(db, [build_request(build_tool_span(1, "search"))])
    more_complete_copy = build_tool_span(1, "search", {"gen_ai.tool.call.id": "call-1"})
    (path := tmp_path / "spans.pb").write_bytes(
        build_request(more_complete_copy, build_tool_span(2, "refund"))
    )
    report = import_files(connection, [path])
    assert (report.spans, report.already_stored) == (1, 1)
    assert connection.sql("SELECT tool_name, tool_call_id FROM tool_calls ORDER BY 1").rows() == [
        ("refund", None),
        ("search", "call-1"),
    ]


@pytest.mark.parametrize("name", ["agentdojo", "tau-airline"])
def test_public_benchmark_import_gives_the_expected_counts(db, name):
    directory, connection = require_external_data(name), Connection(db)
    expected = json.loads((directory / "expected.json").read_text())
    import_files(connection, [directory])
    releases = connection.sql(
        """WITH per_run AS (
            SELECT release, outcome = 'failure' AS run_failed,
                count(tool_name) AS calls, count(cause) AS failed
            FROM runs LEFT JOIN tool_calls USING (release, run_id) GROUP BY release, run_id, outcome)
        SELECT release, count(*) AS runs, count_if(run_failed) AS failed_runs, sum(calls) AS calls,
            sum(failed) AS failed_calls,
            count_if(run_failed AND failed > 0) AS failed_runs_with_a_failed_call
        FROM per_run GROUP BY release"""
    ).rows_by_key("release", named=True, unique=True)
    for counts in expected["releases"].values():
        counts.pop("dup_side_effect_count", None)
    assert releases == expected["releases"]
    tools = connection.sql(
        "SELECT tool_name, count(*) AS calls, count(cause) AS failed FROM tool_calls GROUP BY 1"
    )
    assert tools.rows_by_key("tool_name", named=True, unique=True) == expected["tools"]
