"""Import of OTLP requests from protobuf and JSON files."""

import gzip
import json

import pytest

from tests.support.commands import run_toolgauge
from tests.support.otlp_spans import load_captures, read_tables, store_requests
from toolgauge_collector import import_files
from toolgauge_collector.client.connection import Connection
from toolgauge_collector.errors import ToolgaugeError

PROTOBUF_REQUESTS = load_captures()["main/pydantic-ai"].requests
JSON_REQUESTS = load_captures()["main/vercel-ai"].requests


@pytest.mark.parametrize(
    ("requests", "file_contents"),
    [
        (PROTOBUF_REQUESTS, PROTOBUF_REQUESTS),
        (PROTOBUF_REQUESTS, [gzip.compress(b"".join(PROTOBUF_REQUESTS))]),
        (PROTOBUF_REQUESTS, [b"".join(len(body).to_bytes(4) + body for body in PROTOBUF_REQUESTS)]),
        (JSON_REQUESTS, [b"\n".join([*JSON_REQUESTS, b'{"resourceLogs": []}'])]),
        (JSON_REQUESTS, [json.dumps(json.loads(body), indent=1).encode() for body in JSON_REQUESTS]),
        (
            JSON_REQUESTS,
            [json.dumps(json.loads(body), indent=1).replace("\n", "\r").encode() for body in JSON_REQUESTS],
        ),
    ],
    ids=["raw", "joined and gzipped", "length-prefixed", "json lines", "indented", "carriage returns"],
)
def test_otlp_file_gives_the_same_tables_as_its_requests(tmp_path, db, requests, file_contents):
    paths = [tmp_path / str(index) for index in range(len(file_contents))]
    for path, content in zip(paths, file_contents, strict=True):
        path.write_bytes(content)
    import_files(Connection(db), paths)
    assert read_tables(Connection(db)) == read_tables(store_requests(tmp_path / "sent.duckdb", requests))
    assert import_files(Connection(db), paths).spans == 0


def test_truncated_protobuf_file_is_rejected(tmp_path, db):
    (path := tmp_path / "truncated.pb").write_bytes(PROTOBUF_REQUESTS[0][:-10])
    with pytest.raises(ToolgaugeError, match=r"truncated\.pb ends in the middle"):
        import_files(Connection(db), [path])


def test_truncated_json_line_is_reported_and_can_be_skipped(tmp_path, db):
    lines = [json.dumps(json.loads(body)) for body in JSON_REQUESTS]
    (path := tmp_path / "truncated.jsonl").write_text("\n".join([*lines, lines[0][:-10]]))
    with pytest.raises(ToolgaugeError, match=rf"line {len(lines) + 1}\b.*not valid JSON"):
        import_files(Connection(db), [path])
    run_toolgauge("import", path, "--skip-bad-rows", "--db", db)
    assert read_tables(Connection(db)) == read_tables(store_requests(tmp_path / "sent.duckdb", JSON_REQUESTS))
