"""Builders for OTLP spans and requests, and helpers that store them and read the results."""

import json
import tarfile
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from toolgauge_collector.client.connection import Connection
from toolgauge_collector.ingest.otlp.decoder import decode_requests
from toolgauge_collector.ingest.otlp.json_decoder import convert_json_to_protobuf
from toolgauge_collector.storage import packs
from toolgauge_collector.storage.local_store import LocalStore

EPOCH_NS = 1_790_000_000 * 10**9  # 2026-09-21T14:13:20Z


class ScopedSpan(NamedTuple):
    span: Span
    scope: str
    resource: dict


class Capture(NamedTuple):
    """The requests that a real framework sent under a scripted model, and the true counts."""

    requests: list[bytes]
    expected: dict


def build_any_value(value):
    if isinstance(value, dict):
        return AnyValue(kvlist_value={"values": build_attributes(value)})
    if isinstance(value, list):
        return AnyValue(array_value={"values": map(build_any_value, value)})
    type_name = {str: "string", bool: "bool", int: "int", float: "double"}[type(value)]
    return AnyValue(**{f"{type_name}_value": value})


def build_attributes(attributes):
    return [
        KeyValue(key=key, value=build_any_value(value))
        for key, value in attributes.items()
        if value is not None
    ]


def build_span(
    span_id,
    name="step",
    attributes=None,
    *,
    trace=1,
    parent=None,
    start_ms=0,
    duration_ms=1,
    error=None,
    exception=None,
    kind=Span.SPAN_KIND_INTERNAL,
    scope="framework",
    service="shop",
    release="1.0",
):
    """Return a `ScopedSpan`. `span_id`, `trace` and `parent` are integer ids.

    `start_ms` is relative to `EPOCH_NS`. `error` is the message of an error status, and `exception` is the
    type name in an exception event.
    """
    span = Span(
        trace_id=trace.to_bytes(16),
        span_id=span_id.to_bytes(8),
        parent_span_id=parent.to_bytes(8) if parent else b"",
        name=name,
        kind=kind,
        start_time_unix_nano=EPOCH_NS + round(start_ms * 1e6),
        end_time_unix_nano=EPOCH_NS + round((start_ms + duration_ms) * 1e6),
        attributes=build_attributes(attributes or {}),
        status=None if error is None else {"code": Status.STATUS_CODE_ERROR, "message": error},
    )
    if exception is not None:
        span.events.add(name="exception", attributes=build_attributes({"exception.type": exception}))
    return ScopedSpan(span, scope, {"service.name": service, "service.version": release})


def build_tool_span(span_id, name, attributes=None, **options):
    """Return a framework's span for a call, in the GenAI conventions."""
    defaults = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return build_span(span_id, f"execute_tool {name}", defaults | (attributes or {}), **options)


def build_agent_span(span_id, attributes=None, **options):
    """Return a framework's span for an agent, in the GenAI conventions."""
    defaults = {"gen_ai.operation.name": "invoke_agent"}
    return build_span(
        span_id, "invoke_agent helper", defaults | (attributes or {}), **{"duration_ms": 1000} | options
    )


def build_sdk_tool_span(span_id, name, run_id=None, status="success", attributes=None, **options):
    defaults = {"toolgauge.run.id": run_id, "toolgauge.status": status}
    return build_tool_span(span_id, name, defaults | (attributes or {}), scope="toolgauge", **options)


def build_sdk_run_span(span_id, run_id, outcome="success", attributes=None, **options):
    defaults = {"toolgauge.run.id": run_id, "toolgauge.run.outcome": outcome}
    return build_agent_span(span_id, defaults | (attributes or {}), scope="toolgauge", **options)


def build_grade_span(span_id, run_id, outcome, **options):
    attributes = {"toolgauge.run.id": run_id, "toolgauge.run.grade": outcome}
    return build_span(span_id, "grade", attributes, scope="toolgauge", **{"trace": 9000 + span_id} | options)


