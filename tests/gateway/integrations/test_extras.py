"""The error for a framework that is not installed."""

import subprocess
import sys


def test_import_error_names_the_missing_extra():
    script = """if True:
        import importlib, sys
        import toolgauge.integrations
        frameworks = ["langchain_core", "agents", "pydantic_ai", "mcp", "fastmcp"]
        assert sys.modules.keys().isdisjoint(frameworks)
        sys.modules.update(dict.fromkeys(frameworks))
        for name in ["langchain", "openai_agents", "pydantic_ai", "mcp", "fastmcp"]:
            try:
                importlib.import_module(f"toolgauge.integrations.{name}")
            except ImportError as error:
                print(str(error).split('"')[1])
    """
    requirements = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    extras = ["langchain", "openai-agents", "pydantic-ai", "mcp", "fastmcp"]
    assert requirements == [f"toolgauge[{extra}]" for extra in extras]
