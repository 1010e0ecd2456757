"""Exporting one collector's observations to a shared directory, for `toolgauge export --collector`."""

import re
from pathlib import Path

from toolgauge_collector.client.connection import Connection
from toolgauge_collector.cluster.manifest import COLLECTORS_DIRECTORY
from toolgauge_collector.cluster.part_export import ExportReport, export_parts
from toolgauge_collector.errors import ToolgaugeError


def export_to_shared_directory(
    connection: Connection, shared_directory: Path, collector_name: str
) -> ExportReport:
    """Write the observations that changed since the last export. Readers see all of the changes or none.

    Args:
        connection: One collector's database or URL.
        shared_directory: The directory that all collectors export to. It is created if it is missing.
        collector_name: The name of this collector's subdirectory.

    Returns:
        That subdirectory, its number of parts (Parquet files), and how many of them were written.

    Raises:
        ToolgaugeError: `collector_name` is invalid or belongs to another database, `connection` is itself a
            shared directory, or a write failed.
    """
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", collector_name, re.ASCII):
        raise ToolgaugeError(
            f"Can't name a collector {collector_name!r}. Use letters, digits, '.', '_' and '-'."
        )
    if connection.is_shared:
        raise ToolgaugeError(
            f"{connection.target} is a directory. Give one collector's database or URL as --db."
        )
    directory = shared_directory / COLLECTORS_DIRECTORY / collector_name
    try:
        return connection.run_on_snapshot(lambda snapshot: export_parts(snapshot.sql, directory))
    except OSError as error:
        raise ToolgaugeError(f"Can't write to {directory}: {error.strerror or error}.") from error
