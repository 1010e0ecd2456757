"""The background thread that sends the spool's events, from any process, and the waits at flush and exit."""

import atexit
import math
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from opentelemetry import context as otel_context

from toolgauge._core.fork_hooks import call_after_fork
from toolgauge._core.internal_errors import log_internal_error, log_warning
from toolgauge._core.redaction.credentials import mask_credentials
from toolgauge._core.span_record import SpanRecord
from toolgauge._core.worker_processes import is_worker_process
from toolgauge._export.batches import BatchExporter
from toolgauge._export.segment import claim_segment, count_unsent_bytes, list_segments
from toolgauge._export.segment_lines import encode_span_record
from toolgauge._export.settings import ExportSettings
from toolgauge._export.spool import Spool
from toolgauge._export.spool_directory import create_spool_directory
from toolgauge._export.transport import ExportError, Transport

_SEND_INTERVAL_SECONDS: Final = 0.5
_MIN_BACKOFF_SECONDS: Final = 0.25
_MAX_BACKOFF_SECONDS: Final = 5.0
_MAX_RETRY_AFTER_SECONDS: Final = 300.0
_POLL_INTERVAL_SECONDS: Final = 0.05
_MAX_FLUSH_BACKOFF_SECONDS: Final = 1.0
# How long a flush, and the exit of the process, wait while no event is acknowledged.
_FLUSH_IDLE_TIMEOUT_SECONDS: Final = 10.0
_EXIT_IDLE_TIMEOUT_SECONDS: Final = 2.0
_EXIT_TIMEOUT_SECONDS: Final = 10.0

# Oldest first. All but the last were replaced by a later `setup()`, and still have events to send.
_senders: list["Sender"] = []
_jitter_random = random.SystemRandom()


def create_transport(settings: ExportSettings) -> Transport:
    """Return the transport for `settings.protocol`. Only that one is imported, on the caller's thread."""
    if settings.protocol == "grpc":
        from toolgauge._export.grpc_transport import GrpcTransport

        return GrpcTransport(settings)
    from toolgauge._export.http_transport import HttpTransport

    return HttpTransport(settings)


@contextmanager
def _log_disk_errors() -> Iterator[None]:
    """Log and suppress OSError, so that one unusable file does not block other segments or the buffer."""
    try:
        yield
    except OSError as error:
        log_warning("toolgauge can't read its spool: %s", error)


