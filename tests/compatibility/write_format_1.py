"""Writes format_1.tar.xz: simulated data in all four stores, and the rows that toolgauge 0.1.0 reads in them.

Run it with the Python of a checkout of commit e951ab2, from the root of that checkout, whose internals and
test helpers it imports. The archive stands for what users have stored, so never write it with later code.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, os.getcwd())

import polars as pl
import shop
from tests.collector.spans import agent, captures, grade, our_run, our_tool, request, span, tool
from tests.gateway.support import RedisServer
from toolgauge_collector.connection import Connection
from toolgauge_collector.otlp.decoding import decode
from toolgauge_collector.shared.exporting import export_share
from toolgauge_collector.store.store import Store

import toolgauge
from tests.support import Collector

SPOOL_ENDPOINT = "http://127.0.0.1:24318"
DAY_MS = 86_400_000

CARD, IBAN = "4111 1111 1111 1111", "DE89370400440532013000"
CALLS_CSV = f"""\
run_id,tool_name,status,latency_ms,started_at,error_message,business_key,reason,arguments,label.region
f1,search,success,12.5,2026-09-22T09:30:00Z,,,,"{{""query"": ""returns""}}",eu
f1,search,success,12.5,2026-09-22T09:30:00Z,,,,"{{""query"": ""returns""}}",eu
f1,refund,error,80,2026-09-22T09:30:01Z,no account for buyer@example.com,buyer@example.com,,,eu
f2,refund,timeout,3000,2026-09-22T09:31:00Z,card {CARD} token=abc,A7,pay {IBAN},,us
f2,refund,success,90,2026-09-22T09:31:05Z,,{"K" * 600},,,us
f2,refund,success,90,2026-09-22T09:31:06Z,,{"L" * 1100},,,us
f2,unlock,success,5,2026-09-22T09:31:07Z,,,,"{{""card"": ""C1"", ""pin"": ""4821""}}",us
"""
RUNS_CSV = "run_id,outcome,task_id\nf1,failure,task-1\nf2,success,task-2\n"
ANONYMOUS_ROWS = [
    {"tool_name": "ping", "status": "success"},
    {"tool_name": "ping", "status": "success"},
    {"tool_name": "mail", "status": "error", "error_message": "bounced: buyer@example.com"},
    {"tool_name": "login", "status": "success", "arguments": {"user": "u1", "password": "hunter2"}},
]
TRANSCRIPT_CALLS = [
    ("search", {"query": "returns"}, '["returns-policy"]'),
    ("refund", {"order_id": "A9"}, "Error: order A9 of buyer@example.com is closed"),
    ("refund", {"order_id": "B9"}, '{"error": "order gone", "code": "cancelled"}'),
    ("unlock", {"card": "C1", "pin": "4821"}, '{"unlocked": true, "pin": "4821"}'),
    ("get_job", {"job": 3}, '{"id": 3, "status": "error", "error": "out of memory"}'),
]


def write_import_files(directory):
    directory.mkdir()
    (directory / "calls.csv").write_text(CALLS_CSV)
    (directory / "runs.csv").write_text(RUNS_CSV)
    (directory / "anonymous.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ANONYMOUS_ROWS))
    messages = []
    for index, (name, arguments, result) in enumerate(TRANSCRIPT_CALLS):
        function = {"name": name, "arguments": json.dumps(arguments)}
        messages.append({"role": "assistant", "tool_calls": [{"id": str(index), "function": function}]})
        messages.append({"role": "tool", "tool_call_id": str(index), "content": result})
    transcripts = [{"run_id": "chat", "outcome": "success", "messages": messages}, {"messages": messages[:8]}]
    (directory / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in transcripts))
    rows = {"run_id": ["p1", "p1"], "tool_name": ["search"] * 2, "status": ["success", "error"]}
    pl.DataFrame(rows | {"latency_ms": [1.5, 2.25]}).write_parquet(directory / "calls.parquet")
    (directory / "spans.pb").write_bytes(request(agent(1, trace=70), tool(2, "search", trace=70, parent=1)))


def create_requests():
    """OTLP requests by the directory that holds them."""
    write = {"toolgauge.side_effect": "write_high", "toolgauge.business_key": "A1"}
    arguments = {"gen_ai.tool.call.arguments": '{"to": "buyer@example.com"}'}
    sent = [
        request(
            our_run(1, "r1", attributes={"toolgauge.label.region": "eu"}),
            our_tool(2, "refund", "r1", "timeout", write, parent=1, at=1, error="timed out"),
            our_tool(3, "refund", "r1", "success", write, parent=1, at=2),
            our_tool(4, "close_account", "r1", "interrupted", parent=1, at=3),
        ),
        # The agent spans of these two are among the late requests.
        request(tool(2, "send_mail", arguments, trace=2, parent=1, error="bounced: buyer@example.com")),
        request(our_tool(2, "search", "r3", trace=3, parent=1, release="1.1")),
        request(span(1, "dropped_events", {"toolgauge.dropped_events": 3}, trace=4, scope="toolgauge")),
        *next(capture for name, capture in sorted(captures().items()) if "main" in name).requests,
    ]
    late = [
        request(agent(1, trace=2, error="gave up"), tool(3, "send_mail", trace=2, parent=1, at=5)),
        request(our_run(1, "r3", "failure", trace=3, release="1.1"), grade(1, "r1", "failure", at=5000)),
    ]
    unresolved = [request(our_run(1, "r5", trace=5), our_tool(2, "search", "r5", trace=5, parent=1))]
    return {"sent": sent, "late": late, "unresolved": unresolved}


def read_tables(target):
    return {
        name: json.loads(Connection(target).sql(f"FROM {name} ORDER BY ALL").write_json())
        for name in ("tool_calls", "runs", "tool_pauses")
    }


def send_requests(path, requests):
    with Collector(path) as collector:
        for body in requests:
            content_type = "application/json" if body.startswith(b"{") else "application/x-protobuf"
            collector.post(body, content_type).raise_for_status()
        collector.sql("FROM runs")
    Connection(path).declare({"send_mail": "write_low"})


def append_and_crash(path, body):
    with closing(Store(path)) as store:
        store.append(decode([body]).observations)
        os._exit(0)


def run_in_process(function, *arguments):
    process = get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == 0


def write_databases(root, scratch):
    requests = create_requests()
    for name, bodies in requests.items():
        (root / "requests" / name).mkdir(parents=True)
        for index, body in enumerate(bodies):
            (root / "requests" / name / f"{index:03}").write_bytes(body)
    write_import_files(root / "imports")

    database = root / "database" / "toolgauge.duckdb"
    pruned_run = request(our_run(1, "pruned", trace=6, at=-400 * DAY_MS))
    send_requests(database, [pruned_run, *requests["sent"]])
    assert Connection(database).prune("2026-01-01")["runs"] == 1
    Connection(database).import_files([root / "imports"], "1.0", "shop")
    expected = {"database": read_tables(database)}
    expected["counters"] = Connection(database).status().counters.drop("last_at").rows()

    send_requests(copy := shutil.copy(database, scratch / "late.duckdb"), requests["late"])
    expected["database_with_late_spans"] = read_tables(copy)

    crashed = shutil.copytree(database.parent, root / "crashed") / database.name
    run_in_process(append_and_crash, crashed, *requests["unresolved"])
    expected["crashed"] = read_tables(shutil.copytree(crashed.parent, scratch / "crashed") / database.name)

    # The second collector has the late spans, so runs are split between the two.
    send_requests(second := scratch / "second.duckdb", requests["late"])
    export_share(Connection(database), root / "shared", "first")
    export_share(Connection(second), root / "shared", "second")
    expected["shared"] = read_tables(root / "shared")
    return expected


def fill_spool(directory):
    toolgauge.setup(service="shop", release="1.0", endpoint=SPOOL_ENDPOINT, spool_dir=directory)

    @toolgauge.observe
    def search(query):
        return {"error": "index offline"} if query == "second" else [query]

    with toolgauge.run(id="spooled", labels={"region": "eu"}):
        for query in ("first", "second", "third"):
            search(query)
    toolgauge.record_outcome("spooled", "failure")
    os._exit(0)


def fill_idempotency_store(store, spool_directory):
    def fail_by_key(key):
        if key == "crashed":
            os._exit(0)
        if key == "timed_out":
            raise TimeoutError
        if key in ("declined", "released"):
            raise toolgauge.ToolError("card_declined", "The card was declined.", no_effect=key == "released")

    toolgauge.setup(
        service="shop", environment="production", endpoint=SPOOL_ENDPOINT, spool_dir=spool_directory
    )
    gateway = shop.create_gateway(store, fail_by_key)
    for name in sorted(shop.CALLS, key=lambda name: name == "crashed"):
        result = shop.make_call(gateway, name)
        if name == "approved":
            gateway.approve(result.approval_id, by="on-call")


def write_idempotency_stores(root, scratch):
    for name in ("sqlite", "redis"):
        (root / name).mkdir()
    run_in_process(fill_idempotency_store, str(root / "sqlite" / "keys.db"), scratch)
    server = RedisServer(scratch).start()
    try:
        run_in_process(fill_idempotency_store, server.url, scratch)
        server.client.save()
    finally:
        server.stop()
    shutil.copy(scratch / "dump.rdb", root / "redis")


def main():
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=Path(toolgauge.__file__).parent)
    assert commit.startswith(b"e951ab2"), f"toolgauge is imported from commit {commit!r}"
    with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as scratch:
        root, scratch = Path(root), Path(scratch)
        (root / "expected.json").write_text(json.dumps(write_databases(root, scratch), indent=1))
        run_in_process(fill_spool, root / "spool")
        write_idempotency_stores(root, scratch)
        with tarfile.open(Path(__file__).with_name("format_1.tar.xz"), "w:xz") as archive:
            for path in sorted(root.rglob("*")):
                if path.is_file() and path.suffix != ".owner":
                    archive.add(path, path.relative_to(root))


if __name__ == "__main__":
    main()
