"""End-to-end tests: an agent, the collector, the command and the dashboard as separate parts."""

import os
import re
import signal
import subprocess
import sys

import httpx

from tests.dashboard.page_driver import PageDriver
from tests.support.commands import REPOSITORY_ROOT, TOOLGAUGE_COMMAND, run_toolgauge, run_toolgauge_json


def test_compare_finds_regression_between_releases_of_example_agent(collector, monkeypatch):
    for release in ("1.0.0", "1.1.0"):
        agent_command = [
            sys.executable,
            REPOSITORY_ROOT / "examples/support_agent.py",
            release,
            "--endpoint",
            collector.url,
        ]
        subprocess.run(agent_command, check=True)
    report = run_toolgauge_json("compare", "1.0.0", "1.1.0", "--db", collector.db)
    regressed_tools = {
        row["tool_name"]
        for row in report["rows"]
        if row["verdict"] == "regressed" and "rate" in row["metric"]
    }
    assert (report["verdict"], regressed_tools - {None}) == ("regressed", {"get_order"})
    assert collector.sql("SELECT release, count(*) FROM runs GROUP BY 1 ORDER BY 1").rows() == [
        ("1.0.0", 200),
        ("1.1.0", 200),
    ]
    monkeypatch.setenv("TOOLGAUGE_DB", str(collector.db))
    assert "Hold 1.1.0, which regressed against 1.0.0" in PageDriver("/").text


def test_demo_serves_recent_releases_and_removes_temporary_files(tmp_path):
    (temporary_directory := tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        [*TOOLGAUGE_COMMAND, "demo", "--no-browser", "--no-dashboard"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(temporary_directory)},
        stdout=subprocess.PIPE,
        text=True,
    ) as demo_process:
        try:
            url = next(
                match[1] for line in demo_process.stdout if (match := re.match(r"OTLP/HTTP +(\S+)", line))
            )
            assert httpx.get(f"{url}/healthz", trust_env=False).status_code == 200
            recent_releases = run_toolgauge_json("metrics", "--since", "90d", "--by", "release", "--db", url)
        finally:
            demo_process.send_signal(signal.SIGINT)
            demo_process.communicate()
    assert len(recent_releases) >= 4
    assert (demo_process.returncode, list(tmp_path.rglob("*"))) == (0, [temporary_directory])


def test_sql_error_exits_2_with_duckdb_suggestion(collector):
    result = run_toolgauge(
        "sql", "SELECT tool_nmae FROM tool_calls", "--db", collector.db, expected_exit_code=2
    )
    assert "tool_name" in result.stderr
    assert "Traceback" not in result.stderr
