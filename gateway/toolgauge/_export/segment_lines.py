"""Encoding the lines of a spool segment.

The first line, the header, is a JSON object of the resource's attributes. Each other line is a `SpanRecord`
as a JSON array, with its ids in hex. A drop report is a span that counts the events that were dropped.
"""

import json
import time
from contextlib import suppress
from typing import Final

from pydantic_core import PydanticSerializationError, to_json

from toolgauge._core.ids import generate_trace_id
from toolgauge._core.span_record import SpanRecord
from toolgauge._core.surrogates import replace_surrogates
from toolgauge.event import DROPPED_EVENTS

_DROP_REPORT_PREFIX: Final = b'["dropped_events",'


def encode_json_line(value: object) -> bytes:
    try:
        return to_json(value) + b"\n"
    except PydanticSerializationError:  # A lone surrogate, which UTF-8 can't encode.
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return replace_surrogates(text).encode() + b"\n"


def encode_span_record(record: SpanRecord) -> bytes:
    name, trace_id, span_id, parent_id, start_ns, end_ns, error, attributes = record
    # In decimal, the three ids would take longer to serialize than the rest of the line.
    parent_hex = hex(parent_id) if parent_id else None
    fields = name, hex(trace_id), hex(span_id), parent_hex, start_ns, end_ns, error, attributes
    return encode_json_line(fields)


def encode_drop_report(dropped_count: int) -> bytes:
    now_ns, trace_id = time.time_ns(), generate_trace_id()
    record = SpanRecord(
        name="dropped_events",
        trace_id=trace_id,
        span_id=trace_id >> 64,
        parent_id=None,
        start_ns=now_ns,
        end_ns=now_ns,
        error=None,
        attributes={DROPPED_EVENTS: dropped_count},
    )
    return encode_span_record(record)


def count_events(lines: list[bytes]) -> int:
    """Return the number of events in `lines`. A drop report counts as the events that it reports."""
    event_count = len(lines)
    for line in lines:
        if line.startswith(_DROP_REPORT_PREFIX):
            with suppress(ValueError, LookupError, TypeError):
                event_count += json.loads(line)[-1][DROPPED_EVENTS] - 1
    return event_count
