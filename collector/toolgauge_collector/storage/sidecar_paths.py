"""The paths of the files that toolgauge keeps next to a database, other than DuckDB's own."""

from pathlib import Path


def get_cache_directory(database_path: Path) -> Path:
    """Return the directory of the reports' cached summaries, which can be deleted at any time."""
    return database_path.with_name(f"{database_path.name}.cache")


def get_owner_file(database_path: Path) -> Path:
    """Return the file in which a running collector records its URL."""
    return database_path.with_name(f"{database_path.name}.owner")


def get_token_file(database_path: Path) -> Path:
    """Return the file that holds the generated ingest and read tokens."""
    return database_path.with_name(f"{database_path.name}.tokens")
