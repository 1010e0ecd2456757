"""Parsing of numbers and times in text cells."""

from datetime import UTC, datetime

from tests.support.file_imports import import_content, query_rows
from toolgauge_collector.client.connection import Connection


def test_time_without_separators_is_not_parsed_as_unix_time(db):
    import_content(db, "tool_name,result_status,started_at\na,success,202701130930\n")
    assert Connection(db).sql("SELECT started_at FROM tool_calls").item() == datetime(
        2027, 1, 13, 9, 30, tzinfo=UTC
    )


def test_options_resolve_ambiguous_date_order_and_decimal_mark(db):
    import_content(
        db,
        "tool;status;latency_ms;timestamp\na;ok;1.234;01/02/2027\n",
        date_order="dmy",
        decimal_mark=",",
        release="2",
    )
    assert query_rows(db, "SELECT latency_ms, started_at, release FROM tool_calls") == [
        (1234, datetime(2027, 2, 1, tzinfo=UTC), "2")
    ]
