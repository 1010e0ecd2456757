"""Export from the SDK to a real collector process."""

import signal

import pytest

import toolgauge
from tests.support.commands import CollectorProcess, run_toolgauge
from tests.support.observed_tools import tool
from toolgauge._export.otlp_encoder import build_export_request
from toolgauge._export.segment_lines import encode_drop_report


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_collector_killed_during_a_burst_stores_every_call_once(db, protocol):
    with CollectorProcess(db, env={"TOOLGAUGE_TOKEN": "a-token-for-this-test"}) as collector:
        url = collector.grpc_url if protocol == "grpc" else collector.url
        toolgauge.setup("shop", "1", url, protocol=protocol, token="a-token-for-this-test")
        for index in range(6000):
            tool(index)
            if index == 1000:
                assert toolgauge.flush(120)
            if index == 4000:
                collector.stop(signal.SIGKILL)
        assert not toolgauge.flush(0.2)
        collector.start()
        assert toolgauge.flush(120)
        counts = collector.sql("SELECT count(*), count(DISTINCT input_digest) FROM tool_calls").row(0)
        assert counts == (6000, 6000)


def test_run_across_services_is_stored_under_the_first_service(collector, run_script):
    toolgauge.setup("front", "1", collector.url)
    with toolgauge.run(id="r", model="m") as task:
        run_script(f"""
            toolgauge.setup("back", "9", {collector.url!r})
            with toolgauge.join({task.headers()!r}), toolgauge.run():
                tool()
            assert toolgauge.flush(60)
        """)
    assert toolgauge.flush(60)
    for table in ("tool_calls", "runs"):
        rows = collector.sql(f"SELECT run_id, service, release, model FROM {table}").rows()
        assert rows == [("r", "front", "1", "m")]


def test_calls_of_a_killed_process_keep_their_run_and_labels(collector, run_script):
    code = f"""
        toolgauge.setup("shop", "1", {collector.url!r})
        with toolgauge.run(id="r", model="m", tenant="acme"):
            tool()
            os.kill(os.getpid(), 9)
    """
    run_script(code, exit_code=-signal.SIGKILL)
    toolgauge.setup("shop", "2", collector.url)
    assert toolgauge.flush(60)
    calls = collector.sql("SELECT run_id, release, model, labels::VARCHAR LIKE '%acme%' FROM tool_calls")
    assert calls.rows() == [("r", "1", "m", True)]
    assert collector.sql("SELECT run_id, outcome FROM runs").rows() == [("r", None)]


def test_status_reports_events_dropped_by_the_spool_limit(collector):
    collector.stop()
    toolgauge.setup("shop", "1", collector.url, spool_bytes=100_000)
    for index in range(2000):
        tool(index)
    collector.start()
    assert not toolgauge.flush(60)
    dropped_count = 2000 - collector.sql("SELECT count(*) FROM tool_calls").item()
    assert dropped_count > 1000
    assert str(dropped_count) in run_toolgauge("status", "--db", collector.db).stdout.replace(",", "")


def test_status_does_not_report_an_empty_drop_report_as_a_loss(collector):
    request, _ = build_export_request(b'{"service.name":"shop"}', [encode_drop_report(0)])
    collector.post(request.SerializeToString())
    assert collector.sql("SELECT sum(quantity) FROM internal.notes").item() == 0
    assert "events lost" not in run_toolgauge("status", "--db", collector.db).stdout
