"""The HTTP routes that `RemoteStore` calls, under `/api/`, and the route `/metrics`."""

import asyncio
import json
import re
import tempfile
from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import pyarrow as pa
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from toolgauge.event import SideEffect
from toolgauge_collector.client.wire_format import (
    OWNER_HEADER,
    VERSION_HEADER,
    check_versions,
    decode_json_object,
)
from toolgauge_collector.errors import QueryError, ToolgaugeError, UnavailableError
from toolgauge_collector.limits import MAX_REQUEST_BYTES, QUERY_TIMEOUT_SECONDS
from toolgauge_collector.schema.migrations import SCHEMA_VERSION
from toolgauge_collector.server.auth import Authorizer, Permission
from toolgauge_collector.server.prometheus import CONTENT_TYPE, PrometheusExporter
from toolgauge_collector.server.request_error import RequestError
from toolgauge_collector.server.snapshots import SnapshotRegistry
from toolgauge_collector.storage.protocol import WritableStore

T = TypeVar("T")
_Handler = Callable[[Request], Awaitable[Response]]
_MAX_CONCURRENT_QUERIES = 8


class _OpenSnapshotBody(msgspec.Struct):
    allow_stale: bool = msgspec.field(default=False, name="may_lag")


class _CloseSnapshotBody(msgspec.Struct):
    snapshot_id: str = msgspec.field(name="snapshot")


class _QueryBody(msgspec.Struct):
    snapshot_id: str = msgspec.field(name="snapshot")
    query: str
    params: dict[str, Any] | None = None
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0)] = msgspec.field(
        default=QUERY_TIMEOUT_SECONDS, name="deadline"
    )


class _PruneBody(msgspec.Struct):
    before: Annotated[datetime, msgspec.Meta(tz=True)]


class _DeclareBody(msgspec.Struct):
    side_effects: dict[str, SideEffect]


class QueryApi:
    """Exposes the operations of `store` over HTTP."""

    def __init__(self, store: WritableStore, snapshots: SnapshotRegistry, authorizer: Authorizer) -> None:
        self._store = store
        self._snapshots = snapshots
        self._authorizer = authorizer
        self._prometheus_exporter = PrometheusExporter(store)
        self._query_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_QUERIES)

    def create_routes(self) -> list[Route]:
        """Return the routes, each of which checks the permissions that it requires."""
        post_handlers = {
            "snapshots": self._wrap_handler(self._handle_open_snapshot, "read"),
            "snapshots/close": self._wrap_handler(self._handle_close_snapshot, "read"),
            "sql": self._wrap_handler(self._handle_query, "read"),
            "imports/seen": self._wrap_handler(self._handle_list_imports, "ingest"),
            "imports": self._wrap_handler(self._handle_import, "ingest"),
            "prune": self._wrap_handler(self._handle_prune, "ingest", "read"),
            "declare": self._wrap_handler(self._handle_declare, "ingest", "read"),
        }
        return [
            *(Route(f"/api/{path}", handler, methods=["POST"]) for path, handler in post_handlers.items()),
            Route("/metrics", self._wrap_handler(self._handle_metrics, "read")),
        ]

    def _wrap_handler(self, handler: _Handler, *required_permissions: Permission) -> _Handler:
        """Add authorization, the version check and error responses to `handler`."""

        async def handle_request(request: Request) -> Response:
            headers = request.headers
            try:
                self._authorizer.check_origin(headers.get("host", ""), headers.get("origin"))
                self._authorizer.check_token(
                    headers.get("authorization"), *required_permissions, owner_only=OWNER_HEADER in headers
                )
                if request.method == "POST":
                    check_versions(_parse_client_version(request), SCHEMA_VERSION)
                response = await handler(request)
            except RequestError as error:
                response = JSONResponse({"message": f"The collector refused: {error}."}, error.http_status)
            except (ToolgaugeError, ClientDisconnect) as error:
                response = JSONResponse({"message": str(error)}, _get_http_status(error))
            response.headers[VERSION_HEADER] = str(SCHEMA_VERSION)
            return response

        return handle_request

    async def _handle_open_snapshot(self, request: Request) -> Response:
        body = await _parse_body(request, _OpenSnapshotBody)
        snapshot_id = await run_in_threadpool(self._snapshots.open_snapshot, body.allow_stale)
        return JSONResponse({"snapshot": snapshot_id})

    async def _handle_close_snapshot(self, request: Request) -> Response:
        body = await _parse_body(request, _CloseSnapshotBody)
        await run_in_threadpool(self._snapshots.close_snapshot, body.snapshot_id)
        return JSONResponse({})

    async def _handle_query(self, request: Request) -> Response:
        body = await _parse_body(request, _QueryBody)

        def query_to_arrow_stream() -> memoryview:
            with self._snapshots.acquire_snapshot(body.snapshot_id) as transaction:
                table = transaction.run_query(body.query, body.params, body.timeout_seconds)
            buffer = pa.BufferOutputStream()
            with pa.ipc.new_stream(buffer, table.schema) as writer:
                writer.write_table(table)
            return memoryview(buffer.getvalue())

        async with self._query_semaphore:
            content = await run_in_threadpool(query_to_arrow_stream)
        return Response(content, media_type="application/vnd.apache.arrow.stream")

    async def _handle_list_imports(self, _: Request) -> Response:
        return JSONResponse(await run_in_threadpool(self._store.list_imports))

    async def _handle_import(self, request: Request) -> Response:
        try:
            with tempfile.TemporaryDirectory(prefix="toolgauge-import-") as staging_directory:
                staged_path = Path(staging_directory, "observations.arrows")
                with staged_path.open("wb") as file:
                    async for chunk in request.stream():
                        file.write(chunk)
                return JSONResponse(await run_in_threadpool(self._store.import_staged_file, staged_path))
        except OSError as error:
            raise UnavailableError(f"The collector could not stage the import: {error}") from error

    async def _handle_prune(self, request: Request) -> Response:
        body = await _parse_body(request, _PruneBody)
        return JSONResponse(await run_in_threadpool(self._store.prune_runs, body.before))

    async def _handle_declare(self, request: Request) -> Response:
        body = await _parse_body(request, _DeclareBody)
        await run_in_threadpool(self._store.declare_side_effects, body.side_effects)
        return JSONResponse({})

    async def _handle_metrics(self, _: Request) -> Response:
        content = await run_in_threadpool(self._prometheus_exporter.render_metrics)
        return PlainTextResponse(content, media_type=CONTENT_TYPE)


def _parse_client_version(request: Request) -> int:
    """Return the client's schema version. A 0.1.0 client, which has version 1, sends no header."""
    header = request.headers.get(VERSION_HEADER, "")
    return int(header) if re.fullmatch("[0-9]{1,9}", header) else 1


def _get_http_status(error: Exception) -> int:
    if isinstance(error, QueryError):
        return 422
    return 503 if isinstance(error, UnavailableError) else 400


async def _parse_body(request: Request, body_type: type[T]) -> T:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise RequestError(413, "the body is over 64 MiB")
    try:
        return msgspec.convert(json.loads(body, object_hook=decode_json_object), body_type)
    except (ValueError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise RequestError(400, f"the request is malformed ({error})") from None
