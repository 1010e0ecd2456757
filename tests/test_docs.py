"""The docs' examples run, and the docs keep up with the code."""

import os
import re
import shlex
import subprocess
import sys

import click
import pytest

import toolgauge as sdk
from tests.support.commands import REPOSITORY_ROOT, run_toolgauge
from tests.support.docs import read_code_blocks, read_command_lines, run_shell_examples
from toolgauge._gateway.tools.options import ToolOptions
from toolgauge.event import CALL_ATTRIBUTES
from toolgauge_analytics import connect
from toolgauge_cli.app import app
from toolgauge_collector.schema.columns import TABLES

PAGES = [
    *sorted(REPOSITORY_ROOT.glob("*.md")),
    *sorted(REPOSITORY_ROOT.glob("docs/*.md")),
    *REPOSITORY_ROOT.glob("sample-data/*.md"),
]


def iter_commands(group=app, path=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from iter_commands(command, (*path, name))
        else:
            yield (*path, name), command


def find_undocumented(page, names):
    text = (REPOSITORY_ROOT / page).read_text()
    return [name for name in names if not re.search(rf"`{re.escape(name)}[`(]", text)]


def test_tutorial_gives_the_results_that_it_describes(collector, tmp_path):
    page = "docs/tutorial.md"
    environment = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}

    def run_script(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=environment, text=True)

    for name, code in zip(["agent.py", "governed.py"], read_code_blocks(page, "python"), strict=True):
        (tmp_path / name).write_text(code)
    run_script("agent.py", "1.0")
    run_script("agent.py", "1.1")
    comparison, attribution, duplicates, statuses = (
        run_toolgauge(*shlex.split(line)[1:], cwd=tmp_path).stdout for line in read_command_lines(page)[1:]
    )
    assert "Hold 1.1" in comparison and "refund" in comparison
    assert "fixing refund would save" in attribution
    assert "suspected" in duplicates
    assert "timeout" in statuses
    assert [run_script("governed.py")] == read_code_blocks(page, "text")


def test_import_and_server_examples_run_in_order(tmp_path):
    calls, runs = read_code_blocks("docs/importing.md", "csv")
    (transcript,) = read_code_blocks("docs/importing.md", "jsonl")
    for name, content in {"calls.csv": calls, "runs.csv": runs, "chat": transcript}.items():
        (tmp_path / name).write_text(content)
    run_shell_examples("docs/importing.md", tmp_path)
    run_toolgauge("import", "chat", "--release", "1.4.0", cwd=tmp_path)
    data = connect(tmp_path / "toolgauge.duckdb")
    rates, failures = (data.sql(query).rows() for query in read_code_blocks("docs/event.md", "sql"))
    assert rates == [("1.4.0", "refund", 2, 0.0), ("1.4.0", "search_docs", 1, 1.0)]
    assert failures == [("refund", 1)]
    for page in ("commands", "emitters", "server"):
        run_shell_examples(f"docs/{page}.md", tmp_path)
    assert connect(tmp_path / "backup.duckdb").sql("SELECT count(*) FROM tool_calls").item() == 3


def test_commands_are_listed_and_have_examples():
    reference = (REPOSITORY_ROOT / "docs/commands.md").read_text()
    for path, command in iter_commands():
        assert f"`toolgauge {' '.join(path)}" in reference
        assert f"toolgauge {' '.join(path)}" in " ".join(command.help.split())


def test_columns_and_attributes_are_documented():
    column_names = [column.name for columns in TABLES.values() for column in columns]
    assert find_undocumented("docs/event.md", [*TABLES, *column_names, *CALL_ATTRIBUTES.values()]) == []


def test_sdk_reference_lists_exported_names_and_tool_options():
    assert find_undocumented("docs/sdk-api.md", [*sdk.__all__, *ToolOptions.__annotations__]) == []


def test_readme_lists_every_page():
    readme = (REPOSITORY_ROOT / "README.md").read_text()
    assert [
        page.name for page in REPOSITORY_ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_links_resolve(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked_page = page.parent / target if target else page
        assert linked_page.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked_page.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in anchors, target
