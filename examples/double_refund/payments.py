"""A simulated payment service on loopback. It does not deduplicate, and records each refund in a ledger."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit


class PaymentService(ThreadingHTTPServer):
    """`POST /refunds` applies a refund, and `GET /refunds?key=` looks one up by its idempotency key.

    `faults[order_id]` lists the faults to inject into that order's next requests:

    - `"hang"`: apply the refund, and respond only after `resume_event` is set.
    - `"drop"`: apply the refund, and close the connection without a response.
    - `500`: apply the refund, and respond with HTTP 500.
    - Any other HTTP status: respond with that status, and apply nothing.
    """

    request_queue_size = 128

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _RefundHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ledger: list[dict[str, Any]] = []
        self.faults: dict[str, list[str | int]] = {}
        self.resume_event = threading.Event()

    def count_refunds_by_order(self) -> Counter[str]:
        return Counter(refund["order_id"] for refund in self.ledger)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.resume_event.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """Ignore the write error that occurs when a client has timed out and disconnected."""


class _RefundHandler(BaseHTTPRequestHandler):
    server: PaymentService

    def do_POST(self) -> None:
        refund = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        faults = self.server.faults.get(refund["order_id"])
        fault = faults.pop(0) if faults else None
        if isinstance(fault, int) and fault != 500:
            self._send_json(fault, {"error": "request rejected"})
            return
        self.server.ledger.append(refund)
        if fault == "hang":
            self.server.resume_event.wait()
        if fault == 500:
            self._send_json(500, {"error": "internal error after the refund was applied"})
        elif fault != "drop":
            self._send_json(200, refund)

    def do_GET(self) -> None:
        key = parse_qs(urlsplit(self.path).query).get("key", [""])[0]
        matching_refund = next((refund for refund in self.server.ledger if refund.get("key") == key), None)
        self._send_json(200 if matching_refund else 404, matching_refund)

    def _send_json(self, status: int, data: object) -> None:
        body = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
