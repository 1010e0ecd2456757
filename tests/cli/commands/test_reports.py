"""The report commands: output formats, filters and exit codes."""

import csv
import io
import json
import re

import pytest
from click.testing import CliRunner

from tests.analytics.stores import import_runs, make_call, make_run, make_timestamp
from tests.support.commands import CollectorProcess, run_toolgauge, run_toolgauge_json
from toolgauge_cli.app import app

UNSAFE_TOOL_NAME = "=\x1b[31m[bold]<b>查询|"
REPORT_ARGUMENTS = [
    ["metrics"],
    ["compare", "good", "bad"],
    ["compare", "good", "bad", "--all-rows"],
    ["attribution", "--release", "bad"],
    ["attribution", "--release", "bad", "--runs"],
    ["duplicates"],
]


def make_release_runs(name, run_count, failure_count, day):
    return [
        make_run(
            make_call(UNSAFE_TOOL_NAME, "error" if index < failure_count else "success", latency_ms=120),
            release=name,
            outcome="failure" if index < failure_count else "success",
            started_at=make_timestamp(days=day, seconds=index),
            labels={"region": "eu" if index % 3 else "us"},
        )
        for index in range(run_count)
    ]


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    duplicate_write_run = make_run(*[make_call(UNSAFE_TOOL_NAME, business_key="A1")] * 2, release="twice")
    runs = [
        *make_release_runs("good", 900, 0, 0),
        *make_release_runs("same", 900, 0, 1),
        *make_release_runs("bad", 300, 100, 2),
        *make_release_runs("small", 5, 0, 3),
        duplicate_write_run,
    ]
    return import_runs(tmp_path_factory.mktemp("reports"), runs).connection.target


@pytest.fixture
def run_command(db):
    def invoke_command(*args, expected_exit_code=0):
        result = CliRunner().invoke(app, [*args, "--db", db], catch_exceptions=False)
        assert result.exit_code == expected_exit_code, result.output
        return result

    return invoke_command


def test_metrics_are_unrounded_in_json_and_have_units_in_table(run_command):
    (row,) = json.loads(run_command("metrics", "--release", "bad", "--format", "json").stdout)
    assert (row["tool_name"], row["calls"], row["tool_success_rate"]) == (UNSAFE_TOOL_NAME, 300, 2 / 3)
    table = run_command("metrics", "--release", "bad").stdout
    assert "66.7%" in table
    assert "120 ms" in table


def test_metrics_applies_label_and_time_filters(run_command):
    options = ["--label", "region=us", "--since", "2027-01-02", "--until", "2027-01-04", "--by", "release"]
    rows = csv.DictReader(io.StringIO(run_command("metrics", *options, "--format", "csv").stdout))
    assert [(row["release"], row["calls"]) for row in rows] == [("bad", "100"), ("same", "300")]


def test_json_reports_have_documented_keys(run_command):
    comparison = json.loads(run_command("compare", "good", "bad", "--format", "json").stdout)
    assert [comparison[key] for key in ("baseline", "candidate", "verdict")] == ["good", "bad", "regressed"]
    assert list(comparison["rows"][0])[:7] == [
        "tool_name",
        "metric",
        "baseline",
        "candidate",
        "low",
        "high",
        "verdict",
    ]
    attribution = json.loads(run_command("attribution", "--release", "bad", "--format", "json").stdout)
    assert (attribution["runs"], attribution["failed_runs"]) == (300, 100)
    assert [(row["tool_name"], row["cause"], round(row["failed_runs"])) for row in attribution["rows"]] == [
        (UNSAFE_TOOL_NAME, "tool", 100),
        (None, "unexplained", 0),
    ]


@pytest.mark.parametrize(
    ("candidate", "options", "exit_code", "expected_prefix"),
    [
        ("same", ["--check"], 0, "No regression found in same"),
        ("bad", ["--check"], 1, "Hold bad"),
        ("bad", [], 0, "Hold bad"),
        ("twice", ["--check"], 1, "Hold twice"),
        ("small", ["--check"], 3, "Can't tell yet whether small"),
        ("small", ["--require", "tool_success_rate>=99%"], 0, "Can't tell yet"),
        ("small", ["--check", "--require", "p95_tool_latency<100"], 1, "Hold small, which breaks 1 limit"),
        ("small", ["--check", "--margin", "task_fail_rate=5%"], 3, "Can't tell yet"),
    ],
)
def test_compare_exit_code_follows_verdict_and_requirements(
    run_command, candidate, options, exit_code, expected_prefix
):
    assert run_command(
        "compare", "good", candidate, *options, expected_exit_code=exit_code
    ).stdout.startswith(expected_prefix)


def test_compare_check_prints_unjudged_tools_to_stderr_and_only_json_to_stdout(run_command):
    result = run_command("compare", "good", "small", "--check", "--format", "json", expected_exit_code=3)
    assert json.loads(result.stdout)["unjudged_tools"] == [UNSAFE_TOOL_NAME]
    assert "Too few calls to judge yet: =\\x1b[31m" in result.stderr


@pytest.mark.parametrize("args", REPORT_ARGUMENTS, ids=" ".join)
def test_reports_escape_tool_names_in_each_format(run_command, args):
    assert "=\\x1b[31m[bold]<b>查询|" in run_command(*args).stdout
    markdown = run_command(*args, "--format", "markdown").stdout
    assert r"\[bold\]\<b\>查询\|" in markdown
    assert "<b>" not in markdown
    cells = [
        cell for row in csv.reader(io.StringIO(run_command(*args, "--format", "csv").stdout)) for cell in row
    ]
    assert "'" + UNSAFE_TOOL_NAME in cells
    assert UNSAFE_TOOL_NAME not in cells


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["compare", "good", "bda", "--check"], "Unknown release 'bda'. There are 'bad'"),
        (["compare", "good", "good", "--check"], "both 'good'"),
        (["compare", "good", "bad", "--margin", "task_fail_rate=much"], "'much' is not a number"),
        (["attribution", "--release", "x"], "Unknown release 'x'"),
        (["metrics", "--label", "region"], "NAME=VALUE"),
        (["metrics", "--label", "a=1", "--label", "a=2"], "two values"),
    ],
)
def test_invalid_arguments_exit_2(run_command, args, message):
    result = run_command(*args, expected_exit_code=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_empty_report_prints_message_or_empty_json_array(run_command):
    assert run_command("duplicates", "--release", "good").stdout == "No duplicate or suspected writes.\n"
    assert run_command("metrics", "--since", "2030-01-01").stdout == "No calls match.\n"
    assert json.loads(run_command("metrics", "--since", "2030-01-01", "--format", "json").stdout) == []


def test_compare_is_identical_through_collector_and_in_other_time_zone(db):
    args = ["compare", "good", "bad", "--since", "2027-01-01T00:05"]
    local_report = run_toolgauge_json(*args, "--db", db)
    assert local_report["baseline_size"]["runs"] == 600
    with CollectorProcess(db) as collector:
        assert run_toolgauge_json(*args, "--db", collector.url, env={"TZ": "Asia/Shanghai"}) == local_report
        run_toolgauge(*args, "--check", "--db", db, expected_exit_code=1)


def test_compare_shows_fixed_duplicates_even_when_inconclusive(run_command):
    lines = run_command("compare", "twice", "good").stdout.splitlines()
    assert [bool(re.search(r" 1 +0 ", line)) for line in lines if "duplicate" in line] == [True, False]
