"""The headers and the JSON encoding that `RemoteStore` and the collector's query API share."""

from datetime import date, datetime
from typing import Any

from toolgauge_collector.errors import QueryError, VersionMismatchError

# Both sides send their schema version, because reports read internal tables and imports send observations.
VERSION_HEADER = "Toolgauge-Api"
# Marks a token from an owner file, which only the collector that wrote the file may accept.
OWNER_HEADER = "Toolgauge-Owner"


def check_versions(client_version: int, collector_version: int) -> None:
    """Raise `VersionMismatchError`, naming the side to upgrade, unless the schema versions are equal."""
    if client_version != collector_version:
        remedy = (
            "Upgrade toolgauge where you run this command"
            if client_version < collector_version
            else "Upgrade toolgauge where the collector runs, and restart it, which migrates its database"
        )
        raise VersionMismatchError(
            f"This toolgauge has schema version {client_version}, and the collector has {collector_version}. "
            f"{remedy}. Agents that only send events work with either."
        )


def encode_json_value(value: object) -> object:
    """Encode a date or datetime as a tagged object. This is the `default` hook of `json.dumps`."""
    if isinstance(value, date):
        return {"$datetime" if isinstance(value, datetime) else "$date": value.isoformat()}
    raise QueryError(f"A query parameter can't be a {type(value).__name__}.")


def decode_json_object(value: dict[str, Any]) -> object:
    """Invert `encode_json_value`. This is the `object_hook` of `json.loads`."""
    if "$datetime" in value:
        return datetime.fromisoformat(value["$datetime"])
    return date.fromisoformat(value["$date"]) if "$date" in value else value
