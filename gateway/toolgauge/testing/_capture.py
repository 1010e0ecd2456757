"""Capturing events in memory, as rows with the column names of the collector's tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Final

from toolgauge import event
from toolgauge._core.span_record import SpanRecord
from toolgauge._tracing import dispatch

# One row of `tool_calls` or of `runs`, by column name.
CallEvent = dict[str, Any]
RunEvent = dict[str, Any]

_RUN_ATTRIBUTES: Final = {
    "run_id": event.RUN_ID,
    "task_id": event.TASK_ID,
    "outcome": event.RUN_OUTCOME,
    "model": event.CALL_ATTRIBUTES["model"],
}


@dataclass
class Events:
    """Captured events, each list in order of completion. A column that an event does not set is None.

    Attributes:
        calls: The tool calls that finished.
        pauses: The tool calls that were interrupted, such as for an approval.
        runs: The runs that ended or paused.
    """

    calls: list[CallEvent] = field(default_factory=list)
    pauses: list[CallEvent] = field(default_factory=list)
    runs: list[RunEvent] = field(default_factory=list)

    def of(self, tool: str) -> list[CallEvent]:
        """Select one tool's calls.

        Args:
            tool: The tool's name.

        Returns:
            The rows of `calls` for that tool.
        """
        return [call for call in self.calls if call["tool_name"] == tool]


@contextmanager
def capture() -> Iterator[Events]:
    """Collect the events of every thread in this process, for the duration of a `with` block.

    They are not exported, so an injected fault cannot count against a release after `setup()`.

    Yields:
        The `Events`, which grow as calls and runs finish.
    """
    events = Events()
    listener, previous_sink = partial(_append_row, events), dispatch.event_sink
    dispatch.listeners.append(listener)
    dispatch.event_sink = _discard_event
    try:
        yield events
    finally:
        dispatch.listeners.remove(listener)
        if dispatch.event_sink is _discard_event:
            dispatch.event_sink = previous_sink


def _discard_event(span: SpanRecord) -> None:
    pass


def _append_row(events: Events, span: SpanRecord) -> None:
    attributes, prefix = span.attributes, event.LABEL_PREFIX
    duration_ms = (span.end_ns - span.start_ns) / 1e6
    labels = {key.removeprefix(prefix): value for key, value in attributes.items() if key.startswith(prefix)}
    common_columns: dict[str, Any] = {
        "trace_id": f"{span.trace_id:032x}",
        "span_id": f"{span.span_id:016x}",
        "labels": labels,
    }
    operation = attributes.get(event.OPERATION)
    if operation == event.EXECUTE_TOOL:
        row = {column: attributes.get(key) for column, key in event.CALL_ATTRIBUTES.items()} | common_columns
        row |= {"error_message": span.error or None, "latency_ms": duration_ms}
        (events.pauses if row["result_status"] == "interrupted" else events.calls).append(row)
    elif operation == event.INVOKE_AGENT:
        row = {column: attributes.get(key) for column, key in _RUN_ATTRIBUTES.items()} | common_columns
        events.runs.append(row | {"duration_ms": duration_ms})
