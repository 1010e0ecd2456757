"""Loop detection and the step limit of a run."""

import toolgauge
from tests.support.gateway_tools import register_scripted_tool


def test_repeated_calls_are_rejected_unless_the_tool_polls(gateway, call):
    executions = register_scripted_tool(gateway, "same")
    poll_executions = register_scripted_tool(gateway, "waiting", name="poll", polls=True)
    register_scripted_tool(gateway, "ok", name="write", idempotency_key="n")
    with toolgauge.run():
        results = [call("tool", {"n": n}) for _ in range(7) for n in (1, 2)]
        assert [result.error_code for result in results] == [None] * 10 + ["loop_detected"] * 4
        assert results[-1].should_stop
        assert all(call("poll").ok for _ in range(30))
        assert call("write").ok
        assert call("tool", {"n": 1}).ok
    with toolgauge.run():
        assert call("tool", {"n": 2}).ok
    assert (len(executions), len(poll_executions)) == (12, 30)


def test_repeated_rejections_and_replays_set_should_stop(gateway):
    register_scripted_tool(gateway, "ok", idempotency_key="n")
    with toolgauge.run():
        rejected_results = [gateway.call("tool", {"n": "x"}) for _ in range(6)]
        write_results = [gateway.call("tool") for _ in range(7)]
    stop_flags = [result.should_stop for result in rejected_results + write_results]
    assert stop_flags == [False] * 5 + [True] + [False] * 6 + [True]
    assert (rejected_results[-1].error_code, write_results[-1].value) == ("invalid_arguments", "ok")


def test_call_beyond_the_step_limit_is_rejected():
    gateway = toolgauge.Gateway(max_steps=3)
    register_scripted_tool(gateway, "ok", polls=True)
    with toolgauge.run():
        error_codes = [gateway.call(name).error_code for name in ("tool", "nothing", "tool", "tool")]
    assert error_codes == [None, "unknown_tool", None, "step_limit"]
    assert gateway.call("tool").ok
