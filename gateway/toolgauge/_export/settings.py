"""Resolving the exporter's settings from the arguments of `setup()` and from environment variables."""

import json
import os
import re
import subprocess
import sys
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Final, Self
from urllib.parse import urlsplit

from toolgauge._core.digests.hashing import compute_digest
from toolgauge._core.redaction.credentials import mask_credentials
from toolgauge._core.truncation import to_bounded_text
from toolgauge.event import UNVERSIONED

# About a million calls.
DEFAULT_SPOOL_BYTES: Final = 512 * 2**20
_MIN_SPOOL_BYTES: Final = 2**16
_GIT_TIMEOUT_SECONDS: Final = 5

_SERVICE_ATTRIBUTE: Final = "service.name"
_RELEASE_ATTRIBUTE: Final = "service.version"
_ENVIRONMENT_ATTRIBUTE: Final = "deployment.environment.name"


@dataclass(frozen=True)
class ExportSettings:
    """The resolved settings of one `setup()` call."""

    resource: dict[str, str]  # The OpenTelemetry resource attributes.
    endpoint: str = field(repr=False)  # Empty in a worker whose parent process sends its events.
    protocol: str
    token: str | None = field(repr=False)
    uses_otel_headers: bool  # Whether to send OTEL_EXPORTER_OTLP_HEADERS.
    spool_dir: str | None  # None selects the user's state directory.
    spool_name: str  # The subdirectory for this service and endpoint.
    spool_bytes: int

    @property
    def service(self) -> str:
        return self.resource[_SERVICE_ATTRIBUTE]

    @property
    def environment(self) -> str | None:
        return self.resource.get(_ENVIRONMENT_ATTRIBUTE)

    def serialize_for_workers(self) -> str:
        """Return JSON for an environment variable. Any child process can read it, so it has no secrets."""
        has_secret = "@" in self.endpoint or "?" in self.endpoint or self.token != _read_token_variable()
        return json.dumps(asdict(replace(self, token=None, endpoint="" if has_secret else self.endpoint)))

    @classmethod
    def deserialize_in_worker(cls, text: str) -> Self:
        return cls(**json.loads(text) | {"token": _read_token_variable()})


def read_otlp_variable(name: str) -> str | None:
    """Return OTEL_EXPORTER_OTLP_TRACES_<name> if it is set, and otherwise OTEL_EXPORTER_OTLP_<name>."""
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")


def _read_token_variable() -> str | None:
    return os.environ.get("TOOLGAUGE_TOKEN", "").strip() or None


def resolve_settings(
    service: str | None,
    release: str | None,
    endpoint: str | None,
    environment: str | None,
    token: str | None,
    protocol: str | None,
    spool_dir: str | os.PathLike[str] | None,
    spool_bytes: int,
) -> ExportSettings:
    """Return the settings for the arguments of `setup()`. Raises ValueError if one is invalid."""
    if protocol not in (None, "grpc", "http/protobuf"):
        raise ValueError(f"protocol must be 'http/protobuf' or 'grpc', not {protocol!r}")
    if spool_bytes < _MIN_SPOOL_BYTES:
        raise ValueError(f"spool_bytes must be at least {_MIN_SPOOL_BYTES}, not {spool_bytes}")
    token = (token or "").strip() or _read_token_variable()
    if token and not (token.isascii() and token.isprintable()):
        raise ValueError("token (or TOOLGAUGE_TOKEN) must be printable ASCII")
    # The PROTOCOL variable is ignored if the `endpoint` argument has OTLP/HTTP's port or path.
    if protocol is None and not (endpoint and re.search(r":4318\b|/v1/traces/?$", endpoint)):
        protocol = read_otlp_variable("PROTOCOL")
    protocol = "grpc" if (protocol or "").strip().lower() == "grpc" else "http/protobuf"
    # If the ENDPOINT variable names another host, the HEADERS variable holds the credentials for that host.
    variable_endpoint = read_otlp_variable("ENDPOINT")
    is_same_host = _parse_host(endpoint) == _parse_host(variable_endpoint)
    uses_otel_headers = is_same_host or not (endpoint and variable_endpoint)
    endpoint = _resolve_endpoint(endpoint, protocol)
    resource = _build_resource(service, release, environment)
    spool_dir = spool_dir or os.environ.get("TOOLGAUGE_SPOOL_DIR")
    safe_service_name = re.sub(r"[^A-Za-z0-9_-]", "_", resource[_SERVICE_ATTRIBUTE])[:40]
    spool_name = f"{safe_service_name}-{compute_digest([resource[_SERVICE_ATTRIBUTE], endpoint])}"
    spool_dir = os.path.abspath(os.path.expanduser(spool_dir)) if spool_dir else None
    return ExportSettings(
        resource, endpoint, protocol, token, uses_otel_headers, spool_dir, spool_name, spool_bytes
    )


def resolve_origin(service: str | None, environment: str | None) -> tuple[str, str | None]:
    """Return `(service, environment)` with their defaults applied."""
    resource = _build_resource(service, UNVERSIONED, environment)
    return resource[_SERVICE_ATTRIBUTE], resource.get(_ENVIRONMENT_ATTRIBUTE)


def _parse_host(endpoint: str | None) -> str:
    return (endpoint or "").rpartition("://")[2].partition("/")[0]


def _resolve_endpoint(endpoint: str | None, protocol: str) -> str:
    if protocol == "grpc":
        return endpoint or read_otlp_variable("ENDPOINT") or "http://localhost:4317"
    # OTLP specifies that the traces variable is used without appending a path.
    is_complete_url = not endpoint and bool(os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
    text = (endpoint or read_otlp_variable("ENDPOINT") or "http://localhost:4318").strip()
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError(
            f"endpoint must be a URL such as http://localhost:4318, not {mask_credentials(text)!r}"
        )
    path = url.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    return text if is_complete_url else url._replace(path=path).geturl()


def _build_resource(service: str | None, release: str | None, environment: str | None) -> dict[str, str]:
    from opentelemetry.sdk.resources import OTELResourceDetector

    detected = dict(OTELResourceDetector().detect().attributes)
    detected_environment = detected.get(_ENVIRONMENT_ATTRIBUTE) or detected.get("deployment.environment")
    resource = detected | {
        _SERVICE_ATTRIBUTE: service or detected.get(_SERVICE_ATTRIBUTE) or "unknown_service",
        _RELEASE_ATTRIBUTE: release or detected.get(_RELEASE_ATTRIBUTE) or _read_git_commit() or UNVERSIONED,
        _ENVIRONMENT_ATTRIBUTE: environment or detected_environment,
        "telemetry.sdk.language": "python",
    }
    return {key: to_bounded_text(value) for key, value in resource.items() if value}


def _read_git_commit() -> str | None:
    """Return the commit of the repository that contains the main script, or else the working directory."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    # An installed launcher, such as uvicorn's, may be in an unrelated repository.
    is_application_script = script and not Path(script).is_relative_to(sys.prefix)
    for directory in [os.path.dirname(script) or ".", "."] if script and is_application_script else ["."]:
        try:
            command = ["git", "-C", directory, "rev-parse", "--verify", "HEAD"]
            process = subprocess.run(
                command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_GIT_TIMEOUT_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        if process.returncode == 0:
            return process.stdout.decode()[:12]
    return None
