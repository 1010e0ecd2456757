"""A real agent of each framework, whose model follows a script.

A script is a list of turns. A turn is a list of `(tool name, arguments)`, or an exception for the model to
raise. After the last turn the model answers "done". Each framework is imported lazily, so that a subprocess
loads only the one that it needs.
"""

import asyncio
import json


class ScriptedAgent:
    """`agent_options` go to the framework's agent. `gateway` and `adapter_options` go to the adapter."""

    def __init__(
        self, functions, script, gateway=None, *, instrumented=True, agent_options=(), **adapter_options
    ):
        self.script = list(script)
        self.call_count = 0
        self.tool_outputs = []  # The tool results in the model's last request, as text.
        self.tool_definitions = None  # The tools in the model's last request.
        adapter_options = {"gateway": gateway, **adapter_options} if instrumented else None
        self.framework_agent = self.build_agent(functions, dict(agent_options), adapter_options)

    def pop_next_calls(self):
        """Return the next turn as a list of (call id, tool name, arguments)."""
        turn = self.script.pop(0) if self.script else []
        if isinstance(turn, Exception):
            raise turn
        first_index, self.call_count = self.call_count, self.call_count + len(turn)
        return [(f"call_{index}", *call) for index, call in enumerate(turn, first_index)]

    def run(self, mode="sync", *args, **options):
        if mode == "sync":
            return self.run_sync(*args, **options)
        return asyncio.run((self.run_async if mode == "async" else self.run_streamed)(*args, **options))


class LangChainAgent(ScriptedAgent):
    def build_model(self):
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult
        from langchain_core.utils.function_calling import convert_to_openai_tool

        class ScriptedChatModel(BaseChatModel):
            model: str = "scripted"

            @property
            def _llm_type(model):
                return "scripted"

            def bind_tools(model, tools, **options):
                self.tool_definitions = [convert_to_openai_tool(tool) for tool in tools]
                return model

            def _generate(model, messages, *args, **options):
                self.tool_outputs = [message.content for message in messages if message.type == "tool"]
                calls = [
                    {"id": call_id, "name": name, "args": arguments}
                    for call_id, name, arguments in self.pop_next_calls()
                ]
                message = AIMessage("" if calls else "done", tool_calls=calls)
                return ChatResult(generations=[ChatGeneration(message=message)])

        return ScriptedChatModel()

    def build_agent(self, functions, agent_options, adapter_options):
        from langchain.agents import create_agent

        from toolgauge.integrations.langchain import instrument

        agent = create_agent(self.build_model(), functions, name="support", **agent_options)
        return agent if adapter_options is None else instrument(agent, **adapter_options)

    def run_sync(self):
        return self.framework_agent.invoke({"messages": ["help"]})["messages"][-1].content

    async def run_async(self):
        return (await self.framework_agent.ainvoke({"messages": ["help"]}))["messages"][-1].content

    async def run_streamed(self):
        states = [
            state
            async for state in self.framework_agent.astream({"messages": ["help"]}, stream_mode="values")
        ]
        return states[-1]["messages"][-1].content


class OpenAIAgent(ScriptedAgent):
    def build_model(self):
        from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

        def build_response(request):
            self.tool_definitions = [
                (tool.name, tool.description, tool.params_json_schema) for tool in request.tools
            ]
            self.tool_outputs = [
                item["output"] for item in request.input if item.get("type") == "function_call_output"
            ]
            model.enqueue(ModelStep.respond(build_response))
            calls = [
                function_call(name, arguments, call_id=call_id)
                for call_id, name, arguments in self.pop_next_calls()
            ]
            return calls or [assistant_message("done")]

        model = ScriptedModel([ModelStep.respond(build_response)])
        model.model = "scripted"
        return model

    def build_agent(self, functions, agent_options, adapter_options):
        from agents import Agent, FunctionTool, function_tool

        from toolgauge.integrations.openai_agents import instrument

        tools = [tool if isinstance(tool, FunctionTool) else function_tool(tool) for tool in functions]
        agent = Agent(name="support", model=self.build_model(), tools=tools, **agent_options)
        return agent if adapter_options is None else instrument(agent, **adapter_options)

    def run_sync(self, input="help", **options):
        from agents import Runner

        self.result = Runner.run_sync(self.framework_agent, input, **options)
        return self.result.final_output

    async def run_async(self, input="help", **options):
        from agents import Runner

        self.result = await Runner.run(self.framework_agent, input, **options)
        return self.result.final_output

    async def run_streamed(self, input="help", **options):
        from agents import Runner

        self.result = Runner.run_streamed(self.framework_agent, input, **options)
        async for _ in self.result.stream_events():
            pass
        return self.result.final_output


class PydanticAIAgent(ScriptedAgent):
    def build_model(self):
        from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
        from pydantic_ai.models.function import DeltaToolCall, FunctionModel

        def record_request(messages, info):
            self.tool_definitions = [
                (tool.name, tool.description, tool.parameters_json_schema) for tool in info.function_tools
            ]
            parts = [part for message in messages for part in message.parts]
            self.tool_outputs = [
                part.model_response_str(wrap_if_error=False)
                for part in parts
                if isinstance(part, ToolReturnPart)
            ]

        async def build_response(messages, info):
            record_request(messages, info)
            calls = [
                ToolCallPart(name, arguments, call_id) for call_id, name, arguments in self.pop_next_calls()
            ]
            return ModelResponse(calls or [TextPart("done")])

        async def stream_response(messages, info):
            record_request(messages, info)
            deltas = {
                index: DeltaToolCall(name, json.dumps(arguments), tool_call_id=call_id)
                for index, (call_id, name, arguments) in enumerate(self.pop_next_calls())
            }
            yield deltas or "done"

        return FunctionModel(build_response, stream_function=stream_response, model_name="scripted")

    def build_agent(self, functions, agent_options, adapter_options):
        from pydantic_ai import Agent

        from toolgauge.integrations.pydantic_ai import Toolgauge

        capabilities = [] if adapter_options is None else [Toolgauge(**adapter_options)]
        return Agent(
            self.build_model(), name="support", tools=functions, capabilities=capabilities, **agent_options
        )

    def run_sync(self, prompt="help", **options):
        self.result = self.framework_agent.run_sync(prompt, **options)
        return self.result.output

    async def run_async(self, prompt="help", **options):
        self.result = await self.framework_agent.run(prompt, **options)
        return self.result.output

    async def run_streamed(self, prompt="help", **options):
        async with self.framework_agent.run_stream(prompt, **options) as self.result:
            return await self.result.get_output()


AGENT_CLASSES = [LangChainAgent, OpenAIAgent, PydanticAIAgent]
RUN_MODES = ["sync", "async", "streamed"]
