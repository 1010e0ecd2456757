"""The collector rejects browser requests, and requires tokens on any address but loopback."""

import json

import grpc
import httpx
import pytest

from tests.collector.helpers import COUNT_CALLS_SQL
from tests.support.commands import CollectorProcess
from tests.support.otlp_spans import build_request, build_tool_span
from toolgauge_collector import Connection, ToolgaugeError, import_files, read_status
from toolgauge_collector.server.auth import create_authorizer

REQUEST = build_request(build_tool_span(1, "search"))


@pytest.mark.parametrize("headers", [{"Origin": "https://site.example"}, {"Host": "rebound.example:4318"}])
def test_browser_requests_can_neither_write_nor_read(collector, headers):
    responses = [
        collector.post(REQUEST, headers=headers),
        collector.post(b"{}", "text/plain", "/api/snapshots", headers),
        httpx.get(f"{collector.url}/metrics", headers=headers, trust_env=False),
    ]
    assert [response.status_code for response in responses] == [403] * 3
    assert collector.sql("FROM tool_calls").is_empty()


def test_each_token_grants_only_its_own_permission(db, tmp_path):
    (csv_path := tmp_path / "calls.csv").write_text("tool_name,result_status\nimported,success\n")
    env = {"TOOLGAUGE_INGEST_TOKEN": "ingest-token", "TOOLGAUGE_READ_TOKEN": "read-token"}
    with CollectorProcess(db, env=env) as collector:
        responses = [
            collector.post(REQUEST, headers={"Authorization": f"Bearer {token}"})
            for token in ("invalid-token", "read-token", "ingest-token")
        ]
        assert [response.status_code for response in responses] == [401, 403, 200]
        with grpc.insecure_channel(collector.grpc_url.removeprefix("http://")) as channel:
            export_traces = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
            assert export_traces(REQUEST, metadata=[("authorization", "Bearer ingest-token")]) == b""
            with pytest.raises(grpc.RpcError) as error_info:
                export_traces(REQUEST)
            assert error_info.value.code() == grpc.StatusCode.UNAUTHENTICATED

        anonymous, sender, reader = (
            Connection(collector.url, token) for token in (None, "ingest-token", "read-token")
        )
        assert import_files(sender, [csv_path]).calls == 1
        assert reader.sql(COUNT_CALLS_SQL).item() == 2
        for forbidden_operation in (
            lambda: read_status(anonymous),
            lambda: read_status(sender),
            lambda: import_files(reader, [csv_path]),
            lambda: reader.prune_runs("0d"),
        ):
            with pytest.raises(ToolgaugeError, match="refused"):
                forbidden_operation()
        assert httpx.get(f"{collector.url}/metrics", trust_env=False).status_code == 401
        assert httpx.get(f"{collector.url}/healthz", trust_env=False).status_code == 200
        assert read_status(collector.connection).calls == 2  # A path uses the token in the owner file.
        assert db.with_name(f"{db.name}.owner").stat().st_mode & 0o077 == 0


def test_non_loopback_address_gets_two_persistent_private_tokens(db):
    assert create_authorizer("127.0.0.1", db).tokens == {}
    authorizer = create_authorizer("0.0.0.0", db)
    assert len(set(authorizer.tokens.values())) == 2
    stored_tokens = json.loads(authorizer.token_file.read_text())
    assert stored_tokens == authorizer.tokens == create_authorizer("::", db).tokens
    assert authorizer.token_file.stat().st_mode & 0o077 == 0
