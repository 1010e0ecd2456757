"""Run attribution in background jobs and streaming responses that outlive the request's run."""

import asyncio
import contextvars
import pickle
import socket
import threading

import httpx
import pytest
import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from opentelemetry import context, propagate, trace
from opentelemetry.sdk.trace import TracerProvider

import toolgauge
from tests.support.observed_tools import tool
from toolgauge._tracing.span import set_tracer_provider

EXPECTED_JOB_ROWS = [(f"job{index}", "failure", 1) for index in range(3)]


def run_jobs():
    for index in range(3):
        with toolgauge.run(id=f"job{index}") as job:
            tool()
            job.fail("bad")


def read_runs(collector):
    query = """SELECT run_id, outcome, count(tool_name) FROM runs LEFT JOIN tool_calls USING (run_id)
        GROUP BY ALL ORDER BY run_id"""
    return collector.sql(query).rows()


def get_run_spans(spans):
    return [span for span in spans if span.name.startswith("invoke_agent")]


def assert_jobs_are_roots(spans):
    jobs = get_run_spans(spans)[-3:]
    parent_ids = [(job.attributes["toolgauge.run.id"], job.parent_id) for job in jobs]
    assert parent_ids == [(f"job{index}", None) for index in range(3)]


def test_concurrent_fastapi_streams_and_a_background_worker_have_separate_runs(collector):
    toolgauge.setup("api", "1", collector.url)
    app, stream_count = FastAPI(), 8
    barrier = threading.Barrier(stream_count, timeout=60)
    jobs_ready, workers = asyncio.Event(), []

    async def run_worker():
        await jobs_ready.wait()
        await asyncio.to_thread(run_jobs)

    @app.get("/enqueue")
    async def enqueue_job():
        with toolgauge.run(id="request"):
            workers.append(asyncio.create_task(run_worker()))
            tool()

    @app.get("/stream/{run_id}")
    def stream_chunks(run_id: str):
        def generate_chunks():
            with toolgauge.run(id=run_id):
                for _ in range(3):
                    barrier.wait()  # All streams are open concurrently.
                    toolgauge.observe(lambda: 0, name=run_id)()
                    yield "chunk"

        return StreamingResponse(generate_chunks())

    @app.get("/without-run")
    def call_without_run():
        toolgauge.observe(lambda: 0, name="without_run")()

    async def main(listener):
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        server_task = asyncio.create_task(server.serve([listener]))
        base_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with httpx.AsyncClient(base_url=base_url, trust_env=False, timeout=60) as client:
            await client.get("/enqueue")
            jobs_ready.set()
            paths = [path for index in range(stream_count) for path in (f"/stream/s{index}", "/without-run")]
            await asyncio.gather(*map(client.get, paths), *workers)
        server.should_exit = True
        await server_task

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(main(listener))
    assert toolgauge.flush(60)
    stream_rows = [(f"s{index}", "success", 3) for index in range(stream_count)]
    assert read_runs(collector) == [*EXPECTED_JOB_ROWS, ("request", "success", 1), *stream_rows]
    tool_run_pairs = collector.sql(
        "SELECT DISTINCT tool_name, run_id FROM tool_calls WHERE tool_name <> 'tool'"
    )
    assert set(tool_run_pairs.rows()) == {("without_run", None), *((row[0], row[0]) for row in stream_rows)}


def test_forked_worker_starts_separate_runs_after_the_request_ends(collector, run_script):
    run_script(f"""
        import multiprocessing
        def run_job(index):
            with toolgauge.run(id=f"job{{index}}") as job:
                tool()
                job.fail("bad")
        toolgauge.setup("api", "1", {collector.url!r})
        with toolgauge.run(id="request"):
            pool = multiprocessing.get_context("fork").Pool(1)
            pool.map(tool, range(2))
        pool.map(tool, range(4))
        pool.map(run_job, range(3))
        assert toolgauge.flush(60)
        pool.terminate()
    """)
    assert read_runs(collector) == [*EXPECTED_JOB_ROWS, ("request", "success", 2)]


@pytest.mark.parametrize("has_provider", [False, True])
def test_jobs_start_new_traces_after_the_run_ends(spans, has_provider):
    provider = TracerProvider(shutdown_on_exit=False)
    set_tracer_provider(provider if has_provider else None)
    tracer = provider.get_tracer("app")
    with toolgauge.run(id="request", scopes=["admin"]), tracer.start_as_current_span("enqueue"):
        worker_context = contextvars.copy_context()
    worker_context.run(run_jobs)
    assert_jobs_are_roots(spans)
    assert len({span.trace_id for span in spans}) == 4


def test_job_stays_in_a_trace_that_the_worker_started(spans):
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("app")

    def run_worker():
        root_context = trace.set_span_in_context(trace.INVALID_SPAN)
        with tracer.start_as_current_span("consume", root_context) as span, toolgauge.run():
            return span.context.span_id

    with toolgauge.run():
        worker_context = contextvars.copy_context()
    span_id = worker_context.run(run_worker)
    assert spans[-1].parent_id == span_id


def test_call_after_the_run_ends_is_attributed_to_that_run(spans):
    with toolgauge.run(id="request"):
        worker_context = contextvars.copy_context()
    worker_context.run(run_jobs)
    worker_context.run(tool)
    assert (spans[-1].attributes["toolgauge.run.id"], spans[-1].parent_id) == ("request", spans[0].span_id)


def test_jobs_bound_to_an_ended_pickled_run_are_root_runs(spans):
    with toolgauge.run() as task:
        pass
    pickle.loads(pickle.dumps(task.bind(run_jobs)))()
    assert_jobs_are_roots(spans)


def test_jobs_that_outlive_a_joined_request_are_root_runs(spans):
    with toolgauge.run() as task:
        headers = task.headers()
    with toolgauge.join(headers):
        worker_context = contextvars.copy_context()
        worker_context.run(run_jobs)
        assert len(get_run_spans(spans)) == 1
    worker_context.run(run_jobs)
    assert_jobs_are_roots(spans)


def test_jobs_that_outlive_an_instrumented_request_are_root_runs(spans):
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("app")
    with toolgauge.run() as task:
        headers = task.headers()

    def handle_request():
        context.attach(propagate.extract(headers))
        with tracer.start_as_current_span("POST /jobs", kind=trace.SpanKind.SERVER):
            run_jobs()
            return contextvars.copy_context()

    worker_context = contextvars.Context().run(handle_request)
    assert len(get_run_spans(spans)) == 1
    worker_context.run(run_jobs)
    assert_jobs_are_roots(spans)


def test_join_none_starts_separate_runs_inside_an_open_run(spans):
    with toolgauge.run(), toolgauge.join(None):
        run_jobs()
        assert_jobs_are_roots(spans)
