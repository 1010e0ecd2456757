"""The package's exports."""

import subprocess
import sys

import toolgauge_collector


def test_every_exported_name_resolves():
    assert [name for name in toolgauge_collector.__all__ if not hasattr(toolgauge_collector, name)] == []
    assert not hasattr(toolgauge_collector, "LocalStore")


def test_package_import_loads_no_dataframe_or_database_library():
    code = "import sys, toolgauge_collector; print(*{'duckdb', 'polars', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
