"""The SQL that creates a new database. `schema.migrations` brings an existing one to the same schema.

Table and column names are part of the stored format. They map to the terms of the code as follows.

inbox           The write buffer: one row for each commit that is not yet resolved. `pack` is its first id.
packs           One row for each pack, a Parquet blob of observations. `pack` is its lowest id.
pieces          The packs' bytes, in chunks. `piece` is a chunk, and `place` its index in the pack.
links           The key index: hashed trace keys, run ids and conversations, by pack. `ties` is true for a
                conversation that is paused or resumed in that pack.
notes           A copy of the metadata observations (drop counts and import records), for queries in SQL.
unresolved      Ranges of observation ids that are in packs, and still need to be resolved.
slices          One row for each slice, a group of runs. `version` changes whenever its rows do.
calls, pauses, runs   The resolved rows. `run_key` is the id of the run's first observation.
declared_tools  Side-effect levels from `toolgauge tools declare`.
counters        Ingest counters. `fate` is the disposition, and `what` the description of what was counted.
format          The versions and the database's id. `prunings` counts the batches that pruning has deleted.
"""

from toolgauge_collector.schema.columns import CALL_COLUMNS, RUN_COLUMNS, Column
from toolgauge_collector.schema.migrations import FORMAT_VERSION, SCHEMA_VERSION

# The public view -> the table in the schema `internal` that holds its rows.
INTERNAL_TABLE_BY_VIEW = {"tool_calls": "calls", "runs": "runs", "tool_pauses": "pauses"}
RESOLVED_TABLES = tuple(INTERNAL_TABLE_BY_VIEW.values())
# The tables with a `pack` column that describe a stored pack.
PACK_TABLES = ("packs", "pieces", "links", "notes")
# The remaining tables that a backup copies. It creates its own `format` table.
SMALL_TABLES = ("inbox", "unresolved", "slices", "declared_tools", "counters")


def build_select_list(columns: tuple[Column, ...]) -> str:
    """Return the select list that gives an internal table's `columns` their public types."""
    return ", ".join(
        f"labels::JSON::{column.type} AS labels" if column.name == "labels" else column.name
        for column in columns
    )


def _build_column_definitions(columns: tuple[Column, ...]) -> str:
    return ", ".join(
        f"{column.name} {'VARCHAR' if column.name == 'labels' else column.type}" for column in columns
    )


_CALL_COLUMN_DEFINITIONS = (
    f"slice INTEGER, run_key BIGINT, is_evaluation BOOLEAN, {_build_column_definitions(CALL_COLUMNS)}"
)
CREATE_VIEWS_SQL = f"""
CREATE OR REPLACE VIEW tool_calls AS SELECT {build_select_list(CALL_COLUMNS)} FROM internal.calls;
CREATE OR REPLACE VIEW tool_pauses AS SELECT {build_select_list(CALL_COLUMNS)} FROM internal.pauses;
CREATE OR REPLACE VIEW runs AS SELECT {build_select_list(RUN_COLUMNS)} FROM internal.runs;
"""
CREATE_SCHEMA_SQL = f"""
CREATE SCHEMA internal;
CREATE TABLE internal.format AS
    SELECT {FORMAT_VERSION} AS version, uuid()::VARCHAR AS database_id, 0::BIGINT AS prunings,
           {SCHEMA_VERSION} AS schema_version;
CREATE TABLE internal.inbox (
    pack BIGINT, observations BIGINT, is_pack BOOLEAN, content BLOB USING COMPRESSION uncompressed
);
CREATE TABLE internal.packs (
    pack BIGINT, last_id BIGINT, observations BIGINT, oldest TIMESTAMPTZ, version VARCHAR
);
CREATE TABLE internal.pieces (pack BIGINT, place INTEGER, piece BLOB USING COMPRESSION uncompressed);
CREATE TABLE internal.links (pack BIGINT, key UBIGINT, ties BOOLEAN);
CREATE TABLE internal.notes (
    pack BIGINT, kind VARCHAR, service VARCHAR, quantity BIGINT, started_at TIMESTAMPTZ,
    trace_key UBIGINT, span_key UBIGINT, parent_key UBIGINT
);
CREATE TABLE internal.unresolved (first_id BIGINT, last_id BIGINT);
CREATE TABLE internal.slices (slice INTEGER, version VARCHAR, calls BIGINT, runs BIGINT);
CREATE TABLE internal.calls ({_CALL_COLUMN_DEFINITIONS});
CREATE TABLE internal.pauses ({_CALL_COLUMN_DEFINITIONS});
CREATE TABLE internal.runs (slice INTEGER, run_key BIGINT, {_build_column_definitions(RUN_COLUMNS)});
CREATE TABLE internal.declared_tools (tool_name VARCHAR PRIMARY KEY, side_effect VARCHAR);
CREATE TABLE internal.counters (
    fate VARCHAR, what VARCHAR, count BIGINT, last_at TIMESTAMPTZ, PRIMARY KEY (fate, what)
);
{CREATE_VIEWS_SQL}"""
