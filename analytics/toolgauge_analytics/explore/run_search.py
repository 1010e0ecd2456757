"""Searches for runs by id, by outcome, or by the properties of one of their calls."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from toolgauge_analytics.engine.job import ScopedJob, Summary, count_rows
from toolgauge_analytics.engine.queries import read_runs_by_key, search_run_keys
from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS, Scope
from toolgauge_analytics.explore.run_detail import add_blame_columns
from toolgauge_analytics.explore.snapshot_reader import (
    CALL_KEY,
    SnapshotReader,
    add_placeholder_runs,
    restrict_to_release,
)
from toolgauge_analytics.metrics.duplicates import find_duplicates
from toolgauge_analytics.metrics.predicates import (
    ERROR_NAME,
    HAS_LATENCY,
    HAS_OUTCOME,
    IS_WRITE,
    RUN_FAILED,
    SUCCEEDED,
    find_candidate_causes,
    find_failed_calls,
    get_required_columns,
    select_runs,
)
from toolgauge_analytics.metrics.registry import get_duplicate_kinds
from toolgauge_collector import ToolgaugeError

MAX_SEARCH_RESULTS = 500
# A search by text or for duplicates first looks up this many runs, and applies the other conditions to them.
_MAX_CANDIDATE_RUNS = 2000

# Only the gateway reports `outcome_unknown`. From other sources, a timed-out write may have taken effect.
HAS_UNKNOWN_OUTCOME = IS_WRITE & pl.col("outcome_unknown").fill_null(pl.col("result_status") == "timeout")
# The call kinds that depend only on the call's own row.
_CONDITION_BY_CALL_KIND = {
    "failed": ~SUCCEEDED,
    "slow": HAS_LATENCY,
    "retried": pl.col("retry_count") > 0,
    "conflict": pl.col("idempotency_outcome").is_in(["in_flight", "mismatch"]),
    "unknown": HAS_UNKNOWN_OUTCOME,
}
_DUPLICATE_KINDS = tuple(get_duplicate_kinds().values())
CALL_KINDS = (*_CONDITION_BY_CALL_KIND, "repeated", "unrecovered", *_DUPLICATE_KINDS)
_CONDITION_BY_OUTCOME = {
    None: pl.lit(True),
    "failure": RUN_FAILED,
    "success": pl.col("outcome") == "success",
    "unknown": ~HAS_OUTCOME,
}
_CALL_FILTER_COLUMNS = {
    "latency_ms",
    "retry_count",
    "outcome_unknown",
    "error_code",
    "degrade_reason",
    "tool_version",
}
_RESULT_CALL_COLUMNS = (
    "call_index",
    "tool_name",
    "result_status",
    "error_code",
    "error_message",
    "latency_ms",
    "business_key",
    "cause",
    "blame",
)


class RunQuery(NamedTuple):
    """The conditions of a search. Those from `tool` to `slower_than_ms` must all hold for the same call.

    Attributes:
        release: The run's release.
        text: A substring of a run id or task id, or a whole trace id or business key.
        outcome: "success", "failure", or "unknown" for runs without an outcome.
        tool: The call's tool name.
        tool_version: The call's tool version.
        kind: One of `CALL_KINDS`. "slow" matches every call with a latency, and sorts the slowest first.
        cause: The call's `cause`.
        error: The error code of an unsuccessful call, or else its degrade reason or status.
        slower_than_ms: The exclusive lower bound on the call's latency.
        limit: The maximum number of runs to return, up to `MAX_SEARCH_RESULTS`.
    """

    release: str | None = None
    text: str | None = None
    outcome: str | None = None
    tool: str | None = None
    tool_version: str | None = None
    kind: str | None = None
    cause: str | None = None
    error: str | None = None
    slower_than_ms: float | None = None
    limit: int = 25

    @property
    def has_call_filter(self) -> bool:
        """Whether any condition applies to a call."""
        return any((self.tool, self.tool_version, self.kind, self.cause, self.error, self.slower_than_ms))


@dataclass(frozen=True)
class RunSearchResult:
    """The result of a search.

    Attributes:
        rows: The runs, newest or slowest first. A row has the run's columns, its counts of `calls` and
            `failed_calls`, and one call: the matching one, else the most blamed, else the last that failed.
        total: The number of matching runs, including those beyond the query's `limit`.
        is_total_exact: False if the search stopped at its candidate limit, so `total` is a lower bound.
    """

    rows: pl.DataFrame
    total: int
    is_total_exact: bool


@dataclass(frozen=True)
class _RunSearchJob(ScopedJob):
    """Summarizes a slice as the `total` of matching `runs`, and the first `MAX_SEARCH_RESULTS` of them."""

    query: RunQuery

    @property
    def only_tool(self) -> str | None:
        return self.query.tool

    @property
    def columns(self) -> set[str]:
        if self.query.has_call_filter:
            return get_required_columns(self.scope) | _CALL_FILTER_COLUMNS
        scope_columns = get_required_columns(self.scope) - get_required_columns(Scope())
        return {"run_key", "started_at", "outcome"} | scope_columns

    def __call__(self, calls: pl.DataFrame, runs: pl.DataFrame) -> Summary:
        query = self.query
        matches = (
            select_runs(calls, add_placeholder_runs(calls, runs), self.scope)
            .filter(_CONDITION_BY_OUTCOME[query.outcome])
            .select("run_key", "started_at", sort_latency_us=pl.lit(0), call_index=pl.lit(None, pl.Int32))
        )
        if query.has_call_filter:
            # The sort key is an integer, because a summary's Float64 columns are summed when merging.
            latency_us = (pl.col("latency_ms") * 1000).cast(pl.Int64, strict=False)
            call_per_run = (
                self._filter_calls(calls, runs)
                .select(*CALL_KEY, sort_latency_us=latency_us if query.kind == "slow" else pl.lit(0))
                .sort("sort_latency_us", "call_index", descending=[True, False])
                .unique("run_key", keep="first")
            )
            matches = matches.drop("sort_latency_us", "call_index").join(call_per_run, on="run_key")
        # Merging requires a key column and a measure in each table, hence the two constant columns.
        return {
            "total": matches.select(count_rows("runs"), key=pl.lit(0)),
            "runs": _select_top_runs(matches, MAX_SEARCH_RESULTS).with_columns(rows=1.0),
        }

    def _filter_calls(self, calls: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
        query = self.query
        if query.tool:
            calls = calls.filter(tool_name=query.tool)
        if query.kind == "repeated":
            calls = find_failed_calls(calls, runs).filter("repeated")
        elif query.kind == "unrecovered":
            calls = find_candidate_causes(find_failed_calls(calls, runs))
        elif query.kind in _CONDITION_BY_CALL_KIND:
            calls = calls.filter(_CONDITION_BY_CALL_KIND[query.kind])
        elif query.kind:
            calls = calls.filter("is_duplicate")  # `_search_candidate_runs` adds this column.
        return calls.filter(
            pl.lit(True),
            pl.col("tool_version") == query.tool_version if query.tool_version else True,
            pl.col("cause") == query.cause if query.cause else True,
            ~SUCCEEDED & ERROR_NAME.eq(query.error) if query.error else True,
            pl.col("latency_ms") > query.slower_than_ms if query.slower_than_ms else True,
        )


def find_runs(reader: SnapshotReader, scope: Scope, query: RunQuery) -> RunSearchResult:
    """See `Explorer.find_runs`."""
    for name, value, allowed_values in (
        ("kind", query.kind, CALL_KINDS),
        ("outcome", query.outcome, _CONDITION_BY_OUTCOME),
    ):
        if value is not None and value not in allowed_values:
            choices = ", ".join(filter(None, allowed_values))
            raise ToolgaugeError(f"Unknown {name} {value!r}. Choose from {choices}.")
    # The job ignores `limit`, so queries that differ only in it share their cached summaries.
    job = _RunSearchJob(restrict_to_release(scope, query.release), query._replace(limit=0))
    if query.text or query.kind in _DUPLICATE_KINDS:
        summary, is_total_exact = _search_candidate_runs(reader, job)
    else:
        summary, is_total_exact = reader.executor.run_job(job), True
    top_runs = _select_top_runs(summary["runs"], min(query.limit, MAX_SEARCH_RESULTS))
    total = int(summary["total"]["runs"].sum())
    return RunSearchResult(_build_result_rows(reader, top_runs), total, is_total_exact)


def _select_top_runs(runs: pl.DataFrame, limit: int) -> pl.DataFrame:
    sort_columns = ["sort_latency_us", "started_at", "run_key"]
    return runs.top_k(limit, by=sort_columns).sort(sort_columns, descending=True, nulls_last=True)


def _search_candidate_runs(reader: SnapshotReader, job: _RunSearchJob) -> tuple[Summary, bool]:
    """Run `job` on the runs that match the text or have duplicates. Also return whether it saw them all."""
    query = job.query
    tool_scope = job.scope.restrict("tool_name", query.tool) if query.tool else job.scope
    duplicates = find_duplicates(reader.executor, tool_scope).filter(kind=query.kind) if query.kind else None
    if duplicates is None or query.text:
        run_keys = search_run_keys(reader.snapshot, query.text, _MAX_CANDIDATE_RUNS)
    else:
        run_keys = duplicates.sort("started_at", descending=True, nulls_last=True)["run_key"]
        run_keys = run_keys.unique(maintain_order=True).head(_MAX_CANDIDATE_RUNS)
    calls, runs = read_runs_by_key(reader.snapshot, run_keys)
    if duplicates is not None:
        calls = calls.join(duplicates.select(*CALL_KEY, is_duplicate=True).unique(), on=CALL_KEY, how="left")
    return replace(job, query=query._replace(text=None))(calls, runs), len(run_keys) < _MAX_CANDIDATE_RUNS


def _build_result_rows(reader: SnapshotReader, matches: pl.DataFrame) -> pl.DataFrame:
    calls, runs = read_runs_by_key(reader.snapshot, matches["run_key"])
    calls = add_blame_columns(reader, calls, runs).join(
        matches.select("run_key", matched_call_index="call_index"), on="run_key"
    )
    is_match = pl.col("call_index").eq_missing(pl.col("matched_call_index"))
    representative_calls = (
        calls.filter(is_match | pl.col("failed"))
        .sort(is_match, "likeliest_call", ~pl.col("recovered"), "call_index")
        .unique("run_key", keep="last")
        .select("run_key", *_RESULT_CALL_COLUMNS)
    )
    call_counts = calls.group_by("run_key").agg(calls=pl.len(), failed_calls=pl.sum("failed"))
    run_fields = add_placeholder_runs(calls, runs).select(
        "run_key", *ORIGIN_COLUMNS, "release", "run_id", "task_id", "duration_ms", "outcome"
    )
    rows = matches.select("run_key", "started_at")
    for frame in (run_fields, call_counts, representative_calls):
        rows = rows.join(frame, on="run_key", how="left", maintain_order="left")
    return rows.with_columns(pl.col("calls", "failed_calls").fill_null(0))
