"""User SQL can only read the tables, on a file and through a collector."""

from datetime import UTC, datetime

import pytest

from tests.collector.helpers import LONG_RUNNING_SQL
from tests.support.commands import CollectorProcess
from tests.support.otlp_spans import build_request, build_tool_span, store_requests
from toolgauge_collector import QueryError


@pytest.fixture(scope="module", params=["file", "collector"])
def connection(request, tmp_path_factory):
    db = tmp_path_factory.mktemp("query_guard") / "db.duckdb"
    connection = store_requests(db, [build_request(build_tool_span(1, "search"))])
    db.with_name("private.csv").write_text("secret\n1\n")
    if request.param == "file":
        yield connection
    else:
        with CollectorProcess(db):
            yield connection


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM internal.calls",
        "COMMIT; DELETE FROM internal.calls",
        "SELECT 1; SELECT 2",
        "WITH deleted AS (DELETE FROM internal.calls RETURNING *) FROM deleted",
        "WITH written AS (COPY runs TO '{db}.wal') SELECT 1",
        "COPY runs TO '{db}.wal'",
        "COPY (PIVOT runs ON outcome) TO '{db}.wal'",
        "EXPLAIN ANALYZE COPY runs TO '{db}.wal'",
        "FROM '{directory}/private.csv'",
        "FROM read_blob('{db}')",
        "DESCRIBE FROM main.\"READ_TEXT\"('{db}')",
        "PIVOT (FROM read_blob /**/ ('{db}')) ON size",
        "FROM query('FROM read_blob(''{db}'')')",
        "FROM checkpoint()",
        "SELECT sleep_ms(100000)",
        "ATTACH '{directory}/new.duckdb'",
        "LOAD httpfs",
        "SET max_execution_time = 0",
        "CREATE TEMP TABLE t AS SELECT 1",
        "",
    ],
)
def test_write_or_file_access_is_rejected(connection, query):
    with pytest.raises(QueryError):
        connection.sql(query.format(db=connection.path, directory=connection.path.parent))
    assert connection.sql("SELECT tool_name FROM tool_calls").item() == "search"


@pytest.mark.parametrize(
    ("query", "expected_first_row"),
    [
        ("select count(*) from tool_calls; -- done", (1,)),
        ("SELECT sum(call_index + 2) FROM tool_calls", (2,)),
        ("PIVOT (SELECT tool_name, release FROM tool_calls) ON tool_name", ("1.0", 1)),
        ("SELECT 'read_blob(' AS query, 2 AS query", ("read_blob(", 2)),
        ("SELECT max(started_at) - min(started_at) FROM tool_calls", ("00:00:00",)),
        ("SELECT column_name FROM (DESCRIBE runs)", ("run_id",)),
        ("SELECT hour(started_at), labels['tenant'] FROM tool_calls", (14, None)),
    ],
)
def test_read_query_is_allowed(connection, query, expected_first_row):
    assert connection.sql(query).row(0) == expected_first_row


def test_explain_is_allowed(connection):
    assert "calls" in str(connection.sql("EXPLAIN FROM tool_calls").rows())


def test_parameters_are_bound_as_values(connection):
    params = {"text": "'; DROP TABLE x --", "time": datetime(2027, 1, 2, 3, tzinfo=UTC), "numbers": [1, 2]}
    assert connection.sql("SELECT $text, $time, $numbers", params).row(0) == tuple(params.values())


def test_query_is_cancelled_at_its_timeout(connection):
    with pytest.raises(QueryError, match=r"timeout of 0\.2 seconds"):
        connection.sql(LONG_RUNNING_SQL, timeout_seconds=0.2)
