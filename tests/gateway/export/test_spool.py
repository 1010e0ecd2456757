"""The spool: size limit, permissions, format versions and file system errors."""

import errno
import os
import shutil
import stat

import pytest

import toolgauge
from tests.support.observed_tools import call_tool_repeatedly, tool
from tests.support.otlp_receiver import decode_attributes
from tests.support.spool_segments import (
    EVENT_COUNT,
    SEGMENT_HEADER,
    build_event_line,
    list_spool_segments,
    write_segment,
)
from tests.support.waiting import wait_until
from toolgauge import _setup


def test_full_spool_stays_bounded_and_counts_dropped_events_across_processes(
    stopped_receiver, run_script, tmp_path
):
    for _ in range(2):
        run_script(f"""
            toolgauge.setup("shop", "1", {stopped_receiver.url!r}, spool_bytes=100_000)
            for _ in range(2000):
                tool()
        """)
    assert sum(path.stat().st_size for path in list_spool_segments(tmp_path)) <= 105_000
    toolgauge.setup("shop", "1", stopped_receiver.start().url)
    assert toolgauge.flush()
    assert len(stopped_receiver.calls) > 100
    assert len(stopped_receiver.calls) + stopped_receiver.dropped_count == 4000


def test_spool_is_owner_only_and_contains_no_arguments_or_token(stopped_receiver, tmp_path):
    toolgauge.setup("../shop", "1", stopped_receiver.url, token="hunter2")
    tool("hunter2")
    (path,) = list_spool_segments(tmp_path)
    assert [stat.S_IMODE(entry.stat().st_mode) for entry in (path.parent, path)] == [0o700, 0o600]
    assert "hunter2" not in path.read_text() + repr(dict(os.environ))


def test_version_1_segment_is_exported(stopped_receiver, tmp_path):
    toolgauge.setup("shop", "1", stopped_receiver.url)
    _setup.reset_setup()
    (spool_directory,) = (tmp_path / "spool").iterdir()
    (spool_directory / "1-ab.v1.jsonl").write_text(
        '{"service.name":"shop"}\n["execute_tool a","0x1","0x2","0x3",4,5,"no",{"k":6}]\n'
    )
    toolgauge.setup("shop", "1", stopped_receiver.start().url)
    assert toolgauge.flush()
    span = stopped_receiver.calls[0].proto
    span_ids = [int.from_bytes(raw_id) for raw_id in (span.trace_id, span.span_id, span.parent_span_id)]
    assert span_ids == [1, 2, 3]
    assert (span.start_time_unix_nano, span.end_time_unix_nano, span.status.message) == (4, 5, "no")
    assert decode_attributes(span.attributes) == {"k": 6}


def test_events_are_buffered_in_bounded_memory_without_a_spool_directory(stopped_receiver, tmp_path):
    (tmp_path / "file").touch()
    toolgauge.setup("shop", "1", stopped_receiver.url, spool_dir=tmp_path / "file", spool_bytes=100_000)
    call_tool_repeatedly(1000)
    stopped_receiver.start()
    assert not toolgauge.flush(60)
    wait_until(lambda: len(stopped_receiver.calls) + stopped_receiver.dropped_count == 1000)
    assert len(stopped_receiver.calls) > 200


def test_full_disk_loses_no_event(receiver, monkeypatch):
    def raise_disk_full(file, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    toolgauge.setup("shop", "1", receiver.url)
    call_tool_repeatedly(10)
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", raise_disk_full)
        call_tool_repeatedly(10)
        assert toolgauge.flush(60)
    assert len(receiver.calls) == 20


def test_deleting_the_spool_of_a_running_process_loses_no_event(stopped_receiver, tmp_path):
    toolgauge.setup("shop", "1", stopped_receiver.url)
    call_tool_repeatedly(10)
    shutil.rmtree(tmp_path / "spool", ignore_errors=True)
    call_tool_repeatedly(10)
    stopped_receiver.start()
    assert toolgauge.flush(60)
    assert len(stopped_receiver.calls) == 20


@pytest.fixture
def exhaust_inodes(monkeypatch):
    real_open = os.open

    def open_existing_file(path, flags, *args, **kwargs):
        if flags & os.O_CREAT and not os.path.exists(path):
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(path, flags, *args, **kwargs)

    return lambda: monkeypatch.setattr(os, "open", open_existing_file)


def test_old_segments_and_new_events_are_exported_without_free_inodes(receiver, exhaust_inodes):
    path = write_segment(receiver.url, SEGMENT_HEADER + b"".join(map(build_event_line, range(EVENT_COUNT))))
    exhaust_inodes()
    toolgauge.setup("shop", "1", receiver.url)
    for _ in range(10):
        tool()
    assert toolgauge.flush(60)
    assert len(receiver.calls) == receiver.received_count == EVENT_COUNT + 10
    assert not os.path.exists(path)


def test_open_segment_without_a_cursor_file_is_exported_once(receiver, exhaust_inodes):
    toolgauge.setup("shop", "1", receiver.url)
    tool()
    exhaust_inodes()
    for _ in range(3):
        tool()
        assert toolgauge.flush(60)
    assert len(receiver.calls) == receiver.received_count == 4


def test_unreadable_segment_does_not_block_later_segments(receiver):
    path = write_segment(receiver.url, SEGMENT_HEADER + build_event_line(0), "2-ab.v1.jsonl")
    os.mkdir(path.replace("2-ab", "1-ab"))
    toolgauge.setup("shop", "1", receiver.url)
    while os.path.exists(path):
        toolgauge.flush(0.1)
    assert len(receiver.calls) == 1
