"""Fixtures for the tests of shared directories."""

import pytest

from toolgauge_collector.cluster import manifest


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(manifest, "PART_ROWS", 50)


@pytest.fixture
def shared_directory(tmp_path):
    """A path that looks like a Hive partition, and needs SQL quoting and glob escaping."""
    return tmp_path / "release=9" / "it's [shared]"
