"""The sender thread: export under load, outages, throttling and process exit."""

import signal
import threading
import time

import pytest

import toolgauge
from tests.support.observed_tools import call_tool_repeatedly
from tests.support.spool_segments import list_spool_segments
from tests.support.waiting import wait_until


def test_sender_thread_imports_no_module(receiver, run_script):
    """A fork during such an import would leave the child deadlocked."""
    code = f"""
        toolgauge.setup('a', '1', {receiver.url!r})
        initial_modules = set(sys.modules)
        tool()
        assert toolgauge.flush()
        print(*set(sys.modules) - initial_modules)
    """
    assert run_script(code).stdout.split() == []


def test_events_are_exported_without_flush_and_segments_are_deleted(receiver, tmp_path):
    toolgauge.setup("shop", "1", receiver.url)
    call_tool_repeatedly(3)
    wait_until(lambda: len(receiver.calls) == 3 and not list((tmp_path / "spool").glob("*/*")))


def test_burst_from_many_threads_is_exported_exactly_once(receiver):
    toolgauge.setup("shop", "1", receiver.url)
    threads = [threading.Thread(target=call_tool_repeatedly, args=(2500,)) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert toolgauge.flush(200)
    assert len(receiver.calls) == receiver.received_count == 20_000


def test_outage_loses_no_event_and_is_logged_once(stopped_receiver, caplog):
    toolgauge.setup("shop", "1", stopped_receiver.url)
    call_tool_repeatedly(3000)
    assert not toolgauge.flush()
    assert not toolgauge.flush(0.2)
    stopped_receiver.start()
    wait_until(lambda: len(stopped_receiver.calls) == 3000)
    assert toolgauge.flush()
    assert [record.name for record in caplog.records] == ["toolgauge"]


@pytest.mark.parametrize(
    "error_response",
    [
        (401, {}),
        (404, {}),
        (500, {}),
        (302, {"Location": "/login"}),
        (200, {"Content-Type": "text/html"}),
        (400, {}),
    ],
)
def test_wrong_token_or_endpoint_loses_no_event(receiver, error_response):
    receiver.choose_error = lambda spans: error_response
    toolgauge.setup("shop", "1", receiver.url)
    call_tool_repeatedly(5)
    assert not toolgauge.flush()
    receiver.choose_error = lambda spans: None
    assert toolgauge.flush(60)
    assert (len(receiver.calls), receiver.dropped_count) == (5, 0)


def test_sender_waits_for_retry_after(receiver):
    request_times = []

    def throttle_first_request(spans):
        request_times.append(time.monotonic())
        return (503, {"Retry-After": "1"}) if len(request_times) == 1 else None

    receiver.choose_error = throttle_first_request
    toolgauge.setup("shop", "1", receiver.url)
    call_tool_repeatedly(5)
    assert toolgauge.flush()
    assert request_times[1] - request_times[0] >= 0.9


@pytest.mark.parametrize(
    ("exit_statement", "exit_code"),
    [("", 0), ("os._exit(0)", 0), ("os.kill(os.getpid(), 9)", -signal.SIGKILL)],
)
def test_next_process_exports_leftover_events_under_their_original_release(
    stopped_receiver, run_script, exit_statement, exit_code
):
    code = f"""
        toolgauge.setup("shop", "old", {stopped_receiver.url!r})
        for _ in range(50):
            tool()
        {exit_statement}
    """
    run_script(code, exit_code=exit_code)
    stopped_receiver.start()
    run_script(f"toolgauge.setup('another-service', 'new', {stopped_receiver.url!r})")
    assert not stopped_receiver.calls
    run_script(f"toolgauge.setup('shop', 'new', {stopped_receiver.url!r})")
    assert [call.resource["service.version"] for call in stopped_receiver.calls] == ["old"] * 50


def test_hung_collector_blocks_neither_calls_nor_exit(receiver, run_script, tmp_path):
    """The export timeout (1000 seconds) exceeds the test's timeout, so waiting for it fails the test."""
    receiver.choose_error = lambda spans: receiver.stop_event.wait() and (503, {})
    code = f"toolgauge.setup('shop', '1', {receiver.url!r}); tool(); print(toolgauge.flush(0.3), tool(1))"
    assert run_script(code, OTEL_EXPORTER_OTLP_TIMEOUT="1000").stdout == "False 1\n"
    assert list_spool_segments(tmp_path)[0].read_text().count("execute_tool tool") == 2
