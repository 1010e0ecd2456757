"""`Plan`: dependency order, parallel reads, output references, approval and cancellation."""

import asyncio
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolgauge
from tests.support.errors import GraphInterrupt
from tests.support.tool_definitions import Line
from toolgauge import Proposal
from toolgauge.plans import Output, Plan, PlanError


@pytest.fixture(params=["run", "arun"])
def run_plan(request, gateway):
    return lambda plan: plan.run(gateway) if request.param == "run" else asyncio.run(plan.arun(gateway))


def create_steps(tool, names):
    return {name: Proposal(tool, {"name": name}) for name in names}


def test_independent_reads_run_concurrently_in_the_current_run(gateway, run_plan, events):
    barrier = threading.Barrier(3)

    @gateway.tool
    def wait_for_others(name: str, tenant: str = toolgauge.injected()):
        barrier.wait(9)
        return f"{tenant} {name}"

    with toolgauge.run(tenant="acme") as task:
        plan_result = run_plan(
            Plan(
                create_steps("wait_for_others", "abc"),
                merge=lambda values: [*values.values()],
                concurrency=3,
                max_cost=3,
            )
        )
    assert plan_result.value == ["acme a", "acme b", "acme c"]
    recorded_steps = sorted((event["step_id"], event["run_id"], event["reason"]) for event in events.calls)
    assert recorded_steps == [(name, task.id, "parallel: 3 independent reads") for name in "abc"]


@pytest.mark.parametrize(
    ("tool_options", "plan_options", "reason"),
    [
        ({"idempotency_key": "name"}, {}, "step is a write"),
        ({"timeout": None}, {}, "step runs in the caller's thread"),
        ({}, {"merge": None}, "the plan has no merge"),
        ({}, {"concurrency": 2}, "3 calls are over the concurrency budget of 2"),
        ({"cost": 2}, {"max_cost": 5}, "a cost of 6 is over the budget of 5"),
    ],
)
def test_plan_runs_serially_and_records_the_reason(
    gateway, run_plan, events, tool_options, plan_options, reason
):
    @gateway.tool(**tool_options)
    def step(name: str):
        return len(events.calls)

    steps_by_name = create_steps("step", "cab")
    steps_by_name["a"].reason = "The user asked"
    plan_result = run_plan(Plan(steps_by_name, **{"merge": dict} | plan_options))
    assert plan_result.value == {"c": 0, "a": 1, "b": 2}
    assert plan_result.reasons == dict.fromkeys("cab", f"serial: {reason}")
    reasons = [event["reason"] for event in events.calls]
    assert reasons == [
        f"serial: {reason}{proposal_reason}" for proposal_reason in ("", "; The user asked", "")
    ]


def test_output_references_resolve_at_any_depth(gateway, run_plan):
    gateway.tool(lambda: {"lines": [Line(sku="X"), Line(sku="Y")]}, name="order")
    gateway.tool(lambda **keywords: keywords, name="echo", input_schema={"type": "object"})
    arguments = {"skus": [Output("order", "lines.-1.sku")], "first": {"line": Output("order", "lines.0")}}
    plan_result = run_plan(Plan({"echo": Proposal("echo", arguments), "order": Proposal("order")}))
    assert plan_result["echo"].value == {"skus": ["Y"], "first": {"line": {"sku": "X", "count": 1}}}
    assert [*plan_result.results] == ["echo", "order"]
    for path in ("total", "lines.2", "lines.0.__class__", "lines.0.model_dump", "lines.0.sku.0"):
        plan_result = run_plan(
            Plan({"order": Proposal("order"), "echo": Proposal("echo", {"x": Output("order", path)})})
        )
        assert plan_result["echo"].error_code == "missing_output"
        assert plan_result.skipped == ["echo"]
        assert plan_result.value is None


