"""Starting and stopping the collector: its database, background threads, and HTTP and gRPC servers."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from socket import socket
from typing import NamedTuple
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from uvicorn.loops.auto import auto_loop_factory

from toolgauge_collector.client.remote_store import RemoteStore
from toolgauge_collector.errors import CollectorGoneError, LockedError, ToolgaugeError, VersionMismatchError
from toolgauge_collector.server import otlp_grpc, otlp_http, ports
from toolgauge_collector.server.auth import Authorizer, create_authorizer
from toolgauge_collector.server.ingest_queue import IngestQueue
from toolgauge_collector.server.otlp_service import OtlpService
from toolgauge_collector.server.query_api import QueryApi
from toolgauge_collector.server.snapshots import SnapshotRegistry
from toolgauge_collector.storage.local_store import LocalStore
from toolgauge_collector.storage.lock_retry import retry_while_locked
from toolgauge_collector.storage.owner_file import DatabaseOwner, read_owner, remove_owner, write_owner

_SHUTDOWN_GRACE_SECONDS = 5
_LOCK_RETRY_INTERVAL_SECONDS = 0.02  # Shorter than that of clients, which compete for the same lock.


class ServerInfo(NamedTuple):
    """The local URLs and the tokens of a collector that has started."""

    http_url: str
    grpc_url: str
    authorizer: Authorizer


def serve(
    path: Path, host: str, http_port: int, grpc_port: int, on_ready: Callable[[ServerInfo], None]
) -> None:
    """Run a collector until SIGINT or SIGTERM. This must be called on the main thread.

    Args:
        path: The database file, which is created or migrated as needed.
        host: The address to listen on.
        http_port: The port for OTLP over HTTP and the query API, or 0 for any free port.
        grpc_port: The port for OTLP over gRPC, or 0 for any free port.
        on_ready: Called once both ports accept connections.

    Raises:
        ToolgaugeError: A port is in use, another collector serves `path`, or `path` can't be opened.
    """
    with ExitStack() as resources:
        _check_no_other_collector(path)
        http_socket = resources.enter_context(ports.open_listener(host, http_port, "--http-port"))
        bound_http_port = http_socket.getsockname()[1]
        http_url = ports.format_local_url(host, bound_http_port)
        ports.probe_port(host, grpc_port, "--grpc-port")
        # Commands and reports hold the lock only briefly.
        store = retry_while_locked(lambda: _open_store(path, bound_http_port), _LOCK_RETRY_INTERVAL_SECONDS)
        resources.callback(store.close)
        authorizer = create_authorizer(host, path)
        write_owner(path, DatabaseOwner(http_url, authorizer.owner_token, os.getpid()))
        resources.callback(remove_owner, path)
        ingest_queue = resources.enter_context(closing(IngestQueue(store)))

        def on_started(bound_grpc_port: int) -> None:
            on_ready(ServerInfo(http_url, ports.format_local_url(host, bound_grpc_port), authorizer))

        with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
            runner.run(
                _run_servers(store, ingest_queue, authorizer, http_socket, (host, grpc_port), on_started)
            )


def _check_no_other_collector(path: Path, own_port: int | None = None) -> None:
    """Raise `ToolgaugeError` if the collector in the owner file of `path` responds."""
    owner = read_owner(path)
    # A file with `own_port` is stale. A request to that socket, which is not served yet, would never return.
    if owner is None or urlsplit(owner.url).port == own_port:
        return
    try:
        RemoteStore(owner.url, owner.token, is_owner_token=True).list_imports()
    except CollectorGoneError:
        return
    except VersionMismatchError:
        pass  # It is running, and must be stopped whatever its version.
    raise ToolgaugeError(
        f"A collector (process {owner.pid}) already serves {path} at {owner.url}. "
        "Use that one, stop it, or choose another --db."
    )


def _open_store(path: Path, own_port: int) -> LocalStore:
    try:
        return LocalStore(path)
    except LockedError:
        _check_no_other_collector(path, own_port)
        raise


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would re-raise the signal on exit, before the database is closed.


async def _run_servers(
    store: LocalStore,
    ingest_queue: IngestQueue,
    authorizer: Authorizer,
    http_socket: socket,
    grpc_address: tuple[str, int],
    on_started: Callable[[int], None],
) -> None:
    service, snapshots = OtlpService(ingest_queue, store.counters), SnapshotRegistry(store)
    http_server = _HttpServer(
        uvicorn.Config(
            _create_http_app(QueryApi(store, snapshots, authorizer), service, authorizer),
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_SHUTDOWN_GRACE_SECONDS,
        )
    )

    def request_shutdown(*_: object) -> None:
        http_server.should_exit = True

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, request_shutdown)

    grpc_server = otlp_grpc.create_server(service, authorizer)
    try:
        grpc_port = grpc_server.add_insecure_port(ports.format_address(*grpc_address))
    except RuntimeError:
        raise ports.create_port_in_use_error(grpc_address[1], "--grpc-port") from None
    await grpc_server.start()
    http_task = asyncio.create_task(http_server.serve([http_socket]))
    try:
        on_started(grpc_port)
        while not (http_server.should_exit or http_task.done()):
            await asyncio.sleep(0.1)
            snapshots.close_idle()
    finally:
        request_shutdown()
        # Closing the snapshots interrupts running queries. Requests in flight may open more meanwhile.
        await asyncio.gather(
            http_task, grpc_server.stop(_SHUTDOWN_GRACE_SECONDS), asyncio.to_thread(snapshots.close_all)
        )
        await asyncio.to_thread(snapshots.close_all)


def _create_http_app(query_api: QueryApi, service: OtlpService, authorizer: Authorizer) -> Starlette:
    async def handle_health_check(_: Request) -> Response:
        if service.ingest_queue.last_write_error:
            return PlainTextResponse("can't store\n", 503)
        return PlainTextResponse("ok\n")

    async def handle_root(_: Request) -> Response:
        return PlainTextResponse("This is a toolgauge collector. Send OTLP to /v1/traces.\n")

    async def handle_otlp(request: Request) -> Response:
        return await otlp_http.handle_request(request, service, authorizer)

    return Starlette(
        routes=[
            Route("/v1/{signal}", handle_otlp, methods=["GET", "POST", "PUT", "OPTIONS"]),
            Route("/healthz", handle_health_check),
            Route("/", handle_root),
            *query_api.create_routes(),
            # A wrong path is a common mistake, so it is counted, and `toolgauge status` shows it.
            Route("/{path:path}", handle_otlp, methods=["POST"]),
        ]
    )
