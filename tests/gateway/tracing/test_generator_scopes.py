"""A run that a generator opens is current during that generator's steps only, however it is iterated."""

import asyncio
import contextvars
import gc
import random
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

import pytest

import toolgauge
from toolgauge._tracing import generator_scopes
from toolgauge._tracing.context import state_filters


@toolgauge.observe
def get_run_id():
    task = toolgauge.current_run()
    return task and task.id


@pytest.fixture(autouse=True, params=["monitoring", "stack search"])
def tracking_mechanism(request, monkeypatch):
    if request.param == "stack search":
        if hasattr(sys, "monitoring"):
            monkeypatch.setattr(generator_scopes, "_monitor_code", lambda code: False)
            for event in ("PY_RESUME", "PY_THROW", "PY_YIELD"):
                event_id, tool_id = getattr(sys.monitoring.events, event), generator_scopes._acquire_tool_id()
                callback = sys.monitoring.register_callback(tool_id, event_id, None)
                request.addfinalizer(
                    lambda arguments=(tool_id, event_id, callback): sys.monitoring.register_callback(
                        *arguments
                    )
                )
    elif not hasattr(sys, "monitoring"):
        pytest.skip("needs sys.monitoring")
    original_filters = list(state_filters)
    yield request.param
    state_filters[:] = original_filters


@pytest.fixture(params=["same context", "context copy", "thread pool"])
def call_step(request):
    with ThreadPoolExecutor(2) as pool:
        yield {
            "same context": lambda function, *args: function(*args),
            "context copy": lambda function, *args: contextvars.copy_context().run(function, *args),
            "thread pool": lambda function, *args: pool.submit(function, *args).result(),
        }[request.param]


def stream_calls(count):
    for _ in range(count):
        yield get_run_id()


def stream_in_with_block(run_id):
    with toolgauge.run(id=run_id):
        yield from stream_calls(4)


def stream_with_start_and_end(run_id):
    task = toolgauge.run(id=run_id).start()
    yield from stream_calls(4)
    task.end()


@contextmanager
def open_run(run_id):
    with toolgauge.run(id=run_id):
        yield


def stream_in_context_manager(run_id):
    with ExitStack() as stack:
        stack.enter_context(open_run(run_id))
        yield from stream_calls(4)


def stream_with_nested_runs(run_id):
    with toolgauge.run(id=run_id):
        with toolgauge.run(id="inner"):
            yield get_run_id()
        yield get_run_id()
        yield from stream_in_with_block("delegate")


def stream_in_joined_run(run_id):
    task = toolgauge.run(id=run_id).start(activate=False)
    with toolgauge.join(task):
        yield from stream_calls(4)
    task.end()


GENERATOR_FUNCTIONS = [
    stream_in_with_block,
    stream_with_start_and_end,
    stream_in_context_manager,
    stream_with_nested_runs,
    stream_in_joined_run,
]


@pytest.mark.parametrize("seed", range(3))
def test_interleaved_generators_attribute_calls_to_their_own_runs(spans, call_step, seed):
    rng = random.Random(seed)
    generators = {
        f"run{index}": stream(f"run{index}") for index, stream in enumerate(GENERATOR_FUNCTIONS * 2)
    }
    while generators:
        run_id = rng.choice(sorted(generators))
        observed_id = call_step(next, generators[run_id], "exhausted")
        if observed_id == "exhausted":
            del generators[run_id]
        else:
            assert observed_id == run_id
        if rng.random() < 0.5:
            assert call_step(get_run_id) is None
    runs = {
        event.attributes["toolgauge.run.id"]: event
        for event in spans
        if event.name.startswith("invoke_agent")
    }
    assert (len(runs), {run.parent_id for run in runs.values()}) == (10, {None})
    for call in (event for event in spans if event.name.startswith("execute_tool")):
        run = runs.get(call.attributes.get("toolgauge.run.id"))
        assert call.parent_id == (run and run.span_id)


@pytest.mark.parametrize("method", ["close", "throw"])
def test_generator_cleanup_uses_its_own_run_and_restores_the_consumer_run(call_step, method):
    cleanup_run_ids = []

    def stream_in_run():
        with toolgauge.run(id="stream"):
            try:
                yield
            except (GeneratorExit, KeyError):
                cleanup_run_ids.append(get_run_id())
        cleanup_run_ids.append(get_run_id())

    def finish_in_another_run():
        with toolgauge.run(id="other"):
            if method == "close":
                generator.close()
            else:
                with pytest.raises(StopIteration):
                    generator.throw(KeyError())
            return get_run_id()

    call_step(next, generator := stream_in_run())
    assert call_step(finish_in_another_run) == "other"
    assert cleanup_run_ids == ["stream", "other"]


