"""Exporting one batch, and isolating the events in it that the receiver refuses.

OTLP forbids retrying a refused request, but the same status can come from one bad event or from a wrong
token, a wrong path or a broken receiver. So a refused batch is bisected, and an event is dropped only
if it is refused alone and the receiver then accepts a probe span.
"""

from collections.abc import Callable, Iterator
from typing import Final

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._export.otlp_encoder import build_export_request
from toolgauge._export.segment_lines import count_events, encode_drop_report
from toolgauge._export.spool import Spool
from toolgauge._export.transport import ExportError, Transport

# For a status that states no cause, such as 500, which an intermittent failure also produces.
_MAX_REFUSALS_PER_EVENT: Final = 3


class BatchExporter:
    """Sends spool lines through `transport`, and records in `spool` those that must be dropped."""

    def __init__(self, transport: Transport, spool: Spool) -> None:
        self._transport = transport
        self._spool = spool

    def export_lines(
        self,
        header: bytes,
        lines: list[bytes],
        count_damaged_events: Callable[[list[bytes]], int] = len,
        *,
        is_bisected: bool = False,
    ) -> Iterator[list[bytes]]:
        """Yield consecutive slices of `lines` once each is acknowledged or counted as dropped.

        Raise ExportError if the remaining lines must stay in the spool.
        """
        request, damaged_lines = build_export_request(header, lines)
        refusal_count = 0
        while len(damaged_lines) < len(lines):
            try:
                self._send_request(request, lines, damaged_lines)
                break
            except ExportError as error:
                if error.is_retryable:
                    raise
                refusal = error
            if len(lines) == 1 or not (is_bisected or refusal.kind == "too_large"):
                self._send_probe()
            if len(lines) > 1:
                middle_index = len(lines) // 2
                for half in (lines[:middle_index], lines[middle_index:]):
                    yield from self.export_lines(header, half, count_damaged_events, is_bisected=True)
                return
            refusal_count += 1
            if refusal.kind != "refused" or refusal_count == _MAX_REFUSALS_PER_EVENT:
                reason = f"the collector refuses them ({refusal})"
                self._spool.record_dropped_events(count_events(lines), reason)
                break
        if damaged_lines:
            self._spool.record_dropped_events(count_damaged_events(damaged_lines), "the spool is damaged")
        yield lines

    def _send_request(
        self, request: ExportTraceServiceRequest, lines: list[bytes], damaged_lines: list[bytes]
    ) -> None:
        partial_success = self._transport.send(request).partial_success
        # OTLP forbids sending the rejected spans again, and does not identify them.
        rejected_count = max(partial_success.rejected_spans, 0)
        if rejected_count >= len(lines) - len(damaged_lines):
            rejected_count = count_events(lines) - count_events(damaged_lines)
        if rejected_count:
            reason = shorten_message(partial_success.error_message) or "no reason given"
            self._spool.record_dropped_events(rejected_count, f"the collector rejects them ({reason})")

    def _send_probe(self) -> None:
        """Send a report of zero drops. Receivers acknowledge an empty request even when they cannot store."""
        self._transport.send(build_export_request(self._spool.header, [encode_drop_report(0)])[0])
