"""Each predicate gives the same result in DuckDB and in polars."""

import duckdb
import polars as pl
import pytest

from toolgauge_collector.schema.observations import conform_to_schema
from toolgauge_collector.schema.predicates import (
    FAILED_SQL,
    IS_PAUSE_SQL,
    IS_WRITE_SQL,
    RAN_SQL,
    TIMED_OUT_SQL,
)

CASES = [
    (RAN_SQL, {}, True),
    (RAN_SQL, {"result_status": "error", "idempotency_outcome": "new"}, True),
    (RAN_SQL, {"result_status": "rejected"}, False),
    (RAN_SQL, {"idempotency_outcome": "replayed"}, False),
    (FAILED_SQL, {}, False),
    (FAILED_SQL, {"result_status": "degraded"}, False),
    (FAILED_SQL, {"result_status": "rejected"}, True),
    (FAILED_SQL, {"result_status": "timeout"}, True),
    (TIMED_OUT_SQL, {}, False),
    (TIMED_OUT_SQL, {"timeout_flag": False}, False),
    (TIMED_OUT_SQL, {"timeout_flag": True}, True),
    (TIMED_OUT_SQL, {"result_status": "timeout"}, True),
    (IS_WRITE_SQL, {}, False),
    (IS_WRITE_SQL, {"side_effect": "read", "business_key": "A1"}, False),
    (IS_WRITE_SQL, {"side_effect": "write_low"}, True),
    (IS_WRITE_SQL, {"business_key": "A1"}, True),
    (IS_WRITE_SQL, {"idempotency_key": "key-1"}, True),
    (IS_WRITE_SQL, {"idempotency_outcome": "new"}, True),
    (IS_PAUSE_SQL, {}, False),
    (IS_PAUSE_SQL, {"result_status": "interrupted"}, True),
]


@pytest.mark.parametrize(("predicate", "fields", "expected"), CASES)
def test_predicate_has_expected_value_in_duckdb_and_polars(predicate, fields, expected):
    calls = conform_to_schema(pl.DataFrame([{"result_status": "success"} | fields]))
    assert calls.select(pl.sql_expr(predicate)).item() is expected
    with duckdb.connect() as connection:
        connection.register("calls", calls)
        rows = connection.sql(f"SELECT {predicate}, NOT {predicate} FROM calls").fetchall()
    assert rows == [(expected, not expected)]
