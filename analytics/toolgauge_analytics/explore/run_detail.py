"""Looks up a run with its calls, and adds each call's time offset, blame and duplicate status."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from toolgauge_analytics.engine.queries import find_runs_by_id, read_runs_by_key
from toolgauge_analytics.engine.scope import ORIGIN_COLUMNS, Scope
from toolgauge_analytics.explore.snapshot_reader import (
    CALL_KEY,
    SnapshotReader,
    add_placeholder_runs,
    create_release_job,
)
from toolgauge_analytics.metrics.duplicates import find_duplicates
from toolgauge_analytics.metrics.predicates import (
    FAILED,
    RUN_FAILED,
    find_candidate_causes,
    find_failed_calls,
)
from toolgauge_analytics.stats.noisy_or import fit_blame_shares

_MAX_RUNS_PER_ID = 20


@dataclass(frozen=True)
class RunDetail:
    """One run and its calls.

    Attributes:
        fields: The run's row of `runs`.
        calls: Its rows of `tool_calls`, in call order, with the columns of `add_blame_columns` and these:
            `offset_ms`, the time since the run's start; `duplicate_kind`, which is "duplicate", "suspected"
            or null; and `earlier_run_id`, the run of the write that a duplicate repeats.
        timeline_duration_ms: The time that covers the run and all its calls. None if no call is timestamped.
        unexplained_share: The share of the failure that is blamed on no call. None unless the run failed.
    """

    fields: dict[str, Any]
    calls: pl.DataFrame
    timeline_duration_ms: float | None
    unexplained_share: float | None


def get_run_details(
    reader: SnapshotReader, scope: Scope, run_id: str | None, release: str | None, run_key: int | None
) -> list[RunDetail]:
    """See `Explorer.get_run_details`."""
    if run_key is not None:
        run_keys = pl.Series([run_key])
    else:
        matches = find_runs_by_id(reader.snapshot, run_id, release)
        matches_in_origin = matches.filter(scope.build_dimension_filter(ORIGIN_COLUMNS))
        run_keys = (matches_in_origin if matches_in_origin.height else matches)["run_key"].head(
            _MAX_RUNS_PER_ID
        )
    calls, runs = read_runs_by_key(reader.snapshot, run_keys)
    calls = add_blame_columns(reader, calls, runs).join(
        _find_duplicate_calls(reader, calls), on=CALL_KEY, how="left", maintain_order="left"
    )
    runs = add_placeholder_runs(calls, runs).sort("run_key", descending=True)
    return [
        _build_run_detail(fields, calls.filter(run_key=fields["run_key"]))
        for fields in runs.iter_rows(named=True)
    ]


def add_blame_columns(reader: SnapshotReader, calls: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """Return `calls`, which are all the calls of `runs`, with four more columns.

    `failed` and `recovered` are as in `find_failed_calls`. `blame` is the call's share of its run's failure,
    from a model that is fitted on the whole release. `likeliest_call` marks the run's largest share.
    """
    failed_calls = find_failed_calls(calls, runs)
    candidates = find_candidate_causes(failed_calls.join(runs.filter(RUN_FAILED), on="run_key", how="semi"))
    blame_frames = [pl.DataFrame(schema={**calls.select(CALL_KEY).schema, "blame": pl.Float64})]
    for (service, environment, release), release_candidates in candidates.group_by(
        *ORIGIN_COLUMNS, "release"
    ):
        origin_scope = Scope.from_filters({"service": service or "", "environment": environment or ""})
        shares = _get_blame_shares(reader, origin_scope, release)
        blamed_calls = release_candidates.join(shares, on=["cause_set", "candidate_cause"])
        blame_frames.append(blamed_calls.select(*CALL_KEY, blame="share"))
    blame = (
        pl.concat(blame_frames)
        .sort("blame", "call_index", descending=True)
        .with_columns(likeliest_call=(pl.col("blame") > 0) & pl.col("run_key").is_first_distinct())
    )
    return (
        calls.join(
            failed_calls.select(*CALL_KEY, "recovered"), on=CALL_KEY, how="left", maintain_order="left"
        )
        .join(blame, on=CALL_KEY, how="left", maintain_order="left")
        .with_columns(pl.col("likeliest_call", "recovered").fill_null(False), failed=FAILED)
    )


def _get_blame_shares(reader: SnapshotReader, origin_scope: Scope, release: str) -> pl.DataFrame:
    job = create_release_job(origin_scope, release)
    return reader.executor.get_or_compute(
        (_get_blame_shares, job), lambda: fit_blame_shares(reader.executor.run_job(job), job.population)
    )


def _find_duplicate_calls(reader: SnapshotReader, calls: pl.DataFrame) -> pl.DataFrame:
    """Return the duplicates among `calls`. For a call of both kinds, "duplicate" takes precedence."""
    return (
        find_duplicates(reader.executor, Scope())
        .join(calls, on=CALL_KEY, how="semi")
        .sort("kind")
        .unique(CALL_KEY, keep="first")
        .select(*CALL_KEY, "earlier_run_id", duplicate_kind="kind")
    )


def _build_run_detail(fields: dict[str, Any], calls: pl.DataFrame) -> RunDetail:
    start_time = min(filter(None, [fields["started_at"], calls["started_at"].min()]), default=None)
    offset = pl.col("started_at") - pl.lit(start_time, calls.schema["started_at"])
    calls = calls.with_columns(offset_ms=offset.dt.total_microseconds() / 1000)
    last_end_ms = calls.select((pl.col("offset_ms") + pl.col("latency_ms").fill_null(0)).max()).item()
    return RunDetail(
        fields,
        calls,
        timeline_duration_ms=None if last_end_ms is None else max(last_end_ms, fields["duration_ms"] or 0),
        unexplained_share=1 - float(calls["blame"].sum()) if fields["outcome"] == "failure" else None,
    )
