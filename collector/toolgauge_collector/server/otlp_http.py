"""The OTLP/HTTP endpoint, for protobuf and JSON bodies, compressed or not."""

import asyncio
import zlib
from typing import Any

from google.protobuf import json_format
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from toolgauge_collector.errors import UnavailableError
from toolgauge_collector.limits import BODY_TIMEOUT_SECONDS, MAX_REQUEST_BYTES
from toolgauge_collector.server.auth import Authorizer
from toolgauge_collector.server.ingest_queue import MemoryReservation
from toolgauge_collector.server.otlp_service import SIGNALS, OtlpService
from toolgauge_collector.server.request_error import RequestError

_JSON_MEDIA_TYPE = "application/json"
_PROTOBUF_MEDIA_TYPE = "application/x-protobuf"
_WINDOW_BITS_BY_ENCODING = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_INPUT_CHUNK_BYTES = 1 << 16
_OUTPUT_CHUNK_BYTES = 1 << 20
_ERROR_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "POST"},
    503: {"Retry-After": "1"},
}
_BODY_TOO_LARGE_MESSAGE = "the body is over 64 MiB: send smaller batches"


async def handle_request(request: Request, service: OtlpService, authorizer: Authorizer) -> Response:
    """Handle one export request. The response, or the error's `Status`, has the request's encoding."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        authorizer.check_origin(request.headers.get("host", ""), request.headers.get("origin"))
        authorizer.check_token(request.headers.get("authorization"), "ingest")
        signal = request.scope["path"].removeprefix("/v1/")
        if signal not in SIGNALS:
            raise RequestError(404, "the path is not /v1/traces")
        if request.method != "POST":
            raise RequestError(405, "the method is not POST")
        if media_type not in (_JSON_MEDIA_TYPE, _PROTOBUF_MEDIA_TYPE, "application/protobuf"):
            raise RequestError(415, f"the content type is not {_PROTOBUF_MEDIA_TYPE} or {_JSON_MEDIA_TYPE}")
        with service.ingest_queue.reserve_memory() as reservation:
            body = await _read_body(request, reservation)
            message = await service.handle_export(signal, body, is_json=media_type == _JSON_MEDIA_TYPE)
            return _encode_response(message, media_type)
    except (RequestError, UnavailableError) as error:
        request_error = service.record_rejection(error)
        response = _encode_response(Status(message=str(request_error)), media_type, request_error.http_status)
        response.headers.update(_ERROR_HEADERS_BY_STATUS.get(request_error.http_status, {}))
        return response


def _encode_response(message: Any, request_media_type: str, http_status: int = 200) -> Response:
    if request_media_type == _JSON_MEDIA_TYPE:
        return Response(
            json_format.MessageToJson(message, indent=None), http_status, media_type=_JSON_MEDIA_TYPE
        )
    return Response(message.SerializeToString(), http_status, media_type=_PROTOBUF_MEDIA_TYPE)


async def _read_body(request: Request, reservation: MemoryReservation) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in (*_WINDOW_BITS_BY_ENCODING, "identity", ""):
        raise RequestError(415, "the content encoding is not gzip or deflate")
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise RequestError(413, _BODY_TOO_LARGE_MESSAGE)
    chunks: list[bytes] = []
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                if reservation.size_bytes + len(chunk) > MAX_REQUEST_BYTES:
                    raise RequestError(413, _BODY_TOO_LARGE_MESSAGE)
                reservation.add_bytes(len(chunk))
                chunks.append(chunk)
    except (TimeoutError, ClientDisconnect):
        raise RequestError(408, "the body never arrived in full") from None
    body = b"".join(chunks)
    if body and encoding in _WINDOW_BITS_BY_ENCODING:
        return await _decompress_body(body, encoding, reservation)
    return body


async def _decompress_body(body: bytes, encoding: str, reservation: MemoryReservation) -> bytes:
    """Decompress in chunks, to enforce the size limits and to yield to the event loop between them."""
    chunks, total_bytes = [], 0
    decompressor = zlib.decompressobj(_WINDOW_BITS_BY_ENCODING[encoding])
    try:
        for offset in range(0, len(body), _INPUT_CHUNK_BYTES):
            pending_input = body[offset : offset + _INPUT_CHUNK_BYTES]
            while pending_input:
                if decompressor.eof:  # A gzip body may have several members.
                    decompressor = zlib.decompressobj(_WINDOW_BITS_BY_ENCODING[encoding])
                chunks.append(decompressor.decompress(pending_input, _OUTPUT_CHUNK_BYTES))
                pending_input = decompressor.unconsumed_tail or decompressor.unused_data
                total_bytes += len(chunks[-1])
                if total_bytes > MAX_REQUEST_BYTES:
                    raise RequestError(413, _BODY_TOO_LARGE_MESSAGE)
                reservation.add_bytes(len(chunks[-1]))
                await asyncio.sleep(0)
        chunks.append(decompressor.flush())
    except zlib.error as error:
        raise RequestError(400, f"the body is not valid {encoding}: {error}") from None
    if not decompressor.eof:
        raise RequestError(400, f"the body is not valid {encoding}: it is truncated")
    return b"".join(chunks)
