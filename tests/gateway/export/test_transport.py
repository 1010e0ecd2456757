"""The OTLP/HTTP and OTLP/gRPC transports: retryable errors, TLS, timeouts, headers and compression."""

import shutil
import ssl
import subprocess
import time

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExportResult

import toolgauge
from tests.support.otlp_export import accepted_tool, set_up_sdk, start_receiver
from toolgauge._export import sender
from toolgauge._export.otlp_encoder import build_export_request
from toolgauge._export.settings import resolve_settings
from toolgauge._export.transport import ExportError

PROTOCOLS = ["http/protobuf", "grpc"]
# The retryable statuses in the OTLP specification.
RETRYABLE_HTTP_STATUSES = {429, 502, 503, 504}
RETRYABLE_GRPC_CODES = {
    "CANCELLED",
    "DEADLINE_EXCEEDED",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNAVAILABLE",
    "DATA_LOSS",
}


def send_once(url, protocol):
    """Send one span through a new transport, and return its ExportError or None."""
    transport = sender.create_transport(resolve_settings("shop", "1", url, None, None, protocol, None, 2**20))
    try:
        transport.send(build_export_request(b"{}", [b'["execute_tool a","0x1","0x2",null,4,5,null,{}]'])[0])
    except ExportError as error:
        return error
    finally:
        transport.close()
    return None


def build_retry_trailer(key, seconds):
    retry_info = error_details_pb2.RetryInfo()
    retry_info.retry_delay.FromMilliseconds(int(seconds * 1000))
    status = status_pb2.Status()
    status.details.add().Pack(error_details_pb2.DebugInfo(detail="busy"))
    status.details.add().Pack(retry_info)
    return {key: (status if key == "grpc-status-details-bin" else retry_info).SerializeToString()}


def test_only_the_specified_http_statuses_are_retryable(receiver):
    for status in [400, 401, 403, 404, 408, 413, 415, 422, 429, 500, 501, 502, 503, 504, 507]:
        receiver.choose_error = lambda spans, status=status: (status, {})
        assert send_once(receiver.url, "http/protobuf").is_retryable == (status in RETRYABLE_HTTP_STATUSES)


def test_only_the_specified_grpc_codes_are_retryable(stopped_receiver):
    url = stopped_receiver.start_grpc()
    for code in set(StatusCode) - {StatusCode.OK}:
        stopped_receiver.choose_error = lambda spans, code=code: (code, {"grpc-status-details-bin": b"\xff"})
        assert send_once(url, "grpc").is_retryable == (code.name in RETRYABLE_GRPC_CODES), code


@pytest.mark.parametrize("key", ["grpc-status-details-bin", "google.rpc.retryinfo-bin"])
@pytest.mark.parametrize("code", [StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED])
def test_retry_info_makes_an_error_retryable_after_its_delay(stopped_receiver, key, code):
    stopped_receiver.choose_error = lambda spans: (code, build_retry_trailer(key, 2.5))
    error = send_once(stopped_receiver.start_grpc(), "grpc")
    assert (error.is_retryable, error.retry_after) == (True, 2.5)


def test_flush_sends_nothing_during_the_retry_info_delay(stopped_receiver):
    request_sizes = []
    error_response = StatusCode.UNAVAILABLE, build_retry_trailer("grpc-status-details-bin", 120)
    stopped_receiver.choose_error = lambda spans: request_sizes.append(len(spans)) or error_response
    set_up_sdk(stopped_receiver, "grpc")
    accepted_tool()
    while not request_sizes:
        toolgauge.flush(0.1)
    assert not toolgauge.flush(0.7)
    assert request_sizes == [1]


@pytest.mark.parametrize("token_variable", ["TOOLGAUGE_TOKEN", "OTEL_EXPORTER_OTLP_HEADERS"])
def test_netrc_entry_does_not_replace_the_token(receiver, monkeypatch, tmp_path, token_variable):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login dummy password dummy\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv(token_variable, "t0" if "TOKEN" in token_variable else "Authorization=Bearer%20t0")
    toolgauge.setup("shop", "1", receiver.url)
    accepted_tool()
    assert toolgauge.flush(60)
    assert receiver.headers["authorization"] == "Bearer t0"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_timeout_variable_applies(stopped_receiver, monkeypatch, protocol):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "1")
    stopped_receiver.choose_error = lambda spans: time.sleep(2)  # Acknowledges within the default timeout.
    assert send_once(start_receiver(stopped_receiver, protocol), protocol).kind == "unavailable"


def test_compression_variable_applies_to_grpc(stopped_receiver, monkeypatch):
    uncompressed_only_options = [("grpc.compression_enabled_algorithms_bitset", 1)]
    url = stopped_receiver.start_grpc(options=uncompressed_only_options)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "none")
    assert send_once(url, "grpc") is None
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    assert "gzip" in str(send_once(url, "grpc"))


@pytest.mark.skipif(shutil.which("openssl") is None, reason="needs the openssl command")
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_tls_and_header_variables_apply(stopped_receiver, monkeypatch, tmp_path, protocol):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    if protocol == "grpc":
        pem = certificate.read_bytes()
        credentials = grpc.ssl_server_credentials([(key.read_bytes(), pem)], pem, require_client_auth=True)
        url = stopped_receiver.start_grpc(credentials=credentials)
    else:
        ssl_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
        ssl_context.load_cert_chain(certificate, key)
        ssl_context.verify_mode = ssl.CERT_REQUIRED
        url = stopped_receiver.start(ssl_context).url
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "another-bundle.pem"))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(certificate))
    assert send_once(url, protocol).is_retryable
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", str(certificate))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_CLIENT_KEY", str(key))
    assert send_once(url, protocol) is None
    assert (len(stopped_receiver.calls), stopped_receiver.headers["x-team"]) == (1, "blue")


def test_unreadable_grpc_certificate_is_a_retryable_error(stopped_receiver, monkeypatch, tmp_path):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tmp_path / "missing.pem"))
    error = send_once(stopped_receiver.start_grpc().replace("http:", "https:"), "grpc")
    assert error.is_retryable
    assert "No such file" in str(error)


@pytest.mark.parametrize("compression", ["gzip", "deflate", "none"])
def test_compression_variable_applies_to_http(compression, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    toolgauge.setup("shop", "1", receiver.url)
    toolgauge.observe(lambda: 1)()
    assert toolgauge.flush(60)
    assert (len(receiver.calls), receiver.headers.get("content-encoding", "none")) == (1, compression)


def test_events_stay_in_the_spool_if_the_exporter_reports_success_without_sending(receiver, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(OTLPSpanExporter, "export", lambda self, spans: SpanExportResult.SUCCESS)
        toolgauge.setup("shop", "1", receiver.url)
        toolgauge.observe(lambda: 1)()
        assert not toolgauge.flush()
    assert toolgauge.flush(60)
    assert len(receiver.calls) == 1
