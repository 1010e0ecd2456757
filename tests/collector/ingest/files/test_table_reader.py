"""Conversion of the column types of Parquet files."""

import gzip
import io
import uuid

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.file_imports import (
    SAMPLE_COLUMNS,
    SAMPLE_ROWS,
    SUCCESSFUL_CALL,
    import_content,
    query_rows,
)
from toolgauge_collector.client.connection import Connection
from toolgauge_collector.errors import ToolgaugeError


def encode_parquet(**columns):
    """Return a Parquet file with one successful call, which also has `columns`."""
    file = io.BytesIO()
    pq.write_table(pa.table({name: [value] for name, value in SUCCESSFUL_CALL.items()} | columns), file)
    return file.getvalue()


def test_parquet_times_numbers_and_structs_are_converted(db, tmp_path):
    frame = pl.DataFrame(SAMPLE_ROWS, schema=SAMPLE_COLUMNS, orient="row").with_columns(
        pl.col("started_at").dt.convert_time_zone("Asia/Shanghai"),
        step_id=7.0,
        labels=pl.struct(tenant=pl.lit("a")),
    )
    frame.write_parquet(tmp_path / "calls.parquet")
    import_content(db, gzip.compress((tmp_path / "calls.parquet").read_bytes()))
    assert query_rows(
        db,
        f"SELECT {', '.join(SAMPLE_COLUMNS)}, step_id, labels['tenant'] FROM tool_calls ORDER BY call_index",
    ) == [(*row, "7", "a") for row in SAMPLE_ROWS]


def test_parquet_uuids_and_bytes_become_text(db):
    run_id = uuid.UUID(int=2**128 - 1)
    import_content(db, encode_parquet(run_id=pa.array([run_id.bytes], pa.uuid()), business_key=[b"A\xff"]))
    assert Connection(db).sql("SELECT run_id, business_key FROM tool_calls").row(0) == (str(run_id), "A\\xff")


def test_parquet_time_in_the_wrong_unit_is_a_bad_row(db):
    with pytest.raises(ToolgaugeError, match="row 1: started_at"):
        import_content(db, encode_parquet(started_at=pa.array([1_800_000_000 * 10**9], pa.timestamp("us"))))
