"""Importing and exporting each file format at two sizes, with the command."""

import json
import random
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks import traffic
from benchmarks.measurement import create_row, measure_seconds
from tests.support.commands import run_toolgauge
from toolgauge_collector import read_status
from toolgauge_collector.client.connection import Connection

_ID_PREFIX = re.compile(rb'("traceId":"|"toolgauge\.run\.id","value":\{"stringValue":")\w{6}')


def _generate_json_requests(request_count: int) -> Iterator[bytes]:
    """Reuse a few requests with new ids, since encoding each would take longer than the import."""
    encoded = list(map(traffic.convert_to_json, traffic.generate_requests(min(request_count, 100))))
    for index in range(request_count):
        yield _ID_PREFIX.sub(rb"\g<1>%06x" % index, encoded[index % len(encoded)]) + b"\n"


def _generate_transcripts(call_count: int) -> Iterator[bytes]:
    """Yield conversations of seven calls each, in OpenAI's format."""
    rng = random.Random(0)
    for run_index in range(call_count // 7):
        messages: list[dict] = [{"role": "user", "content": f"Where is order {run_index}?"}]
        for call_id in "abcdefg":
            function = {"name": f"tool_{rng.randrange(40)}", "arguments": f'{{"order": {run_index}}}'}
            result = "Error: closed" if rng.random() < 0.04 else f'{{"order": {run_index}, "state": "sent"}}'
            messages += [
                {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]},
                {"role": "tool", "tool_call_id": call_id, "content": result},
            ]
        yield (
            json.dumps({"run_id": f"r{run_index}", "outcome": "success", "messages": messages}).encode()
            + b"\n"
        )


def _write_file(path: Path, parts: Iterable[bytes]) -> Path:
    with path.open("wb") as output:
        output.writelines(parts)
    return path


def _measure_import_seconds(path: Path, call_count: int, db: Path) -> float:
    elapsed_seconds = measure_seconds(partial(run_toolgauge, "import", path, "--db", db))
    assert read_status(Connection(db)).calls == call_count, path
    path.unlink()
    return elapsed_seconds


def _measure_formats(directory: Path, request_count: int) -> Iterator[tuple[str, float]]:
    call_count, source = request_count * traffic.CALLS_PER_REQUEST, directory / "source.duckdb"
    spans = _write_file(directory / "spans.pb", traffic.generate_requests(request_count))
    yield "Import, OTLP protobuf", _measure_import_seconds(spans, call_count, source)
    for suffix, title in (("parquet", "Parquet"), ("csv", "CSV"), ("duckdb", "DuckDB snapshot")):
        export = partial(run_toolgauge, "export", directory / f"calls.{suffix}", "--db", source)
        yield f"Export, {title}", measure_seconds(export)

    pl.scan_parquet(directory / "calls.parquet").select(pl.exclude("labels")).sink_ndjson(
        directory / "calls.jsonl"
    )
    files = {
        "Parquet": directory / "calls.parquet",
        "CSV": directory / "calls.csv",
        "DuckDB snapshot": directory / "calls.duckdb",
        "JSON Lines": directory / "calls.jsonl",
        "OTLP JSON": _write_file(directory / "spans.jsonl", _generate_json_requests(request_count)),
        "chat transcripts": _write_file(directory / "chats.jsonl", _generate_transcripts(call_count)),
    }
    for title, path in files.items():
        target = Path(tempfile.mkdtemp(dir=directory))
        yield f"Import, {title}", _measure_import_seconds(path, call_count, target / "imported.duckdb")
        shutil.rmtree(target)


def run_suite(quick: bool) -> Iterator[dict]:
    for call_count in [10_000] if quick else [10_000, 10_000_000]:
        with tempfile.TemporaryDirectory() as directory_name:
            for benchmark, elapsed_seconds in _measure_formats(
                Path(directory_name), call_count // traffic.CALLS_PER_REQUEST + 1
            ):
                yield create_row(f"{benchmark} ({call_count:,} calls)", elapsed_seconds, "s")
