"""Opening a DuckDB database with restricted settings, and creating or migrating its schema."""

import os
import tempfile
import uuid
from pathlib import Path

import duckdb

from toolgauge_collector.errors import LockedError, OutdatedSchemaError, ToolgaugeError
from toolgauge_collector.schema.migrations import FORMAT_VERSION, MIGRATIONS, SCHEMA_VERSION, check_version
from toolgauge_collector.storage.ddl import CREATE_SCHEMA_SQL, CREATE_VIEWS_SQL
from toolgauge_collector.storage.permissions import make_private
from toolgauge_collector.storage.sql import Cursor, format_path_list, open_transaction, quote_path

_LOCK_CONFIGURATION_SQL = """SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false;
    SET allowed_configs = ['max_execution_time', 'search_path']; SET lock_configuration = true"""


def open_database(
    path: Path, *, read_only: bool = False, low_memory: bool = False, spill_directory: str | None = None
) -> Cursor:
    """Open a database file in an engine that can access no other file.

    Args:
        path: The file. Unless `read_only` is set, it is created or migrated as needed.
        read_only: Whether to take a shared lock instead of an exclusive one.
        low_memory: Whether to use the lower default memory limit.
        spill_directory: Where queries that exceed the memory limit spill. By default, `path` plus `.tmp`.

    Raises:
        LockedError: Another process holds a conflicting lock.
        OutdatedSchemaError: The file needs a migration, and `read_only` is set.
        ToolgaugeError: The file is not a toolgauge database, is too new, or can't be migrated.
    """
    if not read_only:
        path.parent.mkdir(parents=True, exist_ok=True)
    database = _create_engine(spill_directory or f"{path}.tmp", low_memory=low_memory)
    try:
        _attach_file(database, path, read_only)
        database.execute(_LOCK_CONFIGURATION_SQL)
        _prepare_schema(database, path, read_only)
    except BaseException:
        database.close()
        raise
    return database


def open_in_memory(allowed_directory: Path) -> Cursor:
    """Create empty tables in an engine that can access only the files in `allowed_directory`."""
    database = _create_engine(os.path.join(tempfile.gettempdir(), f"toolgauge-{uuid.uuid4().hex}"))
    return database.execute(
        f"""ATTACH ':memory:' AS toolgauge; USE toolgauge; {CREATE_SCHEMA_SQL}
        SET enable_external_file_cache = false;
        SET allowed_directories = [{quote_path(allowed_directory)}]
            || {format_path_list([allowed_directory])};
        {_LOCK_CONFIGURATION_SQL}"""
    )


def _create_engine(spill_directory: str, *, low_memory: bool = False) -> Cursor:
    return duckdb.connect(
        config={
            "memory_limit": os.environ.get("TOOLGAUGE_MEMORY_LIMIT", "384MiB" if low_memory else "640MiB"),
            "checkpoint_threshold": "64MiB",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "allow_persistent_secrets": False,
            "python_enable_replacements": False,
            "temp_directory": spill_directory,
        }
    )


def _attach_file(database: Cursor, path: Path, read_only: bool) -> None:
    """Attach under a fixed name, since a file name such as `internal.duckdb` would clash with a schema."""
    try:
        database.execute(
            f"ATTACH {quote_path(path)} AS toolgauge (TYPE duckdb, READ_ONLY {read_only}); USE toolgauge"
        )
    except duckdb.Error as error:
        mentions_lock = "lock" in str(error).replace(str(path), "").lower()
        if mentions_lock or isinstance(error, duckdb.ResourceInUseException):
            raise LockedError(f"{path} is in use by another process. {error}") from error
        raise ToolgaugeError(f"Can't open the database {path}. {error}") from error


def _prepare_schema(database: Cursor, path: Path, read_only: bool) -> None:
    """Create the tables of a new file, migrate an older one, and reject any other."""
    tables = database.execute("SELECT schema_name, table_name FROM duckdb_tables()").fetchall()
    if not tables and not read_only:
        with open_transaction(database) as cursor:
            cursor.execute(CREATE_SCHEMA_SQL)
    elif ("internal", "format") not in tables:
        raise ToolgaugeError(f"{path} is a DuckDB file, but not a toolgauge database. Choose another --db.")
    result = database.execute("FROM internal.format")
    versions = dict(zip([column[0] for column in result.description], result.fetchall()[0], strict=True))
    schema_version = versions.get("schema_version", 1)
    check_version(path, "format", versions["version"], FORMAT_VERSION)
    check_version(path, "schema", schema_version, SCHEMA_VERSION)
    if schema_version < SCHEMA_VERSION:
        if read_only:
            raise OutdatedSchemaError(f"{path} was written by an older toolgauge, and needs a migration.")
        _apply_migrations(database, path, schema_version)


def _apply_migrations(database: Cursor, path: Path, schema_version: int) -> None:
    """Apply every later migration in one transaction, so that a crash leaves the old schema or the new."""
    if schema_version == 1:  # Format 1 files have the permissions of the umask.
        for suffix in ("", ".wal"):
            make_private(Path(f"{path}{suffix}"))
    try:
        with open_transaction(database) as cursor:
            for next_version in range(schema_version + 1, SCHEMA_VERSION + 1):
                cursor.execute(MIGRATIONS[next_version])
            # New slice versions invalidate the summaries that reports have cached.
            cursor.execute(
                f"""{CREATE_VIEWS_SQL} UPDATE internal.slices SET version = uuid();
                UPDATE internal.format SET version = {FORMAT_VERSION}, schema_version = {SCHEMA_VERSION}"""
            )
    except duckdb.Error as error:
        raise ToolgaugeError(
            f"Can't migrate {path} from schema version {schema_version}. Its data is unchanged. {error}"
        ) from error
