"""Joining run segments, run records (a file's rows that describe runs) and grades into runs."""

from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from toolgauge.event import UNVERSIONED
from toolgauge_collector.resolver.expressions import COPIED_RUN_COLUMNS, DEPLOYMENT_COLUMNS, RUN_IDENTITY

_MIN_TIMESTAMP = pl.lit(datetime(1, 1, 1, tzinfo=UTC))


class RunAssignment(NamedTuple):
    """Runs, and the run to which each input was assigned."""

    runs: pl.DataFrame
    segment_keys: pl.DataFrame  # segment, run_key
    record_and_grade_keys: pl.DataFrame  # id, run_key


def build_runs(segments: pl.DataFrame, records: pl.DataFrame, grades: pl.DataFrame) -> RunAssignment:
    """Build one run for each distinct service, environment, release and run id.

    Args:
        segments: The result of `summarize_segments`.
        records: Observations of KIND_RUN_RECORD.
        grades: Observations of KIND_GRADE. A grade that matches no run is ignored.

    Returns:
        The runs, each with its latest grade as its outcome, and the `run_key` of each input.
    """
    if records.height:
        segments, records = _complete_deployments(segments, records)
    records = records.select(
        pl.col("id", *RUN_IDENTITY, *COPIED_RUN_COLUMNS, "model", "outcome"),
        pl.col("started_at", "ended_at", "latency_ms", "received_at"),
        first_id="id",
    )
    sources = pl.concat([segments, records], how="diagonal").with_columns(
        pl.col("release").fill_null(UNVERSIONED)
    )
    sources = sources.with_columns(run_key=pl.col("first_id").min().over(RUN_IDENTITY))

    is_record = pl.col("segment").is_null()
    reported_model = pl.when(pl.col("has_agent") | is_record).then("model")
    elapsed_ms = (pl.col("ended_at").max() - pl.col("started_at").min()).dt.total_microseconds() / 1000
    runs = (
        # The last source wins. The precedence is: a record, an SDK run span, the latest segment to end.
        sources.sort("id", "is_sdk_run", "ended_at", "outcome", "model", *COPIED_RUN_COLUMNS)
        .group_by("run_key")
        .agg(
            pl.col(RUN_IDENTITY).first(),
            pl.col(COPIED_RUN_COLUMNS).last(ignore_nulls=True),
            model=pl.coalesce(
                reported_model.last(ignore_nulls=True), pl.col("model").last(ignore_nulls=True)
            ),
            started_at=pl.col("started_at").min(),
            duration_ms=pl.when(pl.col("latency_ms").count() > 1)
            .then(pl.coalesce(elapsed_ms, pl.col("latency_ms").max()))
            .otherwise(pl.col("latency_ms").max()),
            outcome=pl.col("outcome").filter(~is_record).last(),
            has_agent=pl.col("has_agent").any(),
        )
    )
    records = sources.filter(is_record)
    grades = _match_grades(grades, runs)
    return RunAssignment(
        _apply_latest_grades(runs, records, grades),
        sources.select("segment", "run_key").drop_nulls(),
        pl.concat(frame.select("id", "run_key") for frame in (records, grades)),
    )


