"""The Set-up page."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.dashboard.page_driver import PageDriver
from toolgauge_dashboard.views.setup.snippets import SETUP_SNIPPETS

# The code that runs before and after a snippet that instruments an existing agent.
_EXISTING_AGENTS = {
    "LangChain": (
        "from langchain_core.tools import tool; agent = [tool(search)]",
        "agent[0].invoke({'query': 'a'})",
    ),
    "Pydantic AI": (
        "from pydantic_ai import Agent; model = 'test'",
        "agent.tool_plain(search); agent.run_sync('a')",
    ),
}


@pytest.mark.parametrize("tab_title", ["Python tools", "Governed writes", "Log files", *_EXISTING_AGENTS])
def test_setup_snippet_sends_call_to_collector(collector, monkeypatch, tmp_path, tab_title):
    monkeypatch.setenv("TOOLGAUGE_DB", str(collector.db))
    page = PageDriver("/")
    assert "Waiting for the first tool call" in page.text
    code = page.app.code[list(SETUP_SNIPPETS).index(tab_title)]
    interpreter = sys.executable if code.language == "python" else "sh"
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": search_path, "HOME": str(tmp_path), "TOOLGAUGE_SPOOL_DIR": str(tmp_path / "spool")}
    script = code.value
    if tab_title in _EXISTING_AGENTS:
        agent_definition, agent_invocation = _EXISTING_AGENTS[tab_title]
        tool_definition = "def search(query: str) -> str:\n    'Search.'\n    return query"
        script = f"{tool_definition}\n{agent_definition}\n{script}\n{agent_invocation}"
    subprocess.run([interpreter, "-c", script], cwd=tmp_path, env=os.environ | environment, check=True)
    assert "only one release so far" in page.run_script().text
