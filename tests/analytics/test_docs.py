"""The examples in the pages about reports run on the sample, and print what the pages show."""

import shlex

import pytest
from click.testing import CliRunner

from tests.support.commands import REPOSITORY_ROOT
from tests.support.docs import read_code_blocks
from toolgauge_analytics.metrics.registry import list_table_metrics
from toolgauge_cli.app import app

PAGES = [
    "docs/metrics.md",
    "docs/verdicts.md",
    "docs/blame.md",
    "docs/release-gate.md",
    "sample-data/README.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_commands_print_what_the_page_shows(page, sample):
    lines = [
        line
        for block in read_code_blocks(page, "sh")
        for line in block.splitlines()
        if line.startswith("toolgauge ")
    ]
    output = ""
    for line in (line for line in lines if not line.startswith("toolgauge import")):
        result = CliRunner().invoke(
            app,
            shlex.split(line, comments=True)[1:],
            env={"TOOLGAUGE_DB": sample.connection.target},
            catch_exceptions=False,
        )
        assert result.exit_code == (1 if "# exits 1" in line else 0), result.output
        output += result.stdout
    assert output
    for documented_output in read_code_blocks(page, "text"):
        assert " ".join(documented_output.split()) in " ".join(output.split())


def test_python_examples_run(sample, monkeypatch, capsys):
    monkeypatch.chdir(sample.connection.path.parent)
    exec("\n".join(read_code_blocks("docs/python-api.md", "python")), {})
    assert "It came with tool version 2" in capsys.readouterr().out


def test_metrics_are_documented():
    page = (REPOSITORY_ROOT / "docs/metrics.md").read_text()
    assert [metric.name for metric in list_table_metrics() if f"`{metric.name}`" not in page] == []
