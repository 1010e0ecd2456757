"""Builds test data for analytics: in an in-memory store with chosen slices, or through a real import."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import duckdb
import polars as pl

from toolgauge_analytics import Data, connect
from toolgauge_collector import import_files
from toolgauge_collector.schema.columns import CALL_COLUMNS, RUN_COLUMNS

START = datetime(2027, 1, 1, tzinfo=UTC)
_POLARS_TYPES = {
    "INTEGER": pl.Int32,
    "DOUBLE": pl.Float64,
    "BOOLEAN": pl.Boolean,
    "TIMESTAMPTZ": pl.Datetime("us", "UTC"),
}
_INTERNAL_COLUMNS = {"slice": pl.Int32, "run_key": pl.Int64, "is_evaluation": pl.Boolean}
_INHERITED_FIELDS = ("service", "release", "environment", "model", "started_at", "labels")
_DERIVED_FIELDS = (*_INTERNAL_COLUMNS, "cause", "span_id", "call_index")


def make_timestamp(**offset):
    """Return `START` plus `offset`, which has the arguments of `timedelta`."""
    return START + timedelta(**offset)


def make_call(tool_name="search", result_status="success", **fields):
    return {"tool_name": tool_name, "result_status": result_status, **fields}


def make_run(*calls, release="1", outcome=None, **fields):
    """Return a run. With `is_outside_run=True`, its calls are stored as calls that belong to no run."""
    return {"calls": list(calls), "release": release, "outcome": outcome, **fields}


def build_table_rows(runs, slice_count=1):
    """Return the rows of the calls and of the runs as the store has them. Slices are assigned round-robin."""
    call_rows, run_rows = [], []
    for run_index, run in enumerate(runs):
        run_fields = {name: run.get(name) for name in _INHERITED_FIELDS} | {
            "run_id": run.get("run_id", f"run-{run_index:05}"),
            "run_key": run_index * 1000,
            "slice": run_index % slice_count,
        }
        if not run.get("is_outside_run"):
            run_rows.append(run_fields | {"outcome": run["outcome"], "task_id": run.get("task_id")})
        for call_index, call in enumerate(run["calls"]):
            has_failed = call["result_status"] not in ("success", "degraded")
            derived_fields = {
                "call_index": call_index,
                "cause": "tool" if has_failed else None,
                "is_evaluation": bool(run.get("task_id")),
            }
            if run.get("is_outside_run"):
                derived_fields |= {
                    "run_id": None,
                    "run_key": run_index * 1000 + call_index,
                    "call_index": 0,
                    "is_evaluation": False,
                }
            call_rows.append(
                run_fields | derived_fields | call | {"span_id": f"{run_index:08}{call_index:08}"}
            )
    return call_rows, run_rows


def build_frames(runs, slice_count=1):
    """Return the frames of the calls and of the runs. Rows are reversed, since storage order is arbitrary."""
    frames = []
    for columns, rows in zip((CALL_COLUMNS, RUN_COLUMNS), build_table_rows(runs, slice_count), strict=True):
        schema = {column.name: _POLARS_TYPES.get(column.type, pl.String) for column in columns}
        encoded_rows = [
            row | {"labels": row["labels"] and json.dumps(row["labels"], sort_keys=True)} for row in rows
        ]
        frames.append(pl.DataFrame(encoded_rows[::-1], schema | _INTERNAL_COLUMNS))
    return frames


class InMemorySlicedStore:
    """A fake of the collector's `Connection` and `Snapshot`. It records each query in `queries`."""

    cache_directory = None

    def __init__(self, runs, slice_count=1):
        self.name = uuid.uuid4().hex
        self.queries = []
        self._database = duckdb.connect(config={"threads": 1})
        self._database.execute("CREATE SCHEMA internal")
        call_frame, run_frame = build_frames(runs, slice_count)
        versions = [(number, uuid.uuid4().hex) for number in {*call_frame["slice"], *run_frame["slice"]}]
        slice_frame = pl.DataFrame(versions, {"slice": pl.Int32, "version": pl.String}, orient="row")
        for table, frame in (("calls", call_frame), ("runs", run_frame), ("slices", slice_frame)):
            self._database.register("frame", frame.to_arrow())
            self._database.execute(f"CREATE TABLE internal.{table} AS FROM frame")

    def change_slice_version(self, slice_number):
        self._database.execute(
            "UPDATE internal.slices SET version = ? WHERE slice = ?", [uuid.uuid4().hex, slice_number]
        )

    def clear_span_ids(self):
        self._database.execute("UPDATE internal.calls SET span_id = NULL")

    def sql(self, query, params=None):
        self.queries.append((query, params))
        return self._database.sql(query, params=params).pl()

    def map(self, task, items):
        return (task(self, item) for item in items)

    def run_on_snapshot(self, job):
        return job(self)


def create_data(runs, slice_count=1):
    return Data(InMemorySlicedStore(runs, slice_count))


def import_runs(directory, runs):
    """Import `runs` as JSON Lines files into `directory/toolgauge.duckdb`, and return its `Data`."""
    paths = []
    for rows in filter(None, build_table_rows(runs)):
        records = (
            {name: value for name, value in row.items() if name not in _DERIVED_FIELDS} for row in rows
        )
        path = directory / f"{uuid.uuid4().hex}.jsonl"
        path.write_text("".join(json.dumps(record, default=datetime.isoformat) + "\n" for record in records))
        paths.append(path)
    data = connect(directory / "toolgauge.duckdb")
    import_files(data.connection, paths)
    return data


def get_comparison_row(report, metric, tool_name=None):
    (row,) = (
        row for row in report.rows.to_dicts() if (row["tool_name"], row["metric"]) == (tool_name, metric)
    )
    return row
