"""Column groups and conditions that several stages of the resolver use."""

import polars as pl

from toolgauge_collector.schema.columns import RUN_COLUMNS
from toolgauge_collector.schema.observations import (
    KIND_AGENT,
    KIND_CALL,
    ORIGIN_FILE,
    ORIGIN_SDK,
    ORIGIN_SDK_COPY,
)
from toolgauge_collector.schema.predicates import IS_PAUSE_SQL

OBSERVATION_KEY = ["trace_key", "span_key"]
DEPLOYMENT_COLUMNS = ["service", "environment", "release"]
RUN_IDENTITY = [*DEPLOYMENT_COLUMNS, "run_id"]
# Copied from a run's agent span or run record. The other columns of `runs` each have a rule of their own.
COPIED_RUN_COLUMNS = [
    column.name
    for column in RUN_COLUMNS
    if column.name not in (*RUN_IDENTITY, "model", "started_at", "duration_ms", "outcome")
]

IS_AGENT = pl.col("kind") == KIND_AGENT
IS_CALL = pl.col("kind") == KIND_CALL
IS_PAUSE = pl.sql_expr(IS_PAUSE_SQL)
IS_FROM_SDK = pl.col("origin").is_in([ORIGIN_SDK, ORIGIN_SDK_COPY])
IS_FROM_FILE = pl.col("origin") == ORIGIN_FILE
