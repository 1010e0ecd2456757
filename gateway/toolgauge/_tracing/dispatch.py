"""Passing each finished span to the exporter and to listeners."""

from collections.abc import Callable

from toolgauge._core.internal_errors import log_internal_error
from toolgauge._core.span_record import SpanRecord
from toolgauge._core.worker_processes import set_up_spawned_worker

# Called with every event, with or without `setup()`. Tests capture events through this list.
listeners: list[Callable[[SpanRecord], None]] = []
# The exporter's input, which `setup()` assigns.
event_sink: Callable[[SpanRecord], None] | None = None
# Whether an event has been emitted with no `event_sink` since the last `flush()`.
has_discarded_events = False


def emit_event(record: SpanRecord) -> None:
    """Pass `record` to `event_sink` and to each of `listeners`."""
    global has_discarded_events
    if event_sink is None:
        set_up_spawned_worker()
    if event_sink is None:
        has_discarded_events = True
    else:
        event_sink(record)
    for listener in listeners:
        try:
            listener(record)
        except Exception:
            log_internal_error()
