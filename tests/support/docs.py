"""Reading and running the examples in the docs."""

import re
import shlex

from tests.support.commands import REPOSITORY_ROOT, run_toolgauge


def read_code_blocks(page, language):
    """Return the fenced blocks in `language` of `page`, a path relative to the repository."""
    return re.findall(
        rf"^```{language}\n(.*?)^```", (REPOSITORY_ROOT / page).read_text(), re.DOTALL | re.MULTILINE
    )


def read_command_lines(page):
    """Return the lines of the page's shell blocks that run toolgauge."""
    lines = [line for block in read_code_blocks(page, "sh") for line in block.splitlines()]
    return [line for line in lines if line.startswith("toolgauge ")]


def run_shell_examples(page, working_directory):
    """Run the page's toolgauge commands, except those that start a server."""
    lines = read_command_lines(page)
    assert lines
    for line in lines:
        if not line.startswith(("toolgauge serve", "toolgauge demo")):
            run_toolgauge(*shlex.split(line, comments=True)[1:], cwd=working_directory)
