"""The schema of observations.

An observation is one span or one row of an imported file, in a form that is the same for every source.
Ingest produces observations, storage keeps them, and the resolver builds the public tables from them.
The column names and the values of the constants here are stored on disk, so they must not change.
"""

from typing import Final

import polars as pl

from toolgauge_collector.schema.columns import CALL_COLUMNS, RUN_COLUMNS, Column

# Values of `kind`.
KIND_CALL: Final = "call"  # one emitter's report of a tool call
KIND_AGENT: Final = "agent"  # an agent invocation; the outermost one is a run
KIND_TURN: Final = "turn"  # an iteration of an agent's loop; if the last one fails, the run fails
KIND_CRASH: Final = "crash"  # a turn whose error terminated its agent, whose own span may never be exported
KIND_FINAL_ANSWER: Final = "answer"  # the agent returned its final answer
KIND_OTHER: Final = "other"  # any other span, kept to connect the span tree
KIND_RUN_RECORD: Final = "record"  # a file's row that describes a run
KIND_GRADE: Final = "grade"  # an outcome assigned to a run afterwards
KIND_DROP_COUNT: Final = "loss"  # the number of events that an SDK dropped
KIND_IMPORT: Final = "import"  # the fingerprint of an imported file whose rows have no run id or time
KIND_ALIAS: Final = "alias"  # carries the `export_key` of a file's row that has no run id

# Values of `origin`.
ORIGIN_SDK: Final = "shim"  # a span or event that the SDK exported; the value is stored, so it cannot change
ORIGIN_SDK_COPY: Final = "copy"  # an SDK span that the application's own exporter sent too
ORIGIN_THIRD_PARTY: Final = "span"  # a span from a framework or an instrumentor
ORIGIN_FILE: Final = "file"

# The `outcome` of a call that either ran or is waiting for approval. The resolver decides from later spans.
OUTCOME_MAYBE_PAUSED: Final = "may_be_waiting"

# The prefix of `emitter` for spans that follow the MCP semantic conventions.
MCP_EMITTER_PREFIX: Final = "mcp:"

# Overloaded columns. `quantity` is the step limit of an agent, or the event count of a KIND_DROP_COUNT
# observation. A KIND_IMPORT observation stores these fields in its key columns:
IMPORT_FIELD_COLUMNS: Final = {"fingerprint": "trace_key", "row_count": "span_key", "lineage": "parent_key"}

_POLARS_TYPES: Final[dict[str, pl.DataType]] = {
    "VARCHAR": pl.String(),
    "INTEGER": pl.Int32(),
    "BIGINT": pl.Int64(),
    "DOUBLE": pl.Float64(),
    "BOOLEAN": pl.Boolean(),
    "TIMESTAMPTZ": pl.Datetime("us", "UTC"),
    "MAP(VARCHAR, VARCHAR)": pl.String(),  # a JSON object with sorted keys
}


def get_polars_type(column: Column) -> pl.DataType:
    """Return the type that holds the values of `column` in an observation."""
    return _POLARS_TYPES[column.type]


OBSERVATION_SCHEMA: Final = pl.Schema(
    {
        "kind": pl.String(),
        "origin": pl.String(),
        # The instrumentation scope and span kind. One emitter never reports a call twice.
        "emitter": pl.String(),
        # (`trace_key`, `span_key`) identifies the observation. For a file's row, see `row_identity`.
        "trace_key": pl.UInt64(),
        "span_key": pl.UInt64(),
        "parent_key": pl.UInt64(),
        # The `trace_key` that a file's row has after it is exported and imported, if that differs.
        "export_key": pl.UInt64(),
        # The resolver computes `call_index`.
        **{column.name: get_polars_type(column) for column in CALL_COLUMNS if column.name != "call_index"},
        "function_name": pl.String(),
        # A run's `duration_ms` is stored in `latency_ms`.
        **{column.name: get_polars_type(column) for column in RUN_COLUMNS if column.name != "duration_ms"},
        "conversation": pl.String(),
        "resumes": pl.Boolean(),  # whether an agent's input continues a paused run
        "quantity": pl.Int64(),
    }
)


def conform_to_schema(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with exactly the columns and types of `OBSERVATION_SCHEMA`. Missing columns are NULL."""
    frame_schema = frame.schema
    if not frame_schema:
        return OBSERVATION_SCHEMA.to_frame()
    # A literal column takes no memory, even after the frame is filtered or sorted.
    missing_columns = (
        pl.lit(None, dtype).alias(name)
        for name, dtype in OBSERVATION_SCHEMA.items()
        if name not in frame_schema
    )
    cast_columns = (
        pl.col(name).cast(dtype)
        for name, dtype in OBSERVATION_SCHEMA.items()
        if frame_schema.get(name, dtype) != dtype
    )
    return frame.with_columns(*missing_columns, *cast_columns).select(OBSERVATION_SCHEMA.names())


def compute_trace_key(trace_id: pl.Expr) -> pl.Expr:
    """Return a 64-bit hash of the 16-byte binary `trace_id`."""
    high, low = (compute_span_key(trace_id.bin.slice(offset, 8)) for offset in (0, 8))
    # The multiplier prevents collisions between ids whose halves are equal or swapped.
    return (high * pl.lit(0x9E3779B97F4A7C15, pl.UInt64)).xor(low)


def compute_span_key(span_id: pl.Expr) -> pl.Expr:
    """Return the 8-byte binary `span_id` as an integer, or NULL if it has another length."""
    return span_id.bin.reinterpret(dtype=pl.UInt64, endianness="big")


def build_span_id_sql(span_key_sql: str) -> str:
    """Return SQL that converts the span key `span_key_sql` back to a hexadecimal span id."""
    return f"printf('%016x', {span_key_sql})"
