"""A loopback OTLP receiver (HTTP and gRPC) that records spans and can be made to fail requests."""

import gzip
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp


def decode_attributes(attributes):
    """Convert a list of OTLP `KeyValue` messages to a dict."""
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}


class OtlpReceiver:
    """Binds its HTTP port on construction, and refuses connections until `start()`.

    Attributes:
        spans: The accepted spans, by trace id and span id.
        received_count: The number of accepted spans, including duplicates.
        headers: The headers of the latest request.
        paths: The paths of all HTTP requests.
        choose_error: A hook that takes a request's spans and returns `(status, headers)` to fail the
            request, or None to accept it. For gRPC, these are a `grpc.StatusCode` and trailing metadata.
        should_reject_span: A hook that takes a span's name and returns True to reject that span in a
            partial success response.
        stop_event: Set by `stop()`. A hook waits for it to simulate a hung receiver.
    """

    def __init__(self):
        self.spans = {}
        self.received_count = 0
        self.headers = {}
        self.paths = set()
        self.choose_error = lambda spans: None
        self.should_reject_span = lambda name: False
        self.stop_event = threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                receiver.headers = {name.lower(): value for name, value in self.headers.items()}
                receiver.paths.add(self.path)
                if self.headers.get("Content-Encoding") == "gzip":
                    body = gzip.decompress(body)
                elif self.headers.get("Content-Encoding") == "deflate":
                    body = zlib.decompress(body)
                request = otlp.ExportTraceServiceRequest.FromString(body)
                response = receiver._remove_rejected_spans(request).SerializeToString()
                status, headers = receiver._record_spans(request) or (200, {})
                self.send_response(status)
                for name, value in {"Content-Length": str(len(response)), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._server.handle_error = lambda *args: None
        self._server.server_bind()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._is_running = False
        self._grpc_server = None

    def start(self, ssl_context=None):
        if ssl_context:
            self._server.socket = ssl_context.wrap_socket(self._server.socket, server_side=True)
            self.url = self.url.replace("http:", "https:")
        self._server.server_activate()
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self._is_running = True
        return self

    def start_grpc(self, options=(), credentials=None):
        import grpc
        from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

        def handle_export(request, context):
            self.headers = dict(context.invocation_metadata())
            response = self._remove_rejected_spans(request)
            if error_response := self._record_spans(request):
                context.set_trailing_metadata(tuple(error_response[1].items()))
                context.abort(error_response[0], "refused")
            return response

        self._grpc_server = grpc.server(ThreadPoolExecutor(2), options=options)
        service.add_TraceServiceServicer_to_server(SimpleNamespace(Export=handle_export), self._grpc_server)
        if credentials:
            url = f"https://127.0.0.1:{self._grpc_server.add_secure_port('127.0.0.1:0', credentials)}"
        else:
            url = f"http://127.0.0.1:{self._grpc_server.add_insecure_port('127.0.0.1:0')}"
        self._grpc_server.start()
        return url

    def stop(self):
        self.stop_event.set()
        if self._is_running:
            self._server.shutdown()
        self._server.server_close()
        if self._grpc_server:
            self._grpc_server.stop(0).wait()

    def _remove_rejected_spans(self, request):
        response = otlp.ExportTraceServiceResponse()
        scope_spans_lists = (resource_spans.scope_spans for resource_spans in request.resource_spans)
        for scope_spans in chain.from_iterable(scope_spans_lists):
            for span in [span for span in scope_spans.spans if self.should_reject_span(span.name)]:
                scope_spans.spans.remove(span)
                response.partial_success.rejected_spans += 1
                response.partial_success.error_message = "too old"
        return response

    def _record_spans(self, request):
        """Record the spans of `request`, unless `choose_error` fails it. Return that hook's result."""
        spans = [
            SimpleNamespace(proto=span, name=span.name, resource=resource, scope=scope_spans.scope.name)
            for resource_spans in request.resource_spans
            for resource in [decode_attributes(resource_spans.resource.attributes)]
            for scope_spans in resource_spans.scope_spans
            for span in scope_spans.spans
        ]
        error_response = self.choose_error(spans)
        if error_response is None:
            self.received_count += len(spans)
            self.spans.update({(span.proto.trace_id, span.proto.span_id): span for span in spans})
        return error_response

    def find_spans(self, name_prefix):
        return [span for span in list(self.spans.values()) if span.name.startswith(name_prefix)]

    @property
    def calls(self):
        return self.find_spans("execute_tool")

    @property
    def dropped_count(self):
        """The total of the SDK's drop reports."""
        return sum(
            decode_attributes(span.proto.attributes)["toolgauge.dropped_events"]
            for span in self.find_spans("dropped")
        )
