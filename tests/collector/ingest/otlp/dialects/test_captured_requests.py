"""Requests captured from real frameworks give the counts that their tools recorded independently."""

import hashlib
import random

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.otlp_spans import load_captures, read_observations, read_tables, store_requests


def count_calls_and_runs(connection):
    tools = connection.sql(
        "SELECT tool_name, count(*), count(*) FILTER (result_status != 'success') FROM tool_calls GROUP BY 1"
    )
    outcomes = connection.sql("SELECT outcome FROM runs")["outcome"].to_list()
    return {
        "tools": {
            name: {"calls": call_count, "failed": failure_count}
            for name, call_count, failure_count in tools.iter_rows()
        },
        "runs": len(outcomes),
        "failed_runs": outcomes.count("failure"),
        "unknown_runs": outcomes.count(None),
    }


def get_expected_counts(capture_name):
    counts = load_captures()[capture_name].expected
    # In the Vercel AI SDK, reaching the step limit is indistinguishable from an intentional stop.
    unknown_run_count = int("vercel" in capture_name)
    return {
        "tools": counts["tools"],
        "runs": counts["runs"],
        "failed_runs": counts["failed_runs"] - unknown_run_count,
        "unknown_runs": unknown_run_count,
    }


def redistribute_spans(requests, request_count, seed):
    """Assign the spans of `requests` at random to `request_count` new ones. JSON is only shuffled."""
    rng = random.Random(seed)
    if requests[0].startswith(b"{"):
        return rng.sample(requests, len(requests))
    new_requests = [ExportTraceServiceRequest() for _ in range(request_count)]
    for body in requests:
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for scope in resource.scope_spans:
                for span in scope.spans:
                    rng.choice(new_requests).resource_spans.add(
                        resource=resource.resource, scope_spans=[{"scope": scope.scope, "spans": [span]}]
                    )
    return [request.SerializeToString() for request in new_requests]


@pytest.mark.parametrize("name", load_captures())
def test_counts_are_unchanged_by_order_duplicates_and_a_restart(name, tmp_path):
    requests = load_captures()[name].requests
    joined = requests if requests[0].startswith(b"{") else [b"".join(requests)]
    reference = store_requests(tmp_path / "reference.duckdb", joined)
    assert count_calls_and_runs(reference) == get_expected_counts(name)

    shuffled = redistribute_spans(requests, 4, name)
    store_requests(tmp_path / "shuffled.duckdb", shuffled[:2])
    restarted = store_requests(tmp_path / "shuffled.duckdb", shuffled[2:] + joined)
    assert read_tables(restarted) == read_tables(reference)


@pytest.mark.parametrize("name", ["pydantic-ai", "fastmcp", "langchain-double", "vercel-ai"])
def test_counts_are_correct_over_http_with_a_restart_between_requests(name, collector):
    requests = load_captures()[f"main/{name}"].requests
    content_type = "application/json" if "vercel" in name else "application/x-protobuf"
    assert collector.post(requests[-1], content_type).status_code == 200
    assert collector.stop() == 0
    collector.start()
    for body in requests:
        assert collector.post(body, content_type).status_code == 200
    assert count_calls_and_runs(collector.connection) == get_expected_counts(f"main/{name}")


def test_paused_call_is_in_tool_pauses_and_its_run_succeeds_once(db):
    connection = store_requests(db, [b"".join(load_captures()["main/langchain-double"].requests)])
    (pause,) = connection.sql("FROM tool_pauses").to_dicts()
    assert (pause["tool_name"], pause["tool_call_id"], pause["error_code"]) == (
        "create_refund",
        "call_o5_2",
        None,
    )
    resumed = connection.sql(
        "SELECT count(DISTINCT trace_id), any_value(outcome) FROM tool_calls JOIN runs USING (run_id) "
        "WHERE run_id = $run",
        {"run": pause["run_id"]},
    )
    assert resumed.row(0) == (2, "success")


@pytest.mark.parametrize("name", ["pydantic-ai", "fastmcp", "langgraph-openinference", "strands"])
def test_only_the_call_with_invalid_arguments_has_cause_model(name, db):
    connection = store_requests(db, [b"".join(load_captures()[f"main/{name}"].requests)])
    causes = connection.sql("SELECT cause FROM tool_calls WHERE cause IS NOT NULL")["cause"].to_list()
    assert causes.count("model") == 1
    assert causes.count("tool") == len(causes) - 1


def test_equal_arguments_have_one_digest_in_every_dialect_and_are_not_stored(db):
    names = [
        "pydantic-ai",
        "langchain-openllmetry",
        "strands",
        "smolagents-openinference",
        "google-adk-legacy",
    ]
    connection = store_requests(db, [b"".join(load_captures()[f"main/{name}"].requests) for name in names])
    first_calls = connection.sql(
        "SELECT input_digest FROM tool_calls WHERE tool_name = 'get_order' "
        "QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY call_index) = 1"
    )
    digest = hashlib.sha256(b'{"order_id":"A-1001"}').hexdigest()[:16]
    assert first_calls["input_digest"].to_list().count(digest) == len(names)
    stored_text = str(read_observations(connection).to_dicts())
    for content in ("A-1001", "A-1003", "return policy", "Help article"):
        assert content not in stored_text