def build_request(*scoped_spans):
    """Return the serialized protobuf request that contains `scoped_spans`."""
    request = ExportTraceServiceRequest()
    for span, scope, resource in scoped_spans:
        request.resource_spans.add(
            resource={"attributes": build_attributes(resource)},
            scope_spans=[{"scope": {"name": scope}, "spans": [span]}],
        )
    return request.SerializeToString()


def build_json_span(name, trace="AB" * 16, span="CD" * 8, attributes=None, **fields):
    """Return a call's span in OTLP JSON, with an unknown field and both encodings of an integer."""
    defaults = {
        "gen_ai.operation.name": {"stringValue": "execute_tool"},
        "gen_ai.tool.name": {"stringValue": name},
    }
    return {
        "traceId": trace,
        "spanId": span,
        "name": name,
        "unknownField": [1],
        "startTimeUnixNano": str(EPOCH_NS),
        "endTimeUnixNano": EPOCH_NS + 2_500_000,
        "attributes": [
            {"key": key, "value": value} for key, value in (defaults | (attributes or {})).items()
        ],
        **fields,
    }


def build_json_request(*spans):
    """Return the text of an OTLP JSON request that contains `spans` and an unknown field."""
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    return json.dumps(
        {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}], "novel": 1}
    )


def convert_to_protobuf(body):
    """Return the request `body`, which is JSON or protobuf, as protobuf."""
    return convert_json_to_protobuf(body) if body.startswith(b"{") else body


def store_requests(db, requests):
    """Store and resolve `requests` one at a time in the database at `db`, and return a connection to it."""
    with closing(LocalStore(db)) as store:
        for body in requests:
            store.append(decode_requests([convert_to_protobuf(body)]).observations)
            store.resolve_backlog()
    return Connection(db)


def read_observations(connection):
    return connection.run_on_snapshot(lambda snapshot: packs.read_id_range(snapshot.sql, 0, 2**62))


def read_tables(connection):
    """Return the sorted rows of each public table, as dicts."""
    return connection.run_on_snapshot(
        lambda snapshot: {
            name: snapshot.sql(f"FROM {name} ORDER BY ALL").to_dicts()
            for name in ("tool_calls", "runs", "tool_pauses")
        }
    )


def resolve_spans(directory, *spans):
    """Return `read_tables` for `spans`, after asserting that it is the same for three arrival orders."""
    tables = read_tables(store_requests(directory / "single-request.duckdb", [build_request(*spans)]))
    for name, ordered_spans in (("forward", spans), ("backward", spans[::-1])):
        connection = store_requests(directory / f"{name}.duckdb", map(build_request, ordered_spans))
        assert read_tables(connection) == tables, f"the tables differ when the spans arrive {name}"
    return tables


def summarize_spans(directory, *spans):
    """Return the runs' outcomes, the calls' sorted statuses and the number of pauses for `spans`."""
    tables = resolve_spans(directory, *spans)
    statuses = sorted(call["result_status"] for call in tables["tool_calls"])
    return [run["outcome"] for run in tables["runs"]], statuses, len(tables["tool_pauses"])


def select_fields(rows, *names):
    """Return a sorted list with a tuple of the fields `names` for each of `rows`."""
    return sorted((tuple(row[name] for name in names) for row in rows), key=str)


@cache
def load_captures():
    """Return each `Capture` in emitters.tar.gz by its directory name."""
    captures = {}
    with tarfile.open(Path(__file__).with_name("emitters.tar.gz")) as archive:
        for member in archive:
            directory, _, file_name = member.name.rpartition("/")
            capture = captures.setdefault(directory, Capture([], {}))
            content = archive.extractfile(member).read()
            if file_name == "expected.json":
                capture.expected.update(json.loads(content))
            elif file_name != "truth.json":
                capture.requests.append(content)
    return captures
