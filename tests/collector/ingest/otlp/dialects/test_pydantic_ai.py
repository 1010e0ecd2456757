"""The spans of the real Pydantic AI for a run that is paused, cancelled or ends in an output function."""

import asyncio

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

from tests.support.otlp_spans import store_requests


class InstrumentedAgent:
    """An instrumented agent whose model calls each of `steps`, then returns text. "no reply" blocks it."""

    def __init__(self, db, include_content, *steps, **agent_options):
        self._db, self._steps, self._exporter = db, list(steps), InMemorySpanExporter()
        self._is_blocked = asyncio.Event()
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        settings = InstrumentationSettings(tracer_provider=provider, include_content=include_content)
        self.agent = Agent(
            FunctionModel(self._generate_response, model_name="scripted"),
            tools=[
                Tool(lambda: "done", name="refund", requires_approval=True),
                Tool(self._block_forever, name="hang"),
                Tool(self._block_forever, name="late", timeout=0.01),
            ],
            capabilities=[Instrumentation(settings)],
            **{"output_type": [str, DeferredToolRequests]} | agent_options,
        )

    async def _block_forever(self):
        self._is_blocked.set()
        await asyncio.Event().wait()

    async def _generate_response(self, messages, info):
        step = self._steps.pop(0) if self._steps else None
        if step == "no reply":
            await self._block_forever()
        return ModelResponse([ToolCallPart(step, {}) if step else TextPart("done")])

    async def run_and_cancel(self):
        task = asyncio.create_task(self.agent.run("hi"))
        await self._is_blocked.wait()
        task.cancel()
        await asyncio.wait([task])

    def store_and_query(self):
        """Store the finished spans, and return the runs' outcomes and the calls' names and statuses."""
        connection = store_requests(
            self._db, [encode_spans(self._exporter.get_finished_spans()).SerializeToString()]
        )
        outcomes = connection.sql("SELECT outcome FROM runs")["outcome"].to_list()
        return outcomes, connection.sql("SELECT tool_name, result_status FROM tool_calls").rows()


@pytest.mark.parametrize("include_content", [True, False])
def test_approval_request_pauses_the_run_and_approval_resumes_it(db, include_content):
    instrumented_agent = InstrumentedAgent(db, include_content, "refund")
    paused_result = asyncio.run(instrumented_agent.agent.run("hi"))
    assert instrumented_agent.store_and_query() == ([None], [])
    approvals = DeferredToolResults(approvals={paused_result.output.approvals[0].tool_call_id: True})
    asyncio.run(
        instrumented_agent.agent.run(
            message_history=paused_result.all_messages(), deferred_tool_results=approvals
        )
    )
    assert instrumented_agent.store_and_query() == (["success"], [("refund", "success")])


@pytest.mark.parametrize("include_content", [True, False])
@pytest.mark.parametrize(
    ("blocking_step", "expected"),
    [("hang", (["failure"], [("hang", "cancelled")])), ("no reply", ([None], []))],
)
def test_cancelled_run_is_not_a_success(db, include_content, blocking_step, expected):
    instrumented_agent = InstrumentedAgent(db, include_content, blocking_step)
    asyncio.run(instrumented_agent.run_and_cancel())
    assert instrumented_agent.store_and_query() == expected


@pytest.mark.parametrize("include_content", [True, False])
def test_output_function_is_not_a_call(db, include_content):
    def return_output() -> str:
        return ""

    instrumented_agent = InstrumentedAgent(
        db, include_content, "final_result", output_type=[return_output, DeferredToolRequests]
    )
    asyncio.run(instrumented_agent.agent.run("hi"))
    assert instrumented_agent.store_and_query() == (["success"], [])


def test_tool_timeout_has_timeout_status(db):
    instrumented_agent = InstrumentedAgent(db, True, "late")
    asyncio.run(instrumented_agent.agent.run("hi"))
    assert instrumented_agent.store_and_query() == (["success"], [("late", "timeout")])