class Sender:
    """The spool and the sending thread for one `ExportSettings`. It replaces `previous_sender`."""

    def __init__(self, settings: ExportSettings, previous_sender: "Sender | None" = None) -> None:
        self._settings = settings
        self._spool_directory = create_spool_directory(settings.spool_dir, settings.spool_name)
        if self._spool_directory is None:
            log_warning(
                "toolgauge has no directory for its spool, so events wait in memory. Set TOOLGAUGE_SPOOL_DIR."
            )
        self._inherited_transports: list[Transport | None] = []
        self._reset_process_state()
        _senders.append(self)
        if previous_sender is not None:
            previous_sender.begin_shutdown()
        self._start_thread()

    def _reset_process_state(self) -> None:
        self._spool = Spool(self._spool_directory, self._settings.resource, self._settings.spool_bytes)
        self._transport = create_transport(self._settings) if self._settings.endpoint else None
        self._is_started = self._is_stopped = self._is_shutting_down = False
        self._start_lock = threading.Lock()
        self._wake_event = threading.Event()
        self._progress_condition = threading.Condition()
        self._sent_batch_count = 0
        self._failure_count = 0
        self._earliest_retry_time = 0.0

    def add_event(self, record: SpanRecord) -> None:
        """Append `record` to the spool."""
        self._spool.append_line(encode_span_record(record))
        if not self._is_started:  # In a forked child, the thread starts with the first event.
            self._start_thread()

    def _start_thread(self) -> None:
        if not self._start_lock.acquire(blocking=False):  # Acquired once in each process, and never released.
            return
        self._is_started = True
        if is_worker_process():  # A worker exits through `os._exit`, which skips `atexit`.
            from multiprocessing.util import Finalize

            Finalize(None, self.flush_at_exit, exitpriority=0)
        try:
            threading.Thread(target=self._run_send_loop, name="toolgauge-sender", daemon=True).start()
        except RuntimeError as error:
            log_warning("toolgauge can't start its thread, so events stay in the spool: %s", error)

    def begin_shutdown(self, *, send_backlog: bool = True) -> None:
        """End the thread once the spool is delivered, or after the current batch if not `send_backlog`."""
        if not send_backlog:
            self._is_stopped = True
        self._is_shutting_down = True
        self._spool.close_segment()
        self._wake_event.set()

    def _run_send_loop(self) -> None:
        # An application that instruments `requests` or gRPC should not get a span for each batch.
        otel_context.attach(otel_context.set_value("suppress_instrumentation", True, otel_context.Context()))
        backoff_seconds = _MIN_BACKOFF_SECONDS
        while not self._is_stopped and self._transport is not None:
            self._wake_event.clear()
            delay_seconds, was_shutting_down = _SEND_INTERVAL_SECONDS, self._is_shutting_down
            try:
                self._send_backlog(BatchExporter(self._transport, self._spool))
                backoff_seconds = _MIN_BACKOFF_SECONDS
                if was_shutting_down and not self._spool.has_dropped_events and self in _senders:
                    _senders.remove(self)
                    break
            except ExportError as error:
                delay_seconds = self._handle_export_error(error, backoff_seconds)
                backoff_seconds = min(backoff_seconds * 2, _MAX_BACKOFF_SECONDS)
            except Exception:
                log_internal_error()
                self._failure_count += 1
            self._notify_waiters()
            self._wake_event.wait(delay_seconds)
            time.sleep(max(self._earliest_retry_time - time.monotonic(), 0))
        self._spool.close_segment()
        if self._transport is not None:
            self._transport.close()

    def _handle_export_error(self, error: ExportError, backoff_seconds: float) -> float:
        """Log and count `error`, and return the seconds until the next attempt."""
        endpoint = mask_credentials(self._settings.endpoint)
        log_warning("toolgauge can't deliver to %s, and keeps its events until it can: %s", endpoint, error)
        delay_seconds = backoff_seconds * _jitter_random.uniform(0.5, 1)
        if error.retry_after is not None:
            delay_seconds = max(min(error.retry_after, _MAX_RETRY_AFTER_SECONDS), _POLL_INTERVAL_SECONDS)
        if error.retry_after is not None or error.kind == "throttled":
            # A flush does not shorten this delay.
            self._earliest_retry_time = time.monotonic() + delay_seconds
        if error.kind != "throttled":
            self._failure_count += 1
        return delay_seconds

    def _send_backlog(self, exporter: BatchExporter) -> None:
        spool = self._spool
        segment_sizes: dict[str, int] = {}
        with _log_disk_errors():
            spool.clean_up_segment()
        spool.append_drop_report()
        with _log_disk_errors():
            segment_sizes = self._list_segments()
        for path, size in segment_sizes.items():
            with _log_disk_errors():
                self._send_segment(exporter, path, size)
            if self._is_stopped:
                return
        while not self._is_stopped and (lines := spool.peek_buffered_batch()):
            for completed_lines in exporter.export_lines(spool.header, lines):
                spool.remove_buffered_lines(len(completed_lines))
                self._record_progress()
        with _log_disk_errors():
            spool.clean_up_segment()

    def _send_segment(self, exporter: BatchExporter, path: str, size: int) -> None:
        with claim_segment(path) as segment:
            if segment is None:
                return
            # An open segment is sent only up to `size`, or a busy writer would starve the other segments.
            while (segment.is_closed or segment.offset < size) and (lines := segment.read_batch()):
                for completed_lines in exporter.export_lines(segment.header, lines, segment.count_events):
                    segment.advance_offset(completed_lines)
                    self._record_progress()
                    if self._is_stopped:
                        return
            if segment.is_closed:
                lost_count = segment.delete_files()
                self._spool.record_dropped_events(lost_count, "a spool file is truncated or damaged")

    def _record_progress(self) -> None:
        self._sent_batch_count += 1
        self._notify_waiters()

    def _list_segments(self) -> dict[str, int]:
        return {} if self._spool_directory is None else list_segments(self._spool_directory)

    def _notify_waiters(self) -> None:
        with self._progress_condition:
            self._progress_condition.notify_all()

    def flush(self, timeout_seconds: float | None) -> bool:
        """Wait for this sender and those that it replaced. Return whether all events were delivered."""
        deadline = math.inf if timeout_seconds is None else time.monotonic() + timeout_seconds
        idle_timeout_seconds = _FLUSH_IDLE_TIMEOUT_SECONDS if timeout_seconds is None else None
        is_complete = True
        for sender in _senders[::-1]:
            try:
                is_complete &= sender.flush_spool(self._settings.endpoint, deadline, idle_timeout_seconds)
            except Exception:
                log_internal_error()
                is_complete = False
        return is_complete

    def flush_spool(self, current_endpoint: str, deadline: float, idle_timeout_seconds: float | None) -> bool:
        """Wait for this sender alone. Return False if events for `current_endpoint` are unsent or dropped."""
        if self._settings.endpoint != current_endpoint:
            # A collector that is no longer in use is tried briefly, but must not fail every flush.
            self._wait_until_delivered(deadline, _EXIT_IDLE_TIMEOUT_SECONDS)
            return True
        is_delivered = self._wait_until_delivered(deadline, idle_timeout_seconds)
        if not self._spool.has_dropped_events:
            return is_delivered
        self._spool.has_dropped_events = False
        report_deadline = min(deadline, time.monotonic() + _EXIT_IDLE_TIMEOUT_SECONDS)
        self._wait_until_delivered(report_deadline, _EXIT_IDLE_TIMEOUT_SECONDS)  # Sends the drop report.
        return False

    def _wait_until_delivered(self, deadline: float, idle_timeout_seconds: float | None) -> bool:
        """Block until the events now in the spool are acknowledged.

        Return False at `deadline` (monotonic seconds). If `idle_timeout_seconds` is set, also return False
        after that long without progress, or after two failed exports.
        """
        spool = self._spool
        spool.clean_up_segment()
        spool.append_drop_report()
        pending_segments = list(self._list_segments().items())[::-1]
        buffered_count = spool.total_buffered_count
        # One failure may be a stale connection, or an attempt that began before the collector recovered.
        max_failure_count = self._failure_count + 2
        last_progress, last_progress_time, last_wake_time = None, 0.0, -math.inf
        wake_interval_seconds = _POLL_INTERVAL_SECONDS
        self._start_thread()
        while True:
            unsent_bytes = 0
            while pending_segments and not (unsent_bytes := count_unsent_bytes(*pending_segments[-1])):
                pending_segments.pop()
            if not pending_segments and spool.total_unbuffered_count >= buffered_count:
                return True
            now = time.monotonic()
            progress = len(pending_segments), unsent_bytes, self._sent_batch_count
            if progress != last_progress:
                last_progress, last_progress_time = progress, now
                wake_interval_seconds = _POLL_INTERVAL_SECONDS
            is_stalled = idle_timeout_seconds is not None and (
                self._failure_count >= max_failure_count or now - last_progress_time > idle_timeout_seconds
            )
            if is_stalled or now >= deadline or self._is_stopped:
                return False
            with self._progress_condition:
                if now - last_wake_time >= wake_interval_seconds:
                    last_wake_time = now
                    if self._failure_count >= max_failure_count:
                        wake_interval_seconds = min(wake_interval_seconds * 2, _MAX_FLUSH_BACKOFF_SECONDS)
                    self._wake_event.set()
                self._progress_condition.wait(min(_POLL_INTERVAL_SECONDS, deadline - now))

    def flush_at_exit(self) -> None:
        """Wait a bounded time for delivery, and stop the thread. Never raises."""
        try:
            if self._is_started and self._transport is not None and not self._is_stopped:
                # A worker must not delay its pool. The parent process sends what remains.
                timeout_seconds = _EXIT_IDLE_TIMEOUT_SECONDS if is_worker_process() else _EXIT_TIMEOUT_SECONDS
                self._wait_until_delivered(time.monotonic() + timeout_seconds, _EXIT_IDLE_TIMEOUT_SECONDS)
                self._is_stopped = True
                self._spool.append_drop_report()
                self._spool.clean_up_segment()
        except Exception:
            log_internal_error()

    def reset_after_fork(self) -> None:
        """In a forked child, replace the parent's spool writer, transport and locks."""
        # The transport stays referenced: finalizing it here could close the parent's connection too.
        self._inherited_transports.append(self._transport)
        self._reset_process_state()


def stop_senders() -> None:
    """Stop every sender without waiting. Unsent events stay in the spool."""
    while _senders:
        _senders.pop().begin_shutdown(send_backlog=False)


@atexit.register
def _flush_senders_at_exit() -> None:
    for sender in _senders[::-1]:
        sender.flush_at_exit()


def _reset_senders_after_fork() -> None:
    del _senders[:-1]
    for sender in _senders:
        sender.reset_after_fork()


call_after_fork(_reset_senders_after_fork)
