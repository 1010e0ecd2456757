"""The OTLP/gRPC endpoint."""

from typing import Any

import grpc

from toolgauge_collector.errors import UnavailableError
from toolgauge_collector.limits import MAX_REQUEST_BYTES
from toolgauge_collector.server.auth import Authorizer
from toolgauge_collector.server.otlp_service import OtlpService
from toolgauge_collector.server.request_error import RequestError

_SERVICE_NAME_BY_SIGNAL = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_GRPC_CODE_BY_HTTP_STATUS = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    503: grpc.StatusCode.UNAVAILABLE,
}


def create_server(service: OtlpService, authorizer: Authorizer) -> Any:
    """Return a `grpc.aio` server with the three OTLP services. It is not yet bound or started."""

    def create_handler(signal: str) -> Any:
        async def handle_export(body: bytes, context: Any) -> bytes:
            try:
                authorizer.check_token(dict(context.invocation_metadata()).get("authorization"), "ingest")
                with service.ingest_queue.reserve_memory() as reservation:
                    reservation.add_bytes(len(body))
                    return bytes((await service.handle_export(signal, body)).SerializeToString())
            except (RequestError, UnavailableError) as error:
                request_error = service.record_rejection(error)
                await context.abort(_GRPC_CODE_BY_HTTP_STATUS[request_error.http_status], str(request_error))
                raise

        return grpc.unary_unary_rpc_method_handler(handle_export)

    return grpc.aio.server(
        handlers=[
            grpc.method_handlers_generic_handler(service_name, {"Export": create_handler(signal)})
            for signal, service_name in _SERVICE_NAME_BY_SIGNAL.items()
        ],
        # With SO_REUSEPORT, gRPC's default, two servers on one port would each get half of the spans.
        options=[("grpc.max_receive_message_length", MAX_REQUEST_BYTES), ("grpc.so_reuseport", 0)],
    )
