"""The CPU, memory and storage cost of a shared directory, on simulated traffic.

python -m benchmarks.cluster [--quick]
"""

import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks import traffic
from benchmarks.measurement import create_row
from tests.support.commands import TOOLGAUGE_COMMAND
from toolgauge_collector.ingest.otlp.decoder import decode_requests
from toolgauge_collector.storage.local_store import LocalStore

# A process of its own, since a child's peak memory starts from its parent's.
_RESOURCE_USAGE_SCRIPT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))"""


def _measure_resource_usage(*arguments: object) -> list[float]:
    """Return a command's CPU seconds and peak MiB."""
    output = subprocess.check_output(
        [sys.executable, "-c", _RESOURCE_USAGE_SCRIPT, *TOOLGAUGE_COMMAND, *map(str, arguments)]
    )
    return list(map(float, output.split()))


def _fill_database(db: Path, request_count: int, seed: int, release: str) -> None:
    bodies = list(traffic.generate_requests(request_count, seed=seed, release=release))
    with closing(LocalStore(db)) as store:
        for start in range(0, request_count, 100):
            store.append(decode_requests(bodies[start : start + 100]).observations)
        store.resolve_backlog()


def run_suite(quick: bool) -> list[dict]:
    request_count = 10 if quick else 1200
    million_spans = 2 * request_count * 512 / 1e6
    with tempfile.TemporaryDirectory() as directory_name:
        shared_directory, exports = Path(directory_name, "shared"), []
        for seed, collector in enumerate("ab"):
            _fill_database(
                db := Path(directory_name, f"{collector}.duckdb"), request_count, seed, release=collector
            )
            exports.append(
                _measure_resource_usage("export", shared_directory, "--collector", collector, "--db", db)
            )
        steps = {
            "export": [sum(usage[0] for usage in exports), max(usage[1] for usage in exports)],
            "resolve": _measure_resource_usage("sql", "SELECT 1", "--db", shared_directory),
            "first compare": _measure_resource_usage("compare", "a", "b", "--db", shared_directory),
        }
        stored_bytes = sum(path.stat().st_size for path in shared_directory.rglob("*.parquet"))
    return [
        *(
            create_row(f"{step}, CPU", cpu / million_spans, "s per million spans")
            for step, (cpu, _) in steps.items()
        ),
        *(create_row(f"{step}, peak memory", memory, "MiB") for step, (_, memory) in steps.items()),
        create_row("shared directory", stored_bytes / million_spans / 1e6, "bytes per span"),
    ]


if __name__ == "__main__":
    for row in run_suite("--quick" in sys.argv):
        print(f"{row['name']}: {row['value']:,.1f} {row['unit']}")
