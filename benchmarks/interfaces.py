"""The latency of each command and dashboard page at two data sizes, and ingest with a dashboard open."""

import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks import ingest
from benchmarks.measurement import create_row, measure_seconds
from benchmarks.senders import send_http
from benchmarks.traffic import CALLS_PER_REQUEST
from tests.dashboard.dashboard_process import serve_dashboard
from tests.support.chromium import CHROMIUM_FLAGS
from tests.support.commands import CollectorProcess, run_toolgauge
from toolgauge_collector import read_status

_COMMANDS = [
    ["status"],
    ["sql", "SELECT tool_name, count(*) FROM tool_calls GROUP BY ALL"],
    ["compare", "1.0", "2.0"],
    ["metrics"],
    ["attribution", "--release", "2.0"],
    ["releases"],
    ["duplicates"],
]
_PAGES = ["/", "/releases", "/tool", "/failures", "/run", "/side-effects", "/sql", "/setup"]


def fill_collector(collector: CollectorProcess, call_count: int) -> None:
    request_count = call_count // CALLS_PER_REQUEST // 2 + 1
    for release in ("1.0", "2.0"):
        for sent_count in range(0, request_count, 2000):
            send_http(
                collector.url,
                list(ingest.generate_new_requests(min(2000, request_count - sent_count), release=release)),
            )
    read_status(collector.connection)


def _measure_commands(collector: CollectorProcess) -> dict[str, float]:
    """Later commands find the summaries that earlier ones cached, as a user's would."""
    timings = {}
    for args in _COMMANDS:
        benchmark = partial(run_toolgauge, *args, "--db", collector.db)
        for attempt in ("first", "again"):
            timings[f"`toolgauge {args[0]}`, {attempt}"] = measure_seconds(benchmark)
    shutil.rmtree(f"{collector.db}.cache", ignore_errors=True)
    return timings


def _measure_maintenance_commands(collector: CollectorProcess) -> dict[str, float]:
    """Time the commands that modify the store, which must run last. `prune` deletes half of the calls."""
    median_time = collector.sql("SELECT approx_quantile(started_at, 0.5) FROM tool_calls").item()
    commands = {
        "`toolgauge tools declare`": ["tools", "declare", "tool_20"],
        "`toolgauge prune`": ["prune", "--before", median_time.isoformat()],
    }
    return {
        name: measure_seconds(partial(run_toolgauge, *args, "--db", collector.db))
        for name, args in commands.items()
    }


@contextmanager
def _open_browser_page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        yield browser.new_page()
        browser.close()


def _load_page(page: Page, url: str) -> None:
    """Load `url` as from a shared link, and wait until the script has rendered everything."""
    page.goto(url)
    is_rendered = "() => document.querySelector('[data-test-script-state=notRunning] h1')"
    page.wait_for_function(
        is_rendered, polling=20, timeout=300_000
    )  # Waiting for a selector backs off to 0.5 s.


def _measure_pages(collector: CollectorProcess, warmup_seconds: float) -> dict[str, float]:
    """The dashboard starts with nothing cached, and has `warmup_seconds` to warm its cache."""
    with serve_dashboard(collector.db) as url, _open_browser_page() as page:
        _load_page(page, f"{url}/setup")  # The browser fetches Streamlit's code once.
        time.sleep(warmup_seconds)
        views = {f"Page `{path}`, {attempt}": path for path in _PAGES for attempt in ("first", "again")}
        views["Page `/` under a new label filter, first"] = "/?label=tenant%3Dtenant-3"
        return {name: measure_seconds(partial(_load_page, page, url + path)) for name, path in views.items()}


def read_peak_mebibytes(process: subprocess.Popen) -> float:
    """Return the peak resident memory of `process`, or 0 once it has exited."""
    match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(match[1]) / 1024 if match else 0


def run_suite(quick: bool) -> list[dict]:
    with tempfile.TemporaryDirectory() as name:
        with CollectorProcess(Path(name, "changed.duckdb")) as collector:
            fill_collector(collector, 10_000)
            small_timings = _measure_maintenance_commands(collector)

        with CollectorProcess(Path(name, "small.duckdb")) as collector:
            fill_collector(collector, 10_000)
            small_timings |= _measure_commands(collector) | _measure_pages(collector, 0 if quick else 10)
            if quick:
                return [
                    create_row(f"{benchmark} (10,000 calls)", elapsed_seconds, "s")
                    for benchmark, elapsed_seconds in small_timings.items()
                ]
            empty_store_rate = ingest.measure_spans_per_second(collector, ingest.MAIN_WORKLOAD, 4000)

        with CollectorProcess(Path(name, "large.duckdb")) as collector:
            fill_collector(collector, 10_000_000)
            large_timings = _measure_commands(collector) | _measure_pages(collector, 40)
            with (
                serve_dashboard(collector.db) as url,
                _open_browser_page() as page,
                ThreadPoolExecutor(1) as executor,
            ):
                _load_page(page, url)
                # In a thread, since Playwright holds this one's event loop.
                dashboard_rate = executor.submit(
                    ingest.measure_spans_per_second, collector, ingest.MAIN_WORKLOAD, 4000
                ).result()
            large_timings |= _measure_maintenance_commands(collector)
    return [
        *(
            create_row(
                f"{benchmark} (10M calls)", elapsed_seconds, "s", "10,000 calls", small_timings[benchmark]
            )
            for benchmark, elapsed_seconds in large_timings.items()
        ),
        create_row(
            "Ingest at 10M calls, with a dashboard open",
            dashboard_rate,
            "spans/s",
            "an empty store",
            empty_store_rate,
        ),
    ]
