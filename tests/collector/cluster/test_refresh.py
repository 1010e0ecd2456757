"""Readers keep a shared directory's resolved slices and cache up to date."""

import os
import shutil

import pytest

from tests.collector.helpers import DAY_MS, export_spans
from tests.support.otlp_spans import build_sdk_tool_span, read_tables
from tests.support.random_spans import generate_spans
from toolgauge_collector import Connection, read_status
from toolgauge_collector.cluster import manifest

pytestmark = pytest.mark.usefixtures("small_parts")


def test_prune_clears_the_cache_even_if_the_part_grew_and_kept_its_first_row(tmp_path, shared_directory):
    spans = [
        build_sdk_tool_span(1, "retained", "a", start_ms=100 * 365 * DAY_MS),
        build_sdk_tool_span(2, "old", "b", trace=2),
    ]
    connection = export_spans(spans, "a", tmp_path, shared_directory)
    read_status(Connection(shared_directory))
    cache_directory = shared_directory / manifest.RESOLVED_DIRECTORY / manifest.CACHE_DIRECTORY
    assert cache_directory.stat().st_mode == shared_directory.stat().st_mode, "any reader can clear the cache"
    (cache_directory / "summary").touch()
    export_spans([build_sdk_tool_span(3, "old", "c", trace=3)], "a", tmp_path, shared_directory)
    assert read_status(Connection(shared_directory)).calls == 3
    assert (cache_directory / "summary").exists(), "new rows alone don't clear the cache"

    assert connection.prune_runs("2100-01-01")["calls"] == 2
    new_spans = [build_sdk_tool_span(trace, "new", trace=trace) for trace in (4, 5, 6)]
    export_spans(new_spans, "a", tmp_path, shared_directory)
    assert read_status(Connection(shared_directory)).calls == 4
    assert not list(cache_directory.iterdir())


def test_deleted_resolved_files_are_rebuilt(tmp_path, shared_directory):
    connection = export_spans(generate_spans(0, 20), "a", tmp_path, shared_directory)
    for delete_files in (
        lambda: None,
        lambda: os.remove(next(shared_directory.glob("resolved/*-calls.parquet"))),
        lambda: shutil.rmtree(shared_directory / "resolved"),
    ):
        delete_files()
        assert read_tables(Connection(shared_directory)) == read_tables(connection)
