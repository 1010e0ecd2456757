"""Atomic file replacement."""

import pytest

from toolgauge_collector.atomic_write import write_atomically


def test_file_is_replaced_only_when_the_block_ends(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with write_atomically(path, mode=0o600) as temporary_path:
        temporary_path.write_text("new")
        assert path.read_text() == "old"
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    assert list(tmp_path.iterdir()) == [path]


def test_failed_write_keeps_the_old_file_and_removes_the_temporary_one(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="disk full"), write_atomically(path) as temporary_path:
        temporary_path.write_text("ne")
        raise OSError("disk full")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
