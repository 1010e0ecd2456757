"""The record of a finished span, which `_tracing` produces and `_export` sends."""

from typing import NamedTuple

Attributes = dict[str, str | int | float | bool]


class SpanRecord(NamedTuple):
    """A finished span. The spool stores these fields in this order."""

    name: str
    trace_id: int
    span_id: int
    parent_id: int | None
    start_ns: int
    end_ns: int
    error: str | None  # The status message, which may be empty. None unless the span failed.
    attributes: Attributes
