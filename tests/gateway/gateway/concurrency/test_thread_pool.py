"""The threads that run synchronous tools, when a tool hangs."""

import subprocess
import sys
import threading

from tests.support.gateway_tools import register_scripted_tool
from tests.support.waiting import wait_until


def test_hung_tool_uses_a_bounded_number_of_threads(gateway, call):
    resume_event, executions = threading.Event(), []
    gateway.tool(
        lambda: (executions.append(1), resume_event.wait()),
        name="hung",
        timeout=0.001,
        retries=0,
        breaker=None,
    )
    register_scripted_tool(gateway, "ok")
    assert [call("hung").error_code for _ in range(70)] == ["timeout"] * 64 + ["tool_hung"] * 6
    assert call("tool").ok
    resume_event.set()
    wait_until(lambda: call("hung").ok)


def test_hung_tools_do_not_block_process_exit(tmp_path):
    code = """
import asyncio, threading, toolgauge
gateway = toolgauge.Gateway("keys.db")
gateway.tool(lambda: threading.Event().wait(), name="hung", timeout=0.01, side_effect="write_low")
print(gateway.call("hung", idempotency_key="1").status)
print(asyncio.run(gateway.acall("hung", idempotency_key="2")).status)
"""
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (process.stdout, process.stderr) == ("timeout\ntimeout\n", "")
