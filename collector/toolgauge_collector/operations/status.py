"""Reading a database's row counts and ingest counters, for `toolgauge status` and the dashboard."""

from datetime import datetime
from typing import NamedTuple

import polars as pl

from toolgauge_collector.client.connection import Connection, is_url
from toolgauge_collector.client.snapshot import Snapshot
from toolgauge_collector.schema.observations import KIND_DROP_COUNT

# `dropped` is summed from the observations, so a drop count that the SDK sent twice counts once.
# A drop count of zero is the SDK's connectivity probe.
# The description is a released value of the Prometheus label `what`, so it keeps "shim" for the SDK.
COUNTERS_QUERY = f"""
    FROM internal.counters
    UNION ALL
    SELECT 'dropped', 'events lost in the shim of ' || coalesce(service, 'an unnamed service'),
        sum(quantity), max(started_at)
    FROM internal.notes WHERE kind = '{KIND_DROP_COUNT}' AND quantity > 0 GROUP BY service
    ORDER BY fate = 'received' DESC, fate, count DESC, what"""
_TOTALS_QUERY = """
    SELECT coalesce(sum(calls), 0), coalesce(sum(runs), 0),
        (SELECT count(*) FROM internal.pauses), (SELECT max(started_at) FROM internal.calls)
    FROM internal.slices"""


class DatabaseStatus(NamedTuple):
    """The result of `read_status`. The field names are the JSON keys of `toolgauge status`.

    Attributes:
        database: The path or URL that was read.
        collector: The URL of the running collector, or None.
        calls: The number of rows in `tool_calls`.
        runs: The number of rows in `runs`.
        pauses: The number of rows in `tool_pauses`.
        last_call_at: The start of the latest call, or None.
        counters: The columns `fate` (the disposition: received, ignored, rejected or dropped), `what` (a
            description of what was counted), `count` and `last_at`.
        is_shared: Whether `database` is a shared directory.
    """

    database: str
    collector: str | None
    calls: int
    runs: int
    pauses: int
    last_call_at: datetime | None
    counters: pl.DataFrame
    is_shared: bool

    @property
    def advice(self) -> str | None:
        """The likely reason that there are no calls, with the next step. None if there are calls."""
        if self.calls:
            return None
        dispositions = set(self.counters["fate"])
        if "rejected" in dispositions:
            return "No tool calls yet, and some data was rejected: see the reasons listed."
        if dispositions:
            return (
                "Data is arriving, but none of it is a tool call. Decorate your tools with "
                "@toolgauge.observe, or switch on your framework's tracing."
            )
        if self.collector:
            return f"Nothing has arrived yet. Point your agent at {self.collector}."
        if self.is_shared:
            return "No collector has exported a tool call yet. Run `toolgauge status` on each of them."
        return "Nothing has arrived yet, and no collector is running. Start one with `toolgauge serve`."


def read_status(connection: Connection) -> DatabaseStatus:
    """Read the row counts and the ingest counters from one snapshot.

    Args:
        connection: The database, collector or shared directory.

    Returns:
        The status.

    Raises:
        ToolgaugeError: The connection's target can't be read.
    """

    def query_status(snapshot: Snapshot) -> DatabaseStatus:
        call_count, run_count, pause_count, last_call_at = snapshot.sql(_TOTALS_QUERY).row(0)
        return DatabaseStatus(
            database=str(connection.path or connection.target),
            collector=snapshot.name if is_url(snapshot.name) else None,
            calls=call_count,
            runs=run_count,
            pauses=pause_count,
            last_call_at=last_call_at,
            counters=snapshot.sql(COUNTERS_QUERY),
            is_shared=connection.is_shared,
        )

    return connection.run_on_snapshot(query_status, "read")
