"""The Prometheus metrics of `/metrics`: the ingest counters, and each tool's call counts and latency."""

import threading
from collections.abc import Iterator

import polars as pl
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from toolgauge_collector.client.snapshot import Snapshot
from toolgauge_collector.operations.status import COUNTERS_QUERY
from toolgauge_collector.schema.predicates import RAN_SQL
from toolgauge_collector.storage.protocol import ReadableStore

CONTENT_TYPE = "text/plain; version=0.0.4"
# The buckets that the GenAI semantic conventions recommend for a tool's duration.
_BUCKET_BOUNDS_SECONDS = [0.01 * 2**exponent for exponent in range(14)]
_TOOL_LABELS = ["service", "environment", "release", "tool"]
_CALL_LABELS = [*_TOOL_LABELS, "status"]
_SLICE_SUMMARY_QUERY = f"""
    SELECT coalesce(service, '') AS service, coalesce(environment, '') AS environment, release,
        tool_name AS tool, result_status AS status, count(*) AS call_count,
        count(seconds) AS timed_call_count, coalesce(sum(seconds), 0) AS total_seconds,
        {", ".join(f'count(*) FILTER (seconds <= {bound}) AS "{bound}"' for bound in _BUCKET_BOUNDS_SECONDS)}
    FROM (
        SELECT *, CASE WHEN {RAN_SQL} THEN latency_ms / 1000 END AS seconds
        FROM internal.calls WHERE slice = $slice)
    GROUP BY ALL"""


class PrometheusExporter:
    """A `prometheus_client` collector. A scrape queries only the slices that changed since the last one."""

    def __init__(self, store: ReadableStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._summary_by_slice_version: dict[str, pl.DataFrame] = {}

    def render_metrics(self) -> bytes:
        """Return all metrics in the text exposition format."""
        with self._lock:
            return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        with Snapshot(self._store) as snapshot:
            counters = snapshot.sql(COUNTERS_QUERY)
            totals = self._sum_slices(snapshot)
        for disposition in ("received", "ignored", "rejected", "dropped"):
            yield _build_ingest_counter(counters, disposition)
        yield _build_call_counter(totals)
        yield _build_duration_histogram(totals)

    def _sum_slices(self, snapshot: Snapshot) -> pl.DataFrame:
        # Slice -1 has no rows. It supplies the columns when the database is empty.
        slices = [("none", -1), *snapshot.sql("SELECT version, slice FROM internal.slices").iter_rows()]
        self._summary_by_slice_version = {
            version: self._summary_by_slice_version[version]
            if version in self._summary_by_slice_version
            else snapshot.sql(_SLICE_SUMMARY_QUERY, {"slice": slice_number})
            for version, slice_number in slices
        }
        return (
            pl.concat(self._summary_by_slice_version.values()).group_by(_CALL_LABELS).sum().sort(_CALL_LABELS)
        )


def _build_ingest_counter(counters: pl.DataFrame, disposition: str) -> Metric:
    family = CounterMetricFamily(f"toolgauge_{disposition}", f"What was {disposition}.", labels=["what"])
    for description, count in counters.filter(fate=disposition).select("what", "count").iter_rows():
        family.add_metric([description], count)
    return family


def _build_call_counter(totals: pl.DataFrame) -> Metric:
    family = CounterMetricFamily("toolgauge_tool_calls", "Tool calls.", labels=_CALL_LABELS)
    for *label_values, call_count in totals.select(*_CALL_LABELS, "call_count").iter_rows():
        family.add_metric(label_values, call_count)
    return family


def _build_duration_histogram(totals: pl.DataFrame) -> Metric:
    family = HistogramMetricFamily(
        "toolgauge_tool_duration_seconds", "Calls that ran the tool.", labels=_TOOL_LABELS
    )
    totals_by_tool = totals.drop("status").group_by(_TOOL_LABELS, maintain_order=True).sum()
    for row in totals_by_tool.filter(pl.col("timed_call_count") > 0).iter_rows(named=True):
        buckets = [(str(bound), row[str(bound)]) for bound in _BUCKET_BOUNDS_SECONDS]
        buckets.append(("+Inf", row["timed_call_count"]))
        family.add_metric([row[label] for label in _TOOL_LABELS], buckets, row["total_seconds"])
    return family
