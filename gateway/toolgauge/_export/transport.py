"""The interface, error type and request headers that the OTLP/HTTP and OTLP/gRPC transports share."""

from typing import Literal, Protocol

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.util.re import parse_env_headers

from toolgauge._export.settings import ExportSettings, read_otlp_variable

# OTLP's retryable failures are "unavailable" and "throttled". Of the others, "too_large" and "invalid"
# state that the payload is the cause, and "refused" (such as 401, 404 or 500) states no cause.
ExportErrorKind = Literal["unavailable", "throttled", "too_large", "invalid", "refused"]

TOKEN_HINT = ": pass token= or set TOOLGAUGE_TOKEN"


class ExportError(Exception):
    """The receiver did not acknowledge a request. `retry_after` is the requested delay, in seconds."""

    def __init__(self, message: str, kind: ExportErrorKind, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after

    @property
    def is_retryable(self) -> bool:
        return self.kind in ("unavailable", "throttled")


class Transport(Protocol):
    def send(self, request: ExportTraceServiceRequest) -> ExportTraceServiceResponse:
        """Send `request` once. Return the acknowledgement, or raise ExportError."""

    def close(self) -> None: ...


def read_environment_headers() -> dict[str, str]:
    return dict(parse_env_headers(read_otlp_variable("HEADERS") or "", liberal=True))


def build_headers(settings: ExportSettings) -> dict[str, str]:
    """Return the headers for each request, with lowercase names."""
    headers = {"x-toolgauge": "1", **(read_environment_headers() if settings.uses_otel_headers else {})}
    if settings.token:
        headers["authorization"] = f"Bearer {settings.token}"
    return headers
