"""The handling of an OTLP request that HTTP and gRPC share: enqueue it, count it and build the response."""

import asyncio
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from toolgauge_collector.errors import UnavailableError
from toolgauge_collector.server.ingest_queue import IngestQueue
from toolgauge_collector.server.request_error import RequestError
from toolgauge_collector.storage.counters import IngestCounters

SIGNALS = ("traces", "logs", "metrics")


class OtlpService:
    """Stores traces. Logs and metrics are acknowledged, counted and discarded."""

    def __init__(self, ingest_queue: IngestQueue, counters: IngestCounters) -> None:
        self.ingest_queue = ingest_queue
        self._counters = counters

    async def handle_export(self, signal: str, body: bytes, *, is_json: bool = False) -> Any:
        """Return the protobuf response for `signal`, once the spans in `body` are committed.

        Raises:
            RequestError: `body` is malformed.
            UnavailableError: The commit failed.
        """
        if signal != "traces":
            self._counters.increment("ignored", f"requests with {signal}: only traces are stored")
            return ExportLogsServiceResponse() if signal == "logs" else ExportMetricsServiceResponse()
        result = await asyncio.wrap_future(self.ingest_queue.submit(body, is_json=is_json))
        if result.is_malformed:
            raise RequestError(400, result.message)
        self._counters.increment("received", "requests")
        response = ExportTraceServiceResponse()
        if result.rejected_spans:
            response.partial_success.rejected_spans = result.rejected_spans
            response.partial_success.error_message = result.message
        return response

    def record_rejection(self, error: RequestError | UnavailableError) -> RequestError:
        """Count a rejected request under a description without its content, and return the error to send."""
        if isinstance(error, UnavailableError):
            self._counters.increment(
                "rejected", "requests: the collector was busy or could not write; senders may retry"
            )
            return RequestError(503, str(error))
        self._counters.increment("rejected", f"requests: {str(error).partition(': ')[0]}")
        return error
