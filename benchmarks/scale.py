"""A collector filled to 100M calls: whether time grows linearly and memory stays constant."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import ingest
from benchmarks.interfaces import fill_collector, read_peak_mebibytes
from benchmarks.measurement import create_row
from tests.support.commands import TOOLGAUGE_COMMAND, CollectorProcess

_REPORTS = [["compare", "1.0", "2.0"], ["metrics"], ["attribution", "--release", "2.0"], ["duplicates"]]


def _measure_uncached_command(collector: CollectorProcess, args: list[str]) -> tuple[float, float]:
    """Return a command's seconds and peak mebibytes, with nothing cached."""
    shutil.rmtree(f"{collector.db}.cache", ignore_errors=True)
    start_time, peak_mebibytes = time.perf_counter(), 0.0
    with subprocess.Popen(
        [*TOOLGAUGE_COMMAND, *args, "--db", collector.db], stdout=subprocess.DEVNULL
    ) as process:
        # The kernel's count at exit would include this process's memory, which the child began with.
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            peak_mebibytes = read_peak_mebibytes(process) or peak_mebibytes
            time.sleep(0.02)
    assert process.returncode == 0, args
    return time.perf_counter() - start_time, peak_mebibytes


def measure_collector(collector: CollectorProcess, request_count: int) -> Iterator[tuple[str, float, str]]:
    yield "Ingest", ingest.measure_spans_per_second(collector, ingest.MAIN_WORKLOAD, request_count), "spans/s"
    for args in _REPORTS:
        elapsed_seconds, peak_mebibytes = _measure_uncached_command(collector, args)
        yield f"`toolgauge {args[0]}`, first", elapsed_seconds, "s"
        yield f"`toolgauge {args[0]}`, peak memory", peak_mebibytes, "MiB"
    yield "The collector's peak memory", read_peak_mebibytes(collector.process), "MiB"
    yield "Disk", ingest.measure_bytes_per_call(collector), "bytes per call"


def run_suite(quick: bool) -> list[dict]:
    small_call_count, request_count = (2_000, 2) if quick else (10_000_000, 2000)
    with tempfile.TemporaryDirectory() as name, CollectorProcess(Path(name, "scale.duckdb")) as collector:
        fill_collector(collector, small_call_count)
        small_results = {
            benchmark: value for benchmark, value, _ in measure_collector(collector, request_count)
        }
        fill_collector(collector, 9 * small_call_count)
        return [
            create_row(
                f"{benchmark} ({10 * small_call_count:,} calls)",
                value,
                unit,
                f"{small_call_count:,} calls",
                small_results[benchmark],
            )
            for benchmark, value, unit in measure_collector(collector, request_count)
        ]
