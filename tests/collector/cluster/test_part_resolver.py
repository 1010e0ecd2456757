"""The parts that several collectors export resolve to the same rows as one database with all their spans."""

import random

import pytest

from tests.collector.helpers import assert_matches_database, distribute_spans, export_spans
from tests.support.otlp_spans import (
    build_agent_span,
    build_tool_span,
    convert_to_protobuf,
    load_captures,
    read_tables,
    store_requests,
)
from tests.support.random_spans import generate_spans, store_spans
from toolgauge_analytics import connect
from toolgauge_collector import Connection, export_to_shared_directory, import_files
from toolgauge_collector.cluster import manifest

pytestmark = pytest.mark.usefixtures("small_parts")


def merge_requests(bodies):
    """Concatenated protobuf messages parse as one merged message."""
    return b"".join(map(convert_to_protobuf, bodies))


@pytest.mark.parametrize("seed", range(2))
def test_randomly_distributed_spans_match_one_database_after_each_export(seed, tmp_path, shared_directory):
    spans = generate_spans(seed)
    random.Random(seed).shuffle(spans)
    for new_spans in (spans[:200], spans[200:]):
        distribute_spans(new_spans, seed, tmp_path, shared_directory)
        assert_matches_database(shared_directory, store_spans(tmp_path / "reference.duckdb", new_spans))
    assert connect(shared_directory).duplicates().height


def test_framework_requests_distributed_round_robin_match_one_database(
    tmp_path, shared_directory, monkeypatch
):
    monkeypatch.setattr(manifest, "PART_ROWS", 400)
    bodies = [body for capture in load_captures().values() for body in capture.requests]
    for index, name in enumerate("ab"):
        connection = store_requests(tmp_path / f"{name}.duckdb", [merge_requests(bodies[index::2])])
        export_to_shared_directory(connection, shared_directory, name)
    expected_tables = read_tables(store_requests(tmp_path / "reference.duckdb", [merge_requests(bodies)]))
    assert expected_tables["tool_pauses"]
    assert read_tables(Connection(shared_directory)) == expected_tables


def test_run_spans_and_tool_spans_on_separate_collectors_match_one_database(
    tmp_path, shared_directory, monkeypatch
):
    monkeypatch.setattr(manifest, "PART_ROWS", 30)
    spans = generate_spans(3, 25)
    for name, is_run in (("runs", True), ("calls", False)):
        collector_spans = [span for span in spans if span.span.name.startswith("invoke_agent") == is_run]
        export_spans(collector_spans, name, tmp_path, shared_directory)
    expected_tables = read_tables(store_spans(tmp_path / "reference.duckdb", spans))
    assert read_tables(Connection(shared_directory)) == expected_tables


def test_conversation_resumed_on_another_collector_is_one_run(tmp_path, shared_directory):
    conversation = {"gen_ai.conversation.id": "chat"}
    spans_by_collector = {
        "a": [
            build_agent_span(1, conversation),
            build_tool_span(2, "refund", conversation, parent=1, start_ms=1, exception="GraphInterrupt"),
        ],
        "b": [build_agent_span(3, conversation, trace=2, start_ms=4000)],
        "c": [build_tool_span(4, "refund", trace=2, parent=3, start_ms=4001)],
    }
    for name, spans in spans_by_collector.items():
        export_spans(spans, name, tmp_path, shared_directory)
        tables = read_tables(Connection(shared_directory))
    assert [run["outcome"] for run in tables["runs"]] == ["success"]
    assert tables["tool_calls"][0]["run_id"] == tables["tool_pauses"][0]["run_id"]


def test_imported_rows_keep_their_order_and_the_last_outcome_wins(tmp_path, shared_directory):
    csv_by_collector = {
        "z": "run_id,tool_name,result_status\nr,first,error\nr,second,success\n",
        "y": "run_id,outcome\nr,success\n",
        "x": "run_id,outcome\nr,failure\n",
    }
    for name, csv_text in csv_by_collector.items():
        (path := tmp_path / f"{name}.csv").write_text(csv_text)
        import_files(connection := Connection(tmp_path / f"{name}.duckdb"), [path])
        export_to_shared_directory(connection, shared_directory, name)
    calls = connect(shared_directory).sql(
        "SELECT tool_name, outcome FROM tool_calls JOIN runs USING (run_id) ORDER BY call_index"
    )
    assert calls.rows() == [("first", "failure"), ("second", "failure")]
