"""Damaged spool segments: intact events are exported, and lost ones are counted."""

import random

import pytest

import toolgauge
from tests.support.spool_segments import (
    EVENT_COUNT,
    SEGMENT_HEADER,
    build_event_line,
    list_spool_segments,
    write_segment,
)
from tests.support.waiting import wait_until


def test_damaged_lines_are_counted_and_a_newer_segment_is_left_unchanged(
    stopped_receiver, tmp_path, run_script, caplog
):
    run_script(f"toolgauge.setup('shop', '1', {stopped_receiver.url!r}); tool(); tool()")
    (path,) = list_spool_segments(tmp_path)
    header, first, second = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(header + first + b'\0\xff\n["x",-1,1,1,1,1,null,{}]\n' + second + first[:30])
    newer_segment = path.with_name("1-ab.v2.jsonl")
    newer_segment.write_text("from the future\n")
    toolgauge.setup("shop", "1", stopped_receiver.start().url)
    wait_until(lambda: stopped_receiver.dropped_count == 3)
    assert len(stopped_receiver.calls) == 2
    assert newer_segment.read_text() == "from the future\n"
    assert "newer toolgauge" in caplog.text


@pytest.mark.parametrize("filler", ["zeros", "random"])
@pytest.mark.parametrize(
    ("start", "size"),
    [(0, 4096), (0, None), (100_000, 4096), (250_000, 65_536), (4096, 400_000), (600_000, None)],
)
def test_exported_and_dropped_events_sum_to_the_total_after_damage(receiver, filler, start, size):
    content = bytearray(SEGMENT_HEADER + b"".join(map(build_event_line, range(EVENT_COUNT))))
    size = size or len(content) - start
    content[start : start + size] = bytes(size) if filler == "zeros" else random.Random(start).randbytes(size)
    write_segment(receiver.url, content)
    toolgauge.setup("shop", "1", receiver.url)
    toolgauge.flush(60)
    toolgauge.flush(60)  # Exports the drop report.
    # With no intact event to measure, the estimate uses a typical event length.
    tolerance = 0.25 if size == len(content) else 0.002
    assert len(receiver.calls) + receiver.dropped_count == pytest.approx(EVENT_COUNT, rel=tolerance)
    assert receiver.dropped_count >= 0.75 * size / len(build_event_line(0))
