"""OTLP/gRPC through OpenTelemetry's generated stub, configured by the OTEL_EXPORTER_OTLP_* variables.

OpenTelemetry's gRPC exporter has no public access to the status, the response or the channel, and the
sender needs the first two to decide whether to keep a batch.
"""

import math
from contextlib import suppress
from pathlib import Path
from typing import Final
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._export.settings import ExportSettings, read_otlp_variable
from toolgauge._export.transport import TOKEN_HINT, ExportError, ExportErrorKind, build_headers

_DEFAULT_TIMEOUT_SECONDS: Final = 10.0
_COMPRESSIONS: Final = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_ERROR_KIND_BY_STATUS: Final[dict[grpc.StatusCode, ExportErrorKind]] = {
    grpc.StatusCode.ABORTED: "unavailable",
    grpc.StatusCode.CANCELLED: "unavailable",
    grpc.StatusCode.DATA_LOSS: "unavailable",
    grpc.StatusCode.DEADLINE_EXCEEDED: "unavailable",
    grpc.StatusCode.OUT_OF_RANGE: "unavailable",
    grpc.StatusCode.UNAVAILABLE: "unavailable",
    grpc.StatusCode.INVALID_ARGUMENT: "invalid",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "too_large",  # Retryable only with RetryInfo.
}


class GrpcTransport:
    def __init__(self, settings: ExportSettings) -> None:
        self._endpoint = settings.endpoint
        self._metadata = tuple(build_headers(settings).items())
        # Opened on the first send: an open channel does not survive a fork.
        self._channel: grpc.Channel | None = None

    def send(self, request: ExportTraceServiceRequest) -> ExportTraceServiceResponse:
        try:
            if self._channel is None:
                self._channel = _open_channel(self._endpoint)
            stub = TraceServiceStub(self._channel)  # type: ignore[no-untyped-call]
            response: ExportTraceServiceResponse = stub.Export(
                request, metadata=self._metadata, timeout=_read_timeout_seconds()
            )
            return response
        except grpc.RpcError as rpc_error:
            error = _convert_error(rpc_error)
        except (OSError, ValueError) as settings_error:
            error = ExportError(shorten_message(str(settings_error)), "unavailable")
        if error.kind == "unavailable":
            self.close()  # A failed channel waits up to two minutes before it reconnects.
        raise error

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()


def _open_channel(endpoint: str) -> grpc.Channel:
    url = urlsplit(endpoint)
    target = url.netloc or endpoint
    compression = _COMPRESSIONS.get((read_otlp_variable("COMPRESSION") or "").strip().lower())
    is_insecure = (read_otlp_variable("INSECURE") or str(url.scheme == "http")).strip().lower() == "true"
    if is_insecure and url.scheme not in ("https", "grpcs", "tls"):
        return grpc.insecure_channel(target, compression=compression)
    credentials = grpc.ssl_channel_credentials(
        root_certificates=_read_pem_file("CERTIFICATE"),
        private_key=_read_pem_file("CLIENT_KEY"),
        certificate_chain=_read_pem_file("CLIENT_CERTIFICATE"),
    )
    return grpc.secure_channel(target, credentials, compression=compression)


def _read_pem_file(variable_name: str) -> bytes | None:
    path = read_otlp_variable(variable_name)
    return Path(path).read_bytes() if path else None


def _read_timeout_seconds() -> float | None:
    """Return the timeout in seconds, the unit that OpenTelemetry's Python exporters use."""
    try:
        seconds = float(read_otlp_variable("TIMEOUT") or _DEFAULT_TIMEOUT_SECONDS)
    except ValueError:
        return _DEFAULT_TIMEOUT_SECONDS
    if seconds == math.inf:
        return None
    return seconds if seconds > 0 else _DEFAULT_TIMEOUT_SECONDS


def _convert_error(error: grpc.RpcError) -> ExportError:
    code = error.code()
    kind = _ERROR_KIND_BY_STATUS.get(code, "refused")
    retry_after = _read_retry_delay_seconds(error)
    if retry_after is not None and kind in ("unavailable", "too_large"):
        kind = "throttled"
    details = shorten_message(error.details() or "no details")
    hint = TOKEN_HINT if code == grpc.StatusCode.UNAUTHENTICATED else ""
    return ExportError(f"it answered {code.name} ({details}){hint}", kind, retry_after)


def _read_retry_delay_seconds(error: grpc.RpcError) -> float | None:
    """Return RetryInfo's delay in seconds, from the status details or from a trailer of its own."""
    retry_info = RetryInfo()
    for key, value in error.trailing_metadata() or ():
        with suppress(DecodeError):
            if key == "google.rpc.retryinfo-bin":
                retry_info.ParseFromString(value)
            elif key != "grpc-status-details-bin" or not any(
                detail.Unpack(retry_info) for detail in Status.FromString(value).details
            ):
                continue
            return max(float(retry_info.retry_delay.ToNanoseconds()) / 1e9, 0.0)
    return None
