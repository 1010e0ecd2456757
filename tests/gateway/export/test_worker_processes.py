"""Export from forked, spawned and terminated worker processes."""

from collections import Counter

import grpc
import pytest

from tests.support.otlp_receiver import decode_attributes


def test_grpc_export_sends_the_token_drops_a_refused_event_and_survives_a_fork(stopped_receiver, run_script):
    error_response = (grpc.StatusCode.INVALID_ARGUMENT, {})
    stopped_receiver.choose_error = lambda spans: (
        error_response if any("poison" in span.name for span in spans) else None
    )
    code = """
        import multiprocessing
        toolgauge.setup("shop", "1")
        tool(), toolgauge.observe(lambda: 0, name="poison")(), tool()
        print(toolgauge.flush(60))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(tool, range(10))
        print(toolgauge.flush(60))
    """
    url = stopped_receiver.start_grpc()
    process = run_script(
        code, OTEL_EXPORTER_OTLP_PROTOCOL="grpc", OTEL_EXPORTER_OTLP_ENDPOINT=url, TOOLGAUGE_TOKEN="t2"
    )
    assert process.stdout.split() == ["False", "True"]
    assert len(stopped_receiver.calls) == 12
    assert stopped_receiver.dropped_count == 1
    assert stopped_receiver.headers["authorization"] == "Bearer t2"


def count_calls_by_run_id(receiver):
    return Counter(
        decode_attributes(call.proto.attributes).get("toolgauge.run.id") for call in receiver.calls
    )


@pytest.mark.parametrize(("start_method", "token"), [("fork", None), ("forkserver", None), ("spawn", "t")])
def test_terminated_pool_workers_lose_no_event(receiver, run_script, start_method, token):
    run_script(f"""
        import multiprocessing
        if __name__ == "__main__":
            toolgauge.setup("shop", "1", {receiver.url!r}, token={token!r})
            with multiprocessing.get_context({start_method!r}).Pool(2) as pool, toolgauge.run(id="r") as task:
                pool.map(task.bind(tool), range(40))
                pool.map(tool, range(10))
    """)
    assert count_calls_by_run_id(receiver) == {"r": 40, None: 10}
    assert {call.resource["service.name"] for call in receiver.calls} == {"shop"}
    (run,) = receiver.find_spans("invoke_agent")
    assert sum(call.proto.trace_id == run.proto.trace_id for call in receiver.calls) == 40


def test_flush_exports_the_events_of_running_workers(receiver, run_script):
    run_script(f"""
        import multiprocessing
        toolgauge.setup("shop", "1", {receiver.url!r})
        pool = multiprocessing.get_context("fork").Pool(3)
        pool.map(tool, range(300))
        assert toolgauge.flush(60)
        pool.terminate()
        os._exit(0)
    """)
    assert len(receiver.calls) == 300


def test_worker_that_calls_setup_exports_at_exit(receiver, run_script):
    run_script(f"""
        import multiprocessing
        def run_worker():
            toolgauge.setup("shop", "1", {receiver.url!r})
            time.sleep(0.05)
            tool()
        multiprocessing.get_context("fork").Process(target=run_worker).start()
    """)
    assert len(receiver.calls) == 1


def test_children_forked_under_load_neither_duplicate_nor_lose_events(receiver, run_script):
    run_script(f"""
        toolgauge.setup("shop", "1", {receiver.url!r})
        with toolgauge.run(id="r"):
            for child_index in range(12):
                for index in range(100):
                    tool(index)
                if os.fork() == 0:
                    tool(), tool()
                    os._exit(0) if child_index % 2 else sys.exit(1)
                os.wait()
        assert toolgauge.flush(60)
    """)
    assert count_calls_by_run_id(receiver) == {"r": 1224}
    (run,) = receiver.find_spans("invoke_agent")
    assert decode_attributes(run.proto.attributes)["toolgauge.run.outcome"] == "success"


def test_pool_forked_in_a_run_does_not_attribute_later_calls_to_it(receiver, run_script):
    run_script(f"""
        import multiprocessing
        def run_job(n):
            with toolgauge.run(id="own"):
                tool(n)
        toolgauge.setup("shop", "1", {receiver.url!r})
        with toolgauge.run(id="first"):
            pool = multiprocessing.get_context("fork").Pool(1)
            pool.map(tool, range(2))
        pool.map(tool, range(3))
        pool.map(run_job, range(4))
        pool.terminate()
    """)
    assert count_calls_by_run_id(receiver) == {"first": 2, None: 3, "own": 4}


def test_unrelated_subprocess_does_not_inherit_the_setup(receiver, run_script):
    run_script(f"""
        import subprocess
        toolgauge.setup("shop", "1", {receiver.url!r})
        subprocess.run([sys.executable, "-c", "import toolgauge; toolgauge.observe(lambda: 0)()"], check=True)
        tool()
    """)
    assert len(receiver.calls) == 1