def _complete_deployments(segments: pl.DataFrame, records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Match records to calls when either omits the service, release or environment, and fill those in."""
    identities = (
        pl.concat(
            [
                segments.select(
                    *RUN_IDENTITY, "started_at", "first_id", describes_run="has_agent", has_segment=True
                ),
                records.select(
                    *RUN_IDENTITY, "started_at", first_id="id", describes_run=True, has_segment=False
                ),
            ]
        )
        .group_by(RUN_IDENTITY)
        .agg(pl.col("started_at", "first_id").min(), pl.col("describes_run", "has_segment").any())
        .with_columns(specificity=pl.sum_horizontal(pl.col(DEPLOYMENT_COLUMNS).is_not_null()))
    )
    unmatched = identities.filter(~pl.col("has_segment"))
    if unmatched.is_empty():
        return segments, records

    has_no_release = pl.col("release").is_null()
    # A single join on `run_id` would be quadratic when many releases reuse run ids.
    pairs = pl.concat(
        [
            unmatched.join(identities, on=["run_id", "release"], suffix="_target", coalesce=False).drop(
                "run_id_target"
            ),
            unmatched.filter(has_no_release).join(identities, on="run_id", suffix="_target"),
            unmatched.filter(~has_no_release).join(
                identities.filter(has_no_release), on="run_id", suffix="_target"
            ),
        ],
        how="diagonal",
    )
    is_compatible = pl.all_horizontal(
        (pl.col(name) == pl.col(f"{name}_target")).fill_null(True) for name in DEPLOYMENT_COLUMNS
    )
    extends_target = pl.any_horizontal(
        pl.col(name).is_not_null() & pl.col(f"{name}_target").is_null() for name in DEPLOYMENT_COLUMNS
    )
    target_identity = [*(f"{name}_target" for name in DEPLOYMENT_COLUMNS), "run_id"]
    is_only_extension = pl.col("extends_target").sum().over(target_identity) == 1
    record_updates = (
        pairs.filter(
            is_compatible,
            pl.col("has_segment_target") | (pl.col("specificity_target") > pl.col("specificity")),
        )
        .with_columns(extends_target=extends_target)
        # A record may add values only to calls without a run description, and only if no other record does.
        .filter(~pl.col("extends_target") | (~pl.col("describes_run_target") & is_only_extension))
        .sort("has_segment_target", "specificity_target", "started_at_target", "first_id_target")
        .unique(RUN_IDENTITY, keep="last")
        .with_columns(pl.coalesce(f"{name}_target", name).alias(f"{name}_new") for name in DEPLOYMENT_COLUMNS)
    )
    target_updates = record_updates.filter("extends_target").with_columns(
        pl.col(f"{name}_target").alias(name) for name in DEPLOYMENT_COLUMNS
    )
    records = _update_deployments(records, record_updates)
    return _update_deployments(segments, target_updates), _update_deployments(records, target_updates)


def _update_deployments(frame: pl.DataFrame, updates: pl.DataFrame) -> pl.DataFrame:
    """Apply the `*_new` columns of `updates` to the rows of `frame` with the same run identity."""
    new_columns = [f"{name}_new" for name in DEPLOYMENT_COLUMNS]
    return (
        frame.join(updates.select(*RUN_IDENTITY, *new_columns), on=RUN_IDENTITY, how="left", nulls_equal=True)
        .with_columns(pl.coalesce(f"{name}_new", name).alias(name) for name in DEPLOYMENT_COLUMNS)
        .drop(new_columns)
    )


def _match_grades(grades: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """Among the runs with a grade's run id, prefer the grader's deployment, then the latest earlier run."""
    started_before_grade = (pl.col("started_at_run") <= pl.col("started_at")).fill_null(True)
    has_same_service = pl.col("service").eq_missing(pl.col("service_run"))
    return (
        grades.select("id", *RUN_IDENTITY, "started_at", "outcome")
        .join(runs.select("run_key", *RUN_IDENTITY, "started_at"), on="run_id", suffix="_run")
        .sort(
            has_same_service,
            has_same_service & (pl.col("release").fill_null(UNVERSIONED) == pl.col("release_run")),
            has_same_service & pl.col("environment").eq_missing(pl.col("environment_run")),
            started_before_grade,
            "started_at_run",
            "release_run",
            "service_run",
            "environment_run",
        )
        .unique("id", keep="last")
    )


def _apply_latest_grades(runs: pl.DataFrame, records: pl.DataFrame, grades: pl.DataFrame) -> pl.DataFrame:
    """Set each run's outcome to its latest grade.

    A record's outcome counts as a grade given at import time. The exception is the first record of a run
    without an agent span: it is the run's initial outcome, which any grade overrides.
    """
    if records.is_empty() and grades.is_empty():
        return runs
    is_initial_outcome = ~pl.col("has_agent_run") & (pl.col("id") == pl.col("id").min().over("run_key"))
    record_grades = (
        records.drop_nulls("outcome")
        .join(runs.select("run_key", "has_agent"), on="run_key", suffix="_run")
        .select(
            "run_key",
            "outcome",
            "id",
            graded_at=pl.when(is_initial_outcome).then(_MIN_TIMESTAMP).otherwise("received_at"),
        )
    )
    latest_grades = (
        pl.concat(
            [record_grades, grades.select("run_key", "outcome", graded_at="started_at")], how="diagonal"
        )
        .sort("graded_at", "id", "outcome")
        .unique("run_key", keep="last")
    )
    return runs.update(latest_grades.select("run_key", "outcome"), on="run_key")
