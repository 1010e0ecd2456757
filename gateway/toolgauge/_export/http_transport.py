"""OTLP/HTTP through OpenTelemetry's exporter, which applies the TLS, timeout and compression variables.

The exporter accepts only SDK spans, which cost several times as much to build and encode, and it hides
the response. So it exports an empty batch, and its `session=` supplies the body and keeps the response.
"""

# The first request imports idna and netrc. A fork during an import on the sender thread would leave
# the child blocked on the import lock, so they are imported here.
import encodings.idna  # noqa: F401
import gzip
import netrc  # noqa: F401
import zlib
from collections.abc import Callable
from typing import Any, Final

import requests
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from requests.structures import CaseInsensitiveDict

from toolgauge._core.classification.failure import parse_retry_after
from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._export.settings import ExportSettings
from toolgauge._export.transport import (
    TOKEN_HINT,
    ExportError,
    ExportErrorKind,
    build_headers,
    read_environment_headers,
)

_COMPRESSORS: Final[dict[str, Callable[[bytes], bytes]]] = {"gzip": gzip.compress, "deflate": zlib.compress}
_ERROR_KIND_BY_STATUS: Final[dict[int, ExportErrorKind]] = {
    400: "invalid",
    413: "too_large",
    422: "invalid",
    429: "throttled",
    502: "unavailable",
    503: "throttled",
    504: "unavailable",
}


class _RecordingSession(requests.Session):
    """Posts `body` and stores the outcome in `result`. The exporter sees 200, so it never retries or logs."""

    def __init__(self, headers: dict[str, str]) -> None:
        super().__init__()
        self.body = b""
        self.result: requests.Response | Exception | None = None
        # The exporter adds the environment's headers even when they are for another host. None removes one.
        self._header_overrides = dict.fromkeys(read_environment_headers()) | headers
        if "authorization" in headers:
            self.auth = lambda request: request  # Without `auth`, a netrc entry replaces the header.

    def request(self, *args: Any, **kwargs: Any) -> requests.Response:
        # A redirect, perhaps to a login page, would end in a 200 with nothing stored.
        kwargs["allow_redirects"] = False
        kwargs.setdefault("verify", self.verify)  # Otherwise REQUESTS_CA_BUNDLE overrides the OTLP variable.
        kwargs["headers"] = {**(kwargs.get("headers") or {}), **self._header_overrides}
        encoding = CaseInsensitiveDict({**self.headers, **kwargs["headers"]}).get("Content-Encoding")
        kwargs["data"] = _COMPRESSORS.get(str(encoding), bytes)(self.body)
        try:
            self.result = super().request(*args, **kwargs)
        except Exception as error:
            self.result = error
        success_response = requests.Response()
        success_response.status_code = 200
        return success_response


class HttpTransport:
    def __init__(self, settings: ExportSettings) -> None:
        self._endpoint = settings.endpoint
        self._headers = build_headers(settings)
        self._session = _RecordingSession(self._headers)
        # Created on the first send, so that an invalid OTEL_* variable is logged and not raised in `setup`.
        self._exporter: OTLPSpanExporter | None = None

    def send(self, request: ExportTraceServiceRequest) -> ExportTraceServiceResponse:
        session = self._session
        session.body = request.SerializeToString()
        try:
            if self._exporter is None:
                self._exporter = OTLPSpanExporter(self._endpoint, headers=self._headers, session=session)
            self._exporter.export([])
        except Exception as error:
            session.result = error
        result, session.result, session.body = session.result, None, b""
        if not isinstance(result, requests.Response):
            raise ExportError(shorten_message(str(result or "the exporter sent no request")), "unavailable")
        return _parse_response(result)

    def close(self) -> None:
        self._session.close()


def _parse_response(response: requests.Response) -> ExportTraceServiceResponse:
    status_code = response.status_code
    # No OTLP receiver responds with HTML: it comes from a proxy, or from the wrong port.
    is_html = "html" in response.headers.get("Content-Type", "")
    if 200 <= status_code < 300 and not is_html:
        try:
            return ExportTraceServiceResponse.FromString(response.content)
        except DecodeError:  # Some receivers acknowledge with a body such as "OK" or "{}".
            return ExportTraceServiceResponse()
    hint = TOKEN_HINT if status_code == 401 else " with a web page" if is_html else ""
    raise ExportError(
        f"it answered {status_code} {response.reason}{hint}",
        _ERROR_KIND_BY_STATUS.get(status_code, "refused"),
        parse_retry_after(response.headers.get("Retry-After")),
    )