@pytest.mark.parametrize(
    ("second_step", "after", "message"),
    [
        (Proposal("write", {"name": Output("b")}), {}, "cycle: b -> b"),
        (Proposal("write", {"name": Output("a")}), {"a": "b"}, "cycle: a -> b -> a"),
        (Proposal("write", {"name": [Output("z")]}), {}, "'b' needs the unknown step 'z'"),
        (Proposal("write"), {"b": ["a", "z"]}, "'b' needs the unknown step 'z'"),
        (Proposal("write"), {"z": "a"}, "unknown step 'z'"),
        (Proposal("wirte"), {"b": "a"}, "unknown tool 'wirte'"),
    ],
)
def test_invalid_plan_raises_and_runs_no_step(gateway, run_plan, events, second_step, after, message):
    gateway.tool(lambda name: name, name="write", idempotency_key="name")
    with pytest.raises(PlanError, match=message):
        run_plan(Plan({"a": Proposal("write", {"name": "a"}), "b": second_step}, after=after))
    assert not events.calls + events.pauses


@given(st.data())
def test_step_runs_if_and_only_if_its_dependencies_succeeded(data):
    names = [*"abcdefg"]
    dependencies = {
        name: data.draw(st.sets(st.sampled_from(names[:index]))) if index else set()
        for index, name in enumerate(names)
    }
    failing_steps = data.draw(st.sets(st.sampled_from(names)))
    finished_steps = []
    gateway = toolgauge.Gateway()

    @gateway.tool
    def step(name: str):
        assert dependencies[name] <= {*finished_steps}
        finished_steps.append(name)
        return {"error": "broken"} if name in failing_steps else name

    plan_result = Plan(
        create_steps("step", data.draw(st.permutations(names))), after=dependencies, merge=dict
    ).run(gateway)
    expected = {}
    for name in names:
        is_ready = all(expected[dependency] == "success" for dependency in dependencies[name])
        expected[name] = "cancelled" if not is_ready else "error" if name in failing_steps else "success"
    assert {name: result.status for name, result in plan_result.results.items()} == expected
    assert (
        {*plan_result.skipped}
        == {*names} - {*finished_steps}
        == {name for name in names if expected[name] == "cancelled"}
    )


def test_plan_resumes_after_approval_and_repeats_no_write(gateway, run_plan, events):
    executions = []
    for name, side_effect in (("low", "write_low"), ("high", "write_high")):
        gateway.tool(
            lambda name: executions.append(name), name=name, side_effect=side_effect, idempotency_key="name"
        )
    plan = Plan(
        create_steps("low", "a") | create_steps("high", "b") | create_steps("low", "c"),
        after={"b": "a", "c": "b"},
    )
    paused_result = run_plan(plan)
    assert executions == ["a"]
    assert paused_result["c"].error_code == "dependency_failed"
    assert len(events.calls + events.pauses) == 2
    gateway.approve(paused_result["b"].approval_id, by="ann")
    assert run_plan(plan).ok
    assert executions == ["a", "b", "c"]


def test_failing_merge_function_loses_no_step_result(gateway, run_plan):
    gateway.tool(lambda name: name, name="echo")
    plan_result = run_plan(Plan(create_steps("echo", "ab"), merge=lambda values: values["z"]))
    assert plan_result["b"].value == "b"
    with pytest.raises(KeyError):
        _ = plan_result.value


def test_interrupt_is_raised_after_every_step_emits_its_event(gateway, run_plan, events):
    @gateway.tool
    async def step(name: str):
        if name == "a":
            raise GraphInterrupt
        await asyncio.sleep(0.05)

    with pytest.raises(GraphInterrupt):
        run_plan(Plan(create_steps("step", "ab"), merge=dict))
    statuses = sorted(event["result_status"] for event in events.calls + events.pauses)
    assert statuses == ["interrupted", "success"]


def test_cancelling_a_plan_cancels_its_steps(gateway, events):
    async def main():
        started = asyncio.Barrier(3)

        @gateway.tool
        async def step(name: str):
            await started.wait()
            await asyncio.sleep(60)

        task = asyncio.create_task(
            Plan(create_steps("step", "abc"), after={"c": "a"}, merge=dict).arun(gateway)
        )
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert [event["result_status"] for event in events.calls] == ["cancelled"] * 2


def test_synchronous_plan_inside_an_async_tool_does_not_deadlock(gateway):
    @gateway.tool(retries=0)
    async def inner(name: str):
        return name

    @gateway.tool(timeout=60)
    async def outer():
        return Plan(create_steps("inner", "ab"), merge=dict).run(gateway).value

    assert gateway.call("outer").value == {"a": "a", "b": "b"}
