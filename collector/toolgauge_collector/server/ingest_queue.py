"""Group commit of OTLP requests: those in the queue are decoded and stored together, then acknowledged.

One background thread commits, and another resolves the committed observations.
"""

import logging
import queue
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple

from google.protobuf.message import DecodeError

from toolgauge_collector.errors import UnavailableError
from toolgauge_collector.ingest.otlp import decoder
from toolgauge_collector.ingest.otlp.decoder import RequestResult
from toolgauge_collector.ingest.otlp.json_decoder import convert_json_to_protobuf
from toolgauge_collector.limits import MAX_QUEUED_BYTES
from toolgauge_collector.storage.local_store import LocalStore
from toolgauge_collector.storage.materialization import PASS_ROWS

_logger = logging.getLogger("toolgauge.collector")
_LINGER_SECONDS = 0.004
_IDLE_SECONDS = 0.5
_MAX_RESOLVE_DELAY_SECONDS = 5.0


class _QueuedRequest(NamedTuple):
    body: bytes
    is_json: bool
    result: Future[RequestResult]


class MemoryReservation:
    """One request's share of `MAX_QUEUED_BYTES`."""

    def __init__(self, ingest_queue: "IngestQueue") -> None:
        self._ingest_queue = ingest_queue
        self.size_bytes = 0

    def add_bytes(self, byte_count: int) -> None:
        """Reserve `byte_count` more bytes. Raises `UnavailableError` if the limit would be exceeded."""
        if self._ingest_queue.reserved_bytes + byte_count > MAX_QUEUED_BYTES:
            raise UnavailableError("the collector's queue is full")
        self._ingest_queue.reserved_bytes += byte_count
        self.size_bytes += byte_count


class IngestQueue:
    """Accepts OTLP trace requests, and stores them in `store` until it is closed.

    Attributes:
        last_write_error: The message of the last write's error, or None if it succeeded.
        reserved_bytes: The total of all memory reservations. Only the event loop's thread accesses it.
    """

    def __init__(self, store: LocalStore) -> None:
        self.last_write_error: str | None = None
        self.reserved_bytes = 0
        self._store = store
        self._requests: queue.SimpleQueue[_QueuedRequest | None] = queue.SimpleQueue()  # None means stop.
        self._is_stopping = False
        self._last_commit_time = 0.0
        self._resolver_wakeup = threading.Event()
        self._threads = [
            threading.Thread(target=loop, daemon=True)
            for loop in (self._run_commit_loop, self._run_resolver_loop)
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        """Commit the queued requests, and stop the threads."""
        self._is_stopping = True
        self._requests.put(None)
        self._resolver_wakeup.set()
        for thread in self._threads:
            thread.join()

    @contextmanager
    def reserve_memory(self) -> Iterator[MemoryReservation]:
        """Provide an empty reservation, which is released when the block ends."""
        reservation = MemoryReservation(self)
        try:
            yield reservation
        finally:
            self.reserved_bytes -= reservation.size_bytes

    def submit(self, body: bytes, *, is_json: bool = False) -> Future[RequestResult]:
        """Enqueue a request. The future completes after its commit, or fails with `UnavailableError`."""
        result: Future[RequestResult] = Future()
        result.set_running_or_notify_cancel()  # A sender that disconnects must not cancel a group commit.
        self._requests.put(_QueuedRequest(body, is_json, result))
        return result

    def _run_commit_loop(self) -> None:
        sender_count = 0
        while batch := self._take_batch(sender_count):
            self._commit_batch([converted for request in batch if (converted := _convert_request(request))])
            sender_count = len(batch) + self._requests.qsize()
            self._last_commit_time = time.monotonic()

    def _take_batch(self, expected_count: int) -> list[_QueuedRequest]:
        """Block until there is a request, and return those in the queue. An empty batch means stop.

        A commit has a fixed cost, so this waits briefly until the batch has `expected_count` requests.
        """
        batch: list[_QueuedRequest] = []
        batch_bytes = 0
        while batch_bytes < decoder.MAX_BATCH_BYTES:
            try:
                timeout_seconds = _LINGER_SECONDS if len(batch) < expected_count else 0
                request = self._requests.get(timeout=timeout_seconds if batch else None)
            except queue.Empty:
                break
            if request is None:
                self._requests.put(None)
                break
            batch.append(request)
            batch_bytes += len(request.body)
        return batch

    def _commit_batch(self, batch: list[_QueuedRequest]) -> None:
        if not batch:
            return
        try:
            decoded = decoder.decode_requests([request.body for request in batch])
            self._store.append(decoded.observations)
        except UnavailableError as error:
            self._handle_write_error(error)
            for request in batch:
                request.result.set_exception(error)
        except BaseException as error:  # A panic in a Rust library is not an Exception.
            if len(batch) == 1:
                _logger.exception("A request could not be stored.")
                batch[0].result.set_exception(
                    UnavailableError(f"an internal error in toolgauge: {type(error).__name__}")
                )
            else:  # Isolate the request that caused it.
                for request in batch:
                    self._commit_batch([request])
        else:
            self.last_write_error = None
            for (disposition, description), count in decoded.counts.items():
                self._store.counters.increment(disposition, description, count)
            for request, result in zip(batch, decoded.results, strict=True):
                request.result.set_result(result)
            if self._store.backlog_rows >= PASS_ROWS:
                self._resolver_wakeup.set()

    def _run_resolver_loop(self) -> None:
        """Resolve the backlog in the background, so that readers rarely have to wait for it."""
        while True:
            self._wait_for_backlog()
            try:
                if self._is_stopping:
                    return self._store.save_counters()
                # The remainder after a full pass would make a small, inefficient pass, so it waits for more.
                self._store.resolve_backlog(max_passes=1)
                self.last_write_error = None
            except UnavailableError as error:
                self._handle_write_error(error)
                if self._is_stopping:
                    return None
                time.sleep(_IDLE_SECONDS)
            except BaseException:
                _logger.exception("Stored spans could not be resolved.")
                time.sleep(_MAX_RESOLVE_DELAY_SECONDS)

    def _wait_for_backlog(self) -> None:
        """Wait for a full pass, for `_IDLE_SECONDS` without a commit, or for the maximum delay."""
        deadline = time.monotonic() + _MAX_RESOLVE_DELAY_SECONDS
        while not self._is_stopping and self._store.backlog_rows < PASS_ROWS:
            self._resolver_wakeup.wait(_IDLE_SECONDS)
            self._resolver_wakeup.clear()
            if time.monotonic() > min(deadline, self._last_commit_time + _IDLE_SECONDS):
                break

    def _handle_write_error(self, error: UnavailableError) -> None:
        if self.last_write_error is None:
            _logger.error("%s\nSenders are asked to try again later.", error)
        self.last_write_error = str(error)
        self._store.reopen_if_invalidated()


def _convert_request(request: _QueuedRequest) -> _QueuedRequest | None:
    """Return `request` with a protobuf body. If its JSON is malformed, set its result and return None."""
    if not request.is_json:
        return request
    try:
        return request._replace(body=convert_json_to_protobuf(request.body), is_json=False)
    except Exception as error:
        message = (
            str(error) if isinstance(error, DecodeError) else "the body is not an OTLP trace request in JSON"
        )
        request.result.set_result(RequestResult(0, message, is_malformed=True))
        return None
