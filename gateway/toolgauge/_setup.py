"""`setup` and `flush`, which configure and drain the process's exporter."""

import json
import os
import threading
from typing import TYPE_CHECKING, Final, Literal

from toolgauge._core.fork_hooks import call_after_fork
from toolgauge._core.worker_processes import WORKER_SETTINGS_VARIABLE, is_worker_process
from toolgauge._export.settings import DEFAULT_SPOOL_BYTES, ExportSettings, resolve_origin, resolve_settings
from toolgauge._tracing import dispatch
from toolgauge._tracing.event_redaction import Redactor, set_redactor
from toolgauge._tracing.span import set_tracer_provider

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    # Imported at run time only when it is needed, because it loads protobuf.
    from toolgauge._export.sender import Sender

# Holds the origin for multiprocessing's spawned workers, which inherit no memory.
_WORKER_ORIGIN_VARIABLE: Final = "_TOOLGAUGE_WORKER_ORIGIN"

_lock = threading.RLock()
_settings: ExportSettings | None = None
_sender: "Sender | None" = None
_origin: tuple[str, str | None] | None = None


def setup(
    service: str | None = None,
    release: str | None = None,
    endpoint: str | None = None,
    *,
    environment: str | None = None,
    token: str | None = None,
    protocol: Literal["http/protobuf", "grpc"] | None = None,
    spool_dir: str | os.PathLike[str] | None = None,
    spool_bytes: int = DEFAULT_SPOOL_BYTES,
    tracer_provider: "TracerProvider | None" = None,
    redact: Redactor | None = None,
) -> None:
    """Send the events of this process, and of its `multiprocessing` workers, to a collector.

    Events are written to a spool directory, and a background thread sends them. Events from before the
    first call are not sent. A further call with the same arguments, or with none, does nothing; other
    settings apply from then on. With `OTEL_SDK_DISABLED=true`, nothing is sent.

    Args:
        service: The service's name. Defaults to `OTEL_SERVICE_NAME`, then to `service.name` in
            `OTEL_RESOURCE_ATTRIBUTES`, then to "unknown_service".
        release: The service's version. Defaults to `service.version` in `OTEL_RESOURCE_ATTRIBUTES`, then to
            the first 12 digits of the git commit, then to "unversioned".
        endpoint: The collector's URL. Defaults to `OTEL_EXPORTER_OTLP_TRACES_ENDPOINT`, then to
            `OTEL_EXPORTER_OTLP_ENDPOINT`, then to `http://localhost:4318` (port 4317 for gRPC).
        environment: Such as "production". Defaults to `deployment.environment.name` in
            `OTEL_RESOURCE_ATTRIBUTES`.
        token: The collector's bearer token. Defaults to `TOOLGAUGE_TOKEN`.
        protocol: The OTLP protocol. Defaults to `OTEL_EXPORTER_OTLP_PROTOCOL`, then to "http/protobuf".
        spool_dir: The parent directory of the spool. Defaults to `TOOLGAUGE_SPOOL_DIR`, then to
            `toolgauge/spool` in the user's state directory.
        spool_bytes: The spool's maximum size, at least 64 KiB. Beyond it, the oldest events are dropped.
        tracer_provider: The application's provider, which receives a copy of each span. Defaults to the
            global provider, whenever the application sets one.
        redact: Takes each error message, reason, key and label value, and returns it without private data.
            It is applied in addition to the built-in redaction, until another function replaces it.

    Raises:
        TypeError: `redact` is not callable.
        ValueError: `endpoint`, `token`, `protocol` or `spool_bytes` is invalid.
    """
    if redact is not None:
        if not callable(redact):
            raise TypeError(f"redact must be a function from str to str, got {type(redact).__name__}")
        set_redactor(redact)
    arguments = (service, release, endpoint, environment, token, protocol, spool_dir, tracer_provider)
    has_arguments = any(argument is not None for argument in arguments)
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        if has_arguments:
            _set_origin(*resolve_origin(service, environment))
        return
    with _lock:
        if _sender is not None and not has_arguments and spool_bytes == DEFAULT_SPOOL_BYTES:
            return  # A library's `setup()` without arguments must not replace the application's settings.
        settings = resolve_settings(
            service, release, endpoint, environment, token, protocol, spool_dir, spool_bytes
        )
        if tracer_provider is not None:
            set_tracer_provider(tracer_provider)
        if settings != _settings:
            _start_sender(settings)
            os.environ[WORKER_SETTINGS_VARIABLE] = settings.serialize_for_workers()
            _set_origin(settings.service, settings.environment)


def apply_parent_settings() -> None:
    """In a spawned worker, start a sender with the settings of the parent process's `setup()` call."""
    with _lock:
        if _sender is None:
            _start_sender(ExportSettings.deserialize_in_worker(os.environ[WORKER_SETTINGS_VARIABLE]))


def _start_sender(settings: ExportSettings) -> None:
    from toolgauge._export.sender import Sender

    global _settings, _sender
    sender = Sender(settings, previous_sender=_sender)
    _settings, _sender, dispatch.event_sink = settings, sender, sender.add_event


def get_origin() -> tuple[str, str | None]:
    """Return `(service, environment)`. They scope idempotency keys, even when telemetry is disabled."""
    global _origin
    if _origin is None:
        parent_origin = os.environ.get(_WORKER_ORIGIN_VARIABLE) if is_worker_process() else None
        default_origin = tuple(json.loads(parent_origin)) if parent_origin else resolve_origin(None, None)
        _origin = _origin or default_origin  # Another thread may have called `setup()` meanwhile.
    return _origin


def is_origin_from_setup() -> bool:
    """Return whether `get_origin()` comes from a `setup()` call, in this process or its parent."""
    return os.environ.get(_WORKER_ORIGIN_VARIABLE) == json.dumps(get_origin())


def _set_origin(service: str, environment: str | None) -> None:
    global _origin
    _origin = service, environment
    os.environ[_WORKER_ORIGIN_VARIABLE] = json.dumps(_origin)


def flush(timeout: float | None = None) -> bool:
    """Block until the collector has acknowledged the events recorded so far, including those of workers.

    Events that are not delivered stay in the spool, and are sent later.

    Args:
        timeout: The maximum wait in seconds. If None, wait for as long as delivery progresses: return
            after two failed exports, or after 10 seconds without progress.

    Returns:
        True if every event was delivered. False if any is still in the spool, was dropped since the last
        flush, or was discarded because `setup` has not been called.
    """
    has_discarded_events, dispatch.has_discarded_events = dispatch.has_discarded_events, False
    return not has_discarded_events if _sender is None else _sender.flush(timeout)


def reset_setup() -> None:
    """Undo `setup()`, for tests. Unsent events stay in the spool."""
    global _settings, _sender, _origin
    with _lock:
        if _sender is not None:
            from toolgauge._export.sender import stop_senders

            stop_senders()
        _settings = _sender = _origin = dispatch.event_sink = None
        dispatch.has_discarded_events = False
        set_tracer_provider(None)
        set_redactor(None)
        os.environ.pop(WORKER_SETTINGS_VARIABLE, None)
        os.environ.pop(_WORKER_ORIGIN_VARIABLE, None)


def _reset_lock() -> None:
    global _lock
    _lock = threading.RLock()


call_after_fork(_reset_lock)
