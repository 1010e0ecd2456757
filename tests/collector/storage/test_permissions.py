"""The database, its sidecar files and its exports are accessible only to the user who owns them."""

import errno
import os
import stat

import pytest

from tests.support.commands import CollectorProcess, run_toolgauge
from tests.support.otlp_spans import build_request, build_tool_span, store_requests
from toolgauge_collector import Connection


@pytest.fixture(autouse=True)
def permissive_umask():
    original_umask = os.umask(0o022)
    yield
    assert os.umask(original_umask) == 0o022


def list_non_private_files(directory):
    return [path.name for path in directory.iterdir() if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]


def test_collector_creates_private_files_after_a_checkpoint_too(db):
    with CollectorProcess(db) as collector:
        collector.post(build_request(build_tool_span(1, "search")))
        collector.connection.prune_runs("2000-01-01")  # It ends with a checkpoint, which deletes the log.
        collector.post(build_request(build_tool_span(2, "search")))
        assert db.with_name(f"{db.name}.wal").exists()
        assert list_non_private_files(db.parent) == []


def test_reader_has_a_private_spill_directory_and_removes_it(db):
    store_requests(db, [build_request(build_tool_span(1, "search"))])
    assert Connection(db).run_on_snapshot(lambda _: list_non_private_files(db.parent)) == []
    assert list(db.parent.iterdir()) == [db]


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EROFS])
def test_read_succeeds_when_the_spill_directory_cannot_be_created(db, monkeypatch, error_number):
    def fail_mkdir(*_):
        raise OSError(error_number, os.strerror(error_number))

    store_requests(db, [build_request(build_tool_span(1, "search"))])
    monkeypatch.setattr(os, "mkdir", fail_mkdir)
    assert Connection(db).sql("SELECT tool_name FROM tool_calls").rows() == [("search",)]


@pytest.mark.parametrize("name", ["backup.duckdb", "calls.parquet", "calls.csv", "tables"])
def test_exports_are_private(db, tmp_path, name):
    store_requests(db, [build_request(build_tool_span(1, "search"))])
    run_toolgauge("export", destination := tmp_path / "exports" / name, "--db", db)
    assert "tables" not in list_non_private_files(destination.parent)
    assert list_non_private_files(destination if destination.is_dir() else destination.parent) == []


def test_permissions_that_the_owner_grants_are_kept(db):
    store_requests(db, [])
    db.chmod(0o640)
    store_requests(db, [build_request(build_tool_span(1, "search"))])
    assert stat.S_IMODE(db.stat().st_mode) == 0o640
