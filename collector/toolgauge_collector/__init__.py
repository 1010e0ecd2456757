"""Ingests OTLP and files, stores them in DuckDB, and serves read-only SQL.

Names whose modules import polars or DuckDB are loaded on first use, so that `toolgauge --help` starts fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from toolgauge_collector.errors import (
    LockedError,
    QueryError,
    ToolgaugeError,
    UnavailableError,
    VersionMismatchError,
)
from toolgauge_collector.time_parsing import parse_time

if TYPE_CHECKING:
    from toolgauge_collector.client.connection import Connection
    from toolgauge_collector.client.snapshot import Snapshot
    from toolgauge_collector.operations.cluster_export import export_to_shared_directory
    from toolgauge_collector.operations.export import export_data
    from toolgauge_collector.operations.file_import import ImportReport, import_files
    from toolgauge_collector.operations.status import DatabaseStatus, read_status
    from toolgauge_collector.schema.columns import TABLES

__all__ = [
    "TABLES",
    "Connection",
    "DatabaseStatus",
    "ImportReport",
    "LockedError",
    "QueryError",
    "Snapshot",
    "ToolgaugeError",
    "UnavailableError",
    "VersionMismatchError",
    "export_data",
    "export_to_shared_directory",
    "import_files",
    "parse_time",
    "read_status",
]

_LAZY_EXPORT_MODULES = {
    "TABLES": "schema.columns",
    "Connection": "client.connection",
    "DatabaseStatus": "operations.status",
    "ImportReport": "operations.file_import",
    "Snapshot": "client.snapshot",
    "export_data": "operations.export",
    "export_to_shared_directory": "operations.cluster_export",
    "import_files": "operations.file_import",
    "read_status": "operations.status",
}

if not TYPE_CHECKING:  # A visible __getattr__ would make type checkers accept any attribute.

    def __getattr__(name):
        if name not in _LAZY_EXPORT_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_EXPORT_MODULES[name]}"), name)
