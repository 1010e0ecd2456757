"""Run the framework examples, the code in the adapter docs, and the adapter benchmark."""

import os
import subprocess
import sys

import pytest

from benchmarks import adapters
from tests.gateway.integrations.helpers import count_calls, select_calls
from tests.gateway.integrations.scripted_agents import LangChainAgent, OpenAIAgent, PydanticAIAgent
from tests.support.commands import REPOSITORY_ROOT
from tests.support.docs import read_code_blocks

EXPECTED_IDEMPOTENCY_OUTCOMES = {
    "langchain": ["new", "replayed"],
    "openai_agents": ["new", "in_flight"],
    "pydantic_ai": ["new", "new", "replayed"],
    "mcp": ["new", "replayed"],
}


@pytest.mark.parametrize("name", EXPECTED_IDEMPOTENCY_OUTCOMES)
def test_example_refunds_once(name, collector):
    script = (
        f"import runpy, toolgauge; runpy.run_path('examples/frameworks/with_{name}.py'); toolgauge.flush(60)"
    )
    env = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=REPOSITORY_ROOT, env=env, text=True)
    assert output.endswith("Refunds: ['A1']\n")
    query = "select idempotency_outcome from tool_calls where tool_name = 'refund' order by started_at"
    assert collector.sql(query).to_series().to_list() == EXPECTED_IDEMPOTENCY_OUTCOMES[name]
    assert collector.sql("select outcome from runs").rows() == [("success",)]


def test_frameworks_page_code_runs(tmp_path, monkeypatch, spans):
    monkeypatch.chdir(tmp_path)
    agent_classes = {
        "chat_model": LangChainAgent,
        "openai_model": OpenAIAgent,
        "pydantic_model": PydanticAIAgent,
    }
    script = [[("refund", {"order_id": "A1"})]]
    models = {
        name: agent_class([], script, instrumented=False).build_model()
        for name, agent_class in agent_classes.items()
    }
    exec("\n".join(read_code_blocks("docs/frameworks.md", "python")), models)
    assert select_calls(spans, "result_status", "business_key") == [("success", "A1")] * 3


def test_mcp_page_code_runs(tmp_path, monkeypatch, spans):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(read_code_blocks("docs/mcp.md", "python")), {"__name__": __name__})
    assert select_calls(spans, "idempotency_outcome") == [("new",), (None,)]


def test_benchmark_times_each_adapter(spans):
    rows = adapters.run_suite(quick=True)
    assert len(rows) == 2 * len(adapters.FRAMEWORKS)
    assert set(select_calls(spans, "result_status")) == {("success",)}
    assert count_calls(spans) == len(rows) * 5 * adapters.CALLS_PER_RUN
