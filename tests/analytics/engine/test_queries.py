"""The dependency on the collector's private schema."""

from pathlib import Path

import toolgauge_analytics


def test_only_the_queries_module_names_the_internal_schema():
    package_directory = Path(toolgauge_analytics.__file__).parent
    matching_paths = [
        path.relative_to(package_directory).as_posix()
        for path in package_directory.rglob("*.py")
        if "internal." in path.read_text(encoding="utf-8")
    ]
    assert matching_paths == ["engine/queries.py"]
