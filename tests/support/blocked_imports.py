"""Simulating the base install in a subprocess, by making other packages unimportable."""

OPTIONAL_DEPENDENCIES = [
    "click",
    "duckdb",
    "httpx",
    "mcp",
    "numpy",
    "openai",
    "polars",
    "pyarrow",
    "redis",
    "rich",
    "streamlit",
]


def build_import_blocker(module_names):
    """Return Python statements after which importing any of `module_names` raises ImportError."""
    return f"import sys; sys.modules.update(dict.fromkeys({module_names!r}));"
