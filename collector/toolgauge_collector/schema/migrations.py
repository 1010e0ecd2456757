"""The numbered migrations that bring an older database up to the current schema.

A change to a stored table, or to the columns of an observation, appends a migration here. The shared
directory's resolved slices and the collector's API follow `SCHEMA_VERSION` too. Every client loads this
module, so it must not import DuckDB, polars or another slow dependency.
"""

from typing import Final

from toolgauge_collector.errors import ToolgaugeError

# The storage format version. It increases at most once per release, however many migrations are added.
FORMAT_VERSION: Final = 2

# The schema version that a migration produces -> its SQL. Schema 1 is format 1. Never edit a released entry.
MIGRATIONS: Final[dict[int, str]] = {
    2: "ALTER TABLE internal.format ADD COLUMN schema_version INTEGER",
}
SCHEMA_VERSION: Final = max(MIGRATIONS)


def check_version(name: object, kind: str, version: int, supported_version: int) -> None:
    """Check that this release can open a store.

    Args:
        name: The store's path, for the error message.
        kind: Which version is checked: "format" or "schema".
        version: The store's version.
        supported_version: The highest version that this release reads.

    Raises:
        ToolgaugeError: If `version` is higher than `supported_version`.
    """
    if version > supported_version:
        raise ToolgaugeError(
            f"{name} has {kind} version {version}, and this toolgauge reads up to {supported_version}. "
            "Upgrade toolgauge to open it."
        )
