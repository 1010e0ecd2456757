"""`run`: its span, its outcome, nesting, and propagation to threads and processes."""

import asyncio
import dataclasses
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import toolgauge
from tests.support.errors import GraphInterrupt
from tests.support.observed_tools import get_current_run, run_in_empty_context


def test_run_emits_a_span_and_its_calls_inherit_its_attributes(spans):
    with toolgauge.run(
        "support", id=7, task_id="t1", model="m", labels={"region": "eu"}, tenant="acme"
    ) as task:
        get_current_run()
    assert toolgauge.current_run() is None
    call, run = spans
    inherited_attributes = {
        "toolgauge.run.id": "7",
        "toolgauge.task.id": "t1",
        "gen_ai.request.model": "m",
        "toolgauge.label.region": "eu",
        "toolgauge.label.tenant": "acme",
    }
    run_attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "support",
        "toolgauge.run.outcome": "success",
    }
    assert task.id == "7"
    assert run.name == "invoke_agent support"
    assert run.attributes == inherited_attributes | run_attributes
    assert call.attributes.items() >= inherited_attributes.items()
    assert (call.trace_id, call.parent_id, run.parent_id) == (run.trace_id, run.span_id, None)


def test_scopes_and_injected_values_are_not_recorded(spans):
    with toolgauge.run(scopes="orders:read", user="u-secret", inject={"db": 1}, labels={"tenant": "a"}):
        task = get_current_run()
    assert task.scopes == {"orders:read"}
    assert task.injected == {"db": 1, "user": "u-secret", "tenant": "a"}
    assert "u-secret" not in repr(spans)


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (ValueError("x"), "failure"),
        (asyncio.CancelledError(), "failure"),
        (SystemExit(1), "failure"),
        (SystemExit(0), "success"),
        (GraphInterrupt(), None),
        (GeneratorExit(), None),
    ],
)
def test_run_outcome_depends_on_the_exception_type(spans, error, outcome):
    with pytest.raises(type(error)), toolgauge.run():
        raise error
    assert spans[0].attributes.get("toolgauge.run.outcome") == outcome


def test_fail_records_a_redacted_reason(spans):
    with toolgauge.run() as task:
        task.fail("bad token=abc")
    assert (spans[0].attributes["toolgauge.run.outcome"], spans[0].error) == (
        "failure",
        "bad token=[redacted]",
    )


def test_paused_run_has_no_outcome_until_resumed(spans):
    with toolgauge.run() as task:
        task.pause()
    with toolgauge.run(id=task.id):
        pass
    outcomes = [
        (span.attributes["toolgauge.run.id"], span.attributes.get("toolgauge.run.outcome")) for span in spans
    ]
    assert outcomes == [(task.id, None), (task.id, "success")]


def test_nested_run_emits_no_span_and_cannot_widen_scopes(spans):
    with toolgauge.run(scopes=["a", "b"], labels={"x": 1}, user="u") as outer:
        with toolgauge.run(id="other", scopes=["b", "c"], model="small") as inner:
            get_current_run()
            inner.fail()
        assert toolgauge.current_run() is outer
    call, run = spans
    assert (inner.id, inner.scopes, inner.injected) == (outer.id, {"b"}, {"user": "u"})
    assert call.attributes.items() >= {"gen_ai.request.model": "small", "toolgauge.label.x": "1"}.items()
    assert (call.attributes["toolgauge.run.id"], call.parent_id) == (outer.id, run.span_id)
    assert run.attributes["toolgauge.run.outcome"] == "success"


def test_pause_in_a_nested_run_pauses_the_outer_run(spans):
    with toolgauge.run(), toolgauge.run() as inner:
        inner.pause()
    assert "toolgauge.run.outcome" not in spans[0].attributes


def test_run_can_end_in_another_context(spans, caplog):
    def run_framework_hooks():
        first = toolgauge.run().start()
        get_current_run()
        run_in_empty_context(first.end, ValueError())
        first.end()
        with toolgauge.run() as second:
            assert second.id != first.id

    run_in_empty_context(run_framework_hooks)
    assert [span.attributes.get("toolgauge.run.outcome") for span in spans] == [None, "failure", "success"]
    assert not caplog.records


def test_run_can_start_without_becoming_current():
    task = toolgauge.run().start(activate=False)
    assert get_current_run() is None
    with toolgauge.join(task):
        assert get_current_run() is task
    task.end()


def test_concurrent_runs_are_isolated_across_asyncio_tasks():
    async def run_step():
        await asyncio.sleep(0)
        return await asyncio.to_thread(get_current_run)

    async def run_agent(index):
        async with toolgauge.run(id=index):
            return {task.id for task in await asyncio.gather(run_step(), run_step())}

    async def main():
        return await asyncio.gather(*map(run_agent, range(20)))

    assert asyncio.run(main()) == [{str(index)} for index in range(20)]


def test_bind_propagates_the_run_to_a_thread_for_one_call(spans):
    barrier = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool, toolgauge.run() as task:
        bound_function = task.bind(lambda _: (barrier.wait(), get_current_run())[1])
        assert list(pool.map(bound_function, range(4))) == [task] * 4
        assert pool.submit(toolgauge.current_run).result() is None
    assert {span.parent_id for span in spans[:4]} == {spans[4].span_id}


def test_bind_propagates_a_frozen_dataclass_exception():
    @dataclasses.dataclass(frozen=True)
    class FrozenError(Exception):
        reason: str

    @toolgauge.observe
    def failing_tool():
        raise FrozenError("no")

    with pytest.raises(FrozenError), toolgauge.run() as task:
        task.bind(failing_tool)()


def test_bind_supports_a_coroutine_function():
    async def run_step():
        return get_current_run()

    with toolgauge.run() as task:
        assert run_in_empty_context(asyncio.run, task.bind(run_step)()) is task


def test_pickled_run_preserves_trace_labels_and_scopes(spans):
    with toolgauge.run(scopes=["a"], tenant="acme") as task:
        unpickled_run = run_in_empty_context(pickle.loads(pickle.dumps(task.bind(get_current_run))))
    call, run = spans
    assert unpickled_run.id == task.id
    assert unpickled_run.scopes == {"a"}
    assert unpickled_run.injected == {"tenant": "acme"}
    assert (call.trace_id, call.parent_id) == (run.trace_id, run.span_id)
    assert call.attributes["toolgauge.label.tenant"] == "acme"