def test_abandoned_generator_is_collected_and_its_run_has_no_outcome(spans, call_step):
    generator = stream_in_with_block("abandoned")
    call_step(next, generator)
    reference = weakref.ref(generator)
    del generator
    gc.collect()
    assert reference() is None
    assert spans[-1].name == "invoke_agent agent"
    assert "toolgauge.run.outcome" not in spans[-1].attributes
    assert call_step(get_run_id) is None


def test_context_copied_in_a_later_step_contains_the_run(call_step, tracking_mechanism):
    def stream_in_run():
        with toolgauge.run(id="stream"), ThreadPoolExecutor(1) as pool:
            yield
            if tracking_mechanism == "stack search":
                toolgauge.current_run()
            context = contextvars.copy_context()
            yield lambda: pool.submit(context.run, get_run_id).result()

    generator = stream_in_run()
    call_step(next, generator)
    assert call_step(next, generator)() == "stream"
    call_step(generator.close)


def test_generator_inside_an_open_run_starts_no_new_run(call_step):
    with toolgauge.run(id="outer") as task:
        generator = stream_in_with_block("inner")
        assert [call_step(task.bind(next), generator, None) for _ in range(5)] == [*["outer"] * 4, None]
        assert get_run_id() == "outer"


@pytest.fixture
def fixture_run():
    with toolgauge.run(id="fixture"):
        yield


def test_run_opened_by_a_fixture_or_context_manager_is_current_in_its_consumer(fixture_run):
    assert get_run_id() == "fixture"
    with toolgauge.join(None), open_run("managed"):
        assert get_run_id() == "managed"


@asynccontextmanager
async def open_run_async(run_id):
    async with toolgauge.run(id=run_id):
        yield


async def stream_calls_async(run_id, open_block=lambda run_id: toolgauge.run(id=run_id)):
    async with open_block(run_id):
        for _ in range(3):
            with suppress(TimeoutError):
                async with asyncio.timeout(0):
                    await asyncio.Event().wait()
            yield get_run_id()


@pytest.mark.parametrize("options", [{}, {"open_block": open_run_async}], ids=["run", "context manager"])
@pytest.mark.parametrize("wrap_step", [lambda step: step, asyncio.ensure_future], ids=["await", "task"])
def test_interleaved_async_generators_attribute_calls_to_their_own_runs(wrap_step, options):
    async def consume_streams():
        streams = [stream_calls_async("a", **options), stream_calls_async("b", **options)]
        return [(await wrap_step(anext(stream, None)), get_run_id()) for stream in streams * 4]

    assert asyncio.run(consume_streams()) == [("a", None), ("b", None)] * 3 + [(None, None)] * 2


def test_break_from_an_async_generator_does_not_nest_the_next_run():
    async def consume_streams():
        run_ids = []
        for run_id in "abc":
            async for item in stream_calls_async(run_id):
                run_ids.append(item)
                break
        return [*run_ids, get_run_id()]

    assert asyncio.run(consume_streams()) == ["a", "b", "c", None]


def test_async_generator_that_iterates_another_stays_in_its_run():
    async def relay_stream():
        with toolgauge.run(id="outer") as task:
            async for item in stream_calls_async("inner"):
                yield item, toolgauge.current_run() is task

    async def consume_streams():
        return [(*item, get_run_id()) async for item in relay_stream()]

    assert asyncio.run(consume_streams()) == [("outer", True, None)] * 3


def test_cleanup_of_a_cancelled_async_step_uses_the_generator_run():
    run_ids = []

    async def wait_forever():
        try:
            await asyncio.Event().wait()
        finally:
            run_ids.append(get_run_id())

    async def stream_in_run():
        with toolgauge.run(id="a"):
            yield
            await wait_forever()

    async def consume_streams():
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                async for _ in stream_in_run():
                    pass
        run_ids.append(get_run_id())

    asyncio.run(consume_streams())
    assert run_ids == ["a", None]


def test_run_opened_by_an_async_context_manager_is_current_in_its_consumer():
    async def consume_streams():
        async with open_run_async("a"):
            return get_run_id()

    assert asyncio.run(consume_streams()) == "a"
