"""A shared directory as the target of commands and reports."""

import json
import shutil

import pytest

from tests.collector.helpers import export_spans
from tests.support.commands import CollectorProcess, run_toolgauge, run_toolgauge_json
from tests.support.otlp_spans import build_sdk_tool_span
from tests.support.random_spans import generate_spans, store_spans
from toolgauge_analytics import connect
from toolgauge_analytics.explore import Explorer
from toolgauge_collector import (
    Connection,
    ToolgaugeError,
    export_data,
    export_to_shared_directory,
    import_files,
    read_status,
)

pytestmark = pytest.mark.usefixtures("small_parts")


@pytest.mark.parametrize("name", ["v*", "v?", "v[1]"])
def test_directory_name_is_not_expanded_as_a_glob(tmp_path, name):
    export_spans([build_sdk_tool_span(1, "search")], "a", tmp_path, tmp_path / name)
    shutil.copytree(tmp_path / name, tmp_path / "v1")
    for directory_name in ("v1", name):
        assert connect(tmp_path / directory_name).metrics()["calls"].to_list() == [1]


def test_status_of_a_directory_without_calls_refers_to_the_collectors(tmp_path, shared_directory):
    export_spans([], "a", tmp_path, shared_directory)
    output = run_toolgauge("status", "--db", shared_directory).stdout
    assert "No collector has exported a tool call yet" in output
    assert "not running" not in output


def test_commands_and_run_details_match_the_running_collector_that_exported(tmp_path, shared_directory):
    connection = store_spans(tmp_path / "a.duckdb", generate_spans(0))
    with CollectorProcess(connection.path) as collector:
        result = run_toolgauge("export", shared_directory, "--collector", "a", "--db", collector.url)
        assert "wrote 1 of its 1 part" in result.stdout
    assert run_toolgauge_json("status", "--db", shared_directory)["calls"] == read_status(connection).calls
    expected_duplicates = run_toolgauge_json("duplicates", "--db", connection.path)
    assert run_toolgauge_json("duplicates", "--db", shared_directory) == expected_duplicates
    actual_calls, expected_calls = (
        Explorer(connect(target)).get_run_details("run-1")[0].calls
        for target in (shared_directory, connection.path)
    )
    assert actual_calls["span_id"].to_list() == expected_calls["span_id"].to_list()


def test_invalid_operations_are_rejected_and_change_nothing(tmp_path, shared_directory):
    exported, other = (
        store_spans(tmp_path / f"{name}.duckdb", [build_sdk_tool_span(1, name)])
        for name in ("exported", "other")
    )
    export_directory = export_to_shared_directory(exported, shared_directory, "a").directory
    shared = Connection(shared_directory)
    (outside_path := tmp_path / "secret.csv").write_text("key\n1\n")
    for invalid_operation, expected_message in [
        (lambda: export_to_shared_directory(other, shared_directory, "a"), "export of another database"),
        (lambda: export_to_shared_directory(other, shared_directory, "../b"), "Can't name a collector"),
        (lambda: export_to_shared_directory(shared, tmp_path / "copy", "a"), "is a directory"),
        (lambda: export_data(shared, tmp_path / "backup.duckdb"), "by copying"),
        (lambda: export_data(exported, shared_directory), "Add --collector NAME"),
        (lambda: shared.prune_runs("1d"), "only exports can change"),
        (lambda: import_files(shared, [outside_path]), "only exports can change"),
        (lambda: connect(shared_directory).sql(f"FROM '{outside_path}'"), "(?i)permission|does not exist"),
        (lambda: connect(shared_directory).sql("DROP VIEW runs"), "Only one statement that reads"),
        (lambda: connect(tmp_path).metrics(), "no collector has exported"),
        (lambda: connect(exported.path, scheduler="tcp://127.0.0.1:1").metrics(), "not a directory"),
    ]:
        with pytest.raises(ToolgaugeError, match=expected_message):
            invalid_operation()
    assert connect(shared_directory).metrics()["tool_name"].to_list() == ["exported"]

    newer_manifest = json.dumps({"version": 99, "parts": "unknown layout"})
    (export_directory / "manifest.json").write_text(newer_manifest)
    for operation in (
        connect(shared_directory).metrics,
        lambda: export_to_shared_directory(exported, shared_directory, "a"),
    ):
        with pytest.raises(ToolgaugeError, match="format version 99"):
            operation()
    assert (export_directory / "manifest.json").read_text() == newer_manifest
