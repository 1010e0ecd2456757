"""The pytest plugin's fixtures, as a user's project loads them."""

import subprocess
import sys

USER_TESTS = """
import toolgauge

pytest_plugins = ["toolgauge.testing"]

gateway = toolgauge.Gateway(":memory:")
gateway.tool(lambda order_id: "paid", name="refund", idempotency_key="order_id")
gateway.tool(lambda: "secret", name="read_salary", side_effect="read", approval="user")
search = toolgauge.observe(lambda: [], name="search")
event_lists = []


def test_tool_events_separates_calls_pauses_and_runs(tool_events):
    event_lists.append(tool_events.calls)
    with toolgauge.run(task_id="t1") as task:
        search()
        gateway.call("refund", {"order_id": "A1"})
        gateway.call("read_salary")
        task.fail("no answer")
    assert [event["tool_name"] for event in tool_events.calls] == ["search", "refund"]
    assert [event["idempotency_outcome"] for event in tool_events.of("refund")] == ["new"]
    assert [event["tool_name"] for event in tool_events.pauses] == ["read_salary"]
    assert [(event["task_id"], event["outcome"]) for event in tool_events.runs] == [("t1", "failure")]


def test_tool_events_is_limited_to_one_test(tool_events):
    search()
    assert (len(tool_events.calls), len(event_lists[0])) == (1, 2)


def test_tool_sandbox_replaces_the_store(tool_sandbox):
    tool_sandbox(gateway)
    assert gateway.call("refund", {"order_id": "A1"}).idempotency_outcome == "new"
    assert gateway.call("refund", {"order_id": "A2"}).idempotency_outcome == "new"


def test_tool_sandbox_restores_the_store():
    assert gateway.call("refund", {"order_id": "A1"}).idempotency_outcome == "replayed"
    assert gateway.call("refund", {"order_id": "A2"}).idempotency_outcome == "new"
"""


def test_tool_events_and_tool_sandbox_last_for_one_test(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "test_user.py").write_text(USER_TESTS)
    process = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert "4 passed" in process.stdout
