"""The thread, event loop and context in which a tool runs, under `call` and `acall`."""

import asyncio
import threading

import pytest

import toolgauge


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("kind", ["sync", "async", "wrapped"])
def test_sync_async_and_wrapped_tools_see_the_current_run(gateway, call, kind, timeout):
    async def get_run_id():
        await asyncio.sleep(0)
        return toolgauge.current_run().id

    functions = {
        "sync": lambda: toolgauge.current_run().id,
        "async": get_run_id,
        "wrapped": lambda: get_run_id(),
    }
    gateway.tool(functions[kind], name="tool", timeout=timeout)
    with toolgauge.run(id="r"):
        assert call("tool").value == "r"


def test_tool_without_a_timeout_runs_in_the_calling_thread(gateway, call):
    gateway.tool(lambda: threading.get_ident(), name="tool", timeout=None)
    assert call("tool").value == threading.get_ident()


def test_async_tools_share_one_event_loop_and_can_make_synchronous_calls(gateway):
    @gateway.tool
    async def inner():
        return id(asyncio.get_running_loop())

    @gateway.tool
    async def outer():
        return gateway.call("inner").status

    assert gateway.call("inner").value == gateway.call("inner").value
    assert gateway.call("outer").value == asyncio.run(outer()) == "success"
