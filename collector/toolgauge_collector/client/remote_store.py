"""The store that forwards each operation to a running collector's query API, over HTTP."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import urllib3

from toolgauge_collector.client.wire_format import (
    OWNER_HEADER,
    VERSION_HEADER,
    check_versions,
    encode_json_value,
)
from toolgauge_collector.errors import CollectorGoneError, QueryError, ToolgaugeError, UnavailableError
from toolgauge_collector.schema.migrations import SCHEMA_VERSION
from toolgauge_collector.storage.protocol import QueryParams, ReadTransaction, ResolvedCallback, WritableStore

_RequestBody = Mapping[str, object] | IO[bytes]

# No proxies, redirects or automatic retries: the token is sent only to the given address.
_http_pool = urllib3.PoolManager(retries=False, timeout=urllib3.Timeout(connect=5, read=None), maxsize=8)
_ERROR_TYPE_BY_STATUS = {422: QueryError, 503: UnavailableError}


class RemoteStore(WritableStore):
    """A client of one collector.

    Args:
        url: The collector's base URL.
        token: The bearer token, if the collector requires one.
        is_owner_token: Whether `token` is from an owner file. If so, a 401 means that the file is stale.
        cache_directory: The database's cache directory, if the collector is on this machine.
        allow_stale_reads: Whether reads may skip a large backlog of unresolved observations.
    """

    def __init__(
        self,
        url: str,
        token: str | None,
        *,
        is_owner_token: bool = False,
        cache_directory: Path | None = None,
        allow_stale_reads: bool = False,
    ) -> None:
        self._url = url.rstrip("/")
        self._is_owner_token = is_owner_token
        self._cache_directory = cache_directory
        self._allow_stale_reads = allow_stale_reads
        self._headers = {VERSION_HEADER: str(SCHEMA_VERSION)}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        if is_owner_token:
            self._headers[OWNER_HEADER] = "1"

    @property
    def name(self) -> str:
        return self._url

    @property
    def cache_directory(self) -> Path | None:
        return self._cache_directory

    def begin_read(self) -> ReadTransaction:
        snapshot_id = self._request_json("snapshots", {"may_lag": self._allow_stale_reads})["snapshot"]
        return _RemoteReadTransaction(self, snapshot_id)

    def list_imports(self) -> list[tuple[int, int, int]]:
        return list(self._request_json("imports/seen", {}))

    def import_staged_file(
        self, path: Path, on_resolved: ResolvedCallback = lambda row_count: None
    ) -> dict[str, int]:
        """Upload the file at `path`. The collector reports no progress, so `on_resolved` is not called."""
        with path.open("rb") as file:
            return dict(self._request_json("imports", file))

    def prune_runs(self, before: datetime) -> dict[str, int]:
        self._check_collector_version()
        return dict(self._request_json("prune", {"before": before}))

    def declare_side_effects(self, side_effects: Mapping[str, str]) -> None:
        self._check_collector_version()
        self.send_request("declare", {"side_effects": side_effects})

    def send_request(self, route: str, body: _RequestBody) -> bytes:
        """POST `body` (a mapping as JSON, or a file's bytes) to `/api/{route}`, and return the response body.

        Raises:
            CollectorGoneError: The expected collector is not at the URL, or has dropped the snapshot.
            VersionMismatchError: The collector has another schema version.
            ToolgaugeError: The collector returned an error.
        """
        content_type = "application/json" if isinstance(body, Mapping) else "application/octet-stream"
        try:
            response = _http_pool.request(
                "POST",
                f"{self._url}/api/{route}",
                body=json.dumps(body, default=encode_json_value) if isinstance(body, Mapping) else body,
                headers={**self._headers, "Content-Type": content_type},
            )
        except urllib3.exceptions.HTTPError as error:
            raise CollectorGoneError(
                f"No collector answers at {self._url}. Start one with `toolgauge serve`."
            ) from error
        if not (collector_version := response.headers.get(VERSION_HEADER, "")).isdecimal():
            raise CollectorGoneError(
                f"{self._url} is not a toolgauge collector: "
                f"its HTTP {response.status} response has no {VERSION_HEADER} header."
            )
        if response.status == 410 or (response.status == 401 and self._is_owner_token):
            raise CollectorGoneError(response.json()["message"])
        check_versions(SCHEMA_VERSION, int(collector_version))
        if response.status == 200:
            return response.data
        raise _ERROR_TYPE_BY_STATUS.get(response.status, ToolgaugeError)(response.json()["message"])

    def _request_json(self, route: str, body: _RequestBody) -> Any:
        return json.loads(self.send_request(route, body))

    def _check_collector_version(self) -> None:
        """Make a request without effect: a 0.1.0 collector would apply a change from any client."""
        self.send_request("snapshots/close", {"snapshot": ""})


class _RemoteReadTransaction(ReadTransaction):
    """A transaction that the collector holds open under `snapshot_id`."""

    def __init__(self, store: RemoteStore, snapshot_id: str) -> None:
        self._store = store
        self._snapshot_id = snapshot_id

    def run_query(self, query: str, params: QueryParams, timeout_seconds: float) -> pa.Table:
        body = {"query": query, "params": params, "deadline": timeout_seconds, "snapshot": self._snapshot_id}
        return pa.ipc.open_stream(self._store.send_request("sql", body)).read_all()

    def close(self) -> None:
        with suppress(ToolgaugeError):  # The collector closes an idle transaction by itself.
            self._store.send_request("snapshots/close", {"snapshot": self._snapshot_id})
