"""The code samples of the Set-up page, by the title of their tab."""

from typing import NamedTuple


class SetupSnippet(NamedTuple):
    """Code that connects one kind of agent. `ENDPOINT` in `code` is replaced by the collector's URL."""

    description: str
    language: str
    code: str


def _build_adapter_snippet(extra: str, coverage: str, imported_name: str, usage_line: str) -> SetupSnippet:
    code = f"""\
import toolgauge
from toolgauge.integrations.{extra.replace("-", "_")} import {imported_name}

toolgauge.setup(service="my-agent", release="1.0.0", endpoint="ENDPOINT")
{usage_line}"""
    return SetupSnippet(f"Records every tool call {coverage}. It needs the {extra} extra.", "python", code)


_AGENT_COVERAGE = "of your agent, and each run with its outcome"
SETUP_SNIPPETS = {
    "Python tools": SetupSnippet(
        "Decorate each tool, below any framework's own decorator, and wrap each task in a run.",
        "python",
        """\
import toolgauge

toolgauge.setup(service="my-agent", release="1.0.0", endpoint="ENDPOINT")

@toolgauge.observe
def search_docs(query: str) -> list[str]:
    return ["returns-policy"]

with toolgauge.run():
    search_docs("how do I return an order")

toolgauge.flush()""",
    ),
    "LangChain": _build_adapter_snippet(
        "langchain", _AGENT_COVERAGE, "instrument", "agent = instrument(agent)"
    ),
    "OpenAI Agents": _build_adapter_snippet(
        "openai-agents", _AGENT_COVERAGE, "instrument", "instrument(agent)"
    ),
    "Pydantic AI": _build_adapter_snippet(
        "pydantic-ai", _AGENT_COVERAGE, "Toolgauge", "agent = Agent(model, capabilities=[Toolgauge()])"
    ),
    "MCP": _build_adapter_snippet("mcp", "that your server answers", "instrument", "instrument(server)"),
    "Governed writes": SetupSnippet(
        "Call tools through the gateway for timeouts, permissions, and writes that happen only once.",
        "python",
        """\
import toolgauge

toolgauge.setup(service="my-agent", release="1.0.0", endpoint="ENDPOINT")
gateway = toolgauge.Gateway(store="keys.db")

@gateway.tool(side_effect="write_low", timeout=3, business_key="ticket_id")
def close_ticket(ticket_id: str) -> dict:
    return {"closed": ticket_id}

with toolgauge.run():
    gateway.call("close_ticket", {"ticket_id": "T1"}, idempotency_key="close-T1")

toolgauge.flush()""",
    ),
    "OpenTelemetry": SetupSnippet(
        "For an agent that already exports traces: Pydantic AI, Google ADK, Strands, the Vercel AI SDK, MCP, "
        "or LangChain, LangGraph, OpenAI Agents and smolagents through OpenInference.",
        "bash",
        """\
export OTEL_EXPORTER_OTLP_ENDPOINT=ENDPOINT
export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
export OTEL_RESOURCE_ATTRIBUTES=service.name=my-agent,service.version=1.0.0""",
    ),
    "Log files": SetupSnippet(
        "JSON Lines, JSON, CSV, Parquet, OTLP or chat transcripts. A call needs only a tool and a status.",
        "bash",
        """\
echo '{"tool_name": "search_docs", "result_status": "success"}' > calls.jsonl
toolgauge import calls.jsonl --service my-agent --release 1.0.0 --db ENDPOINT""",
    ),
}
