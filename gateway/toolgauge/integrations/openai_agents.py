"""The adapter for the OpenAI Agents SDK: `instrument(agent)` observes, and with a gateway it governs."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from toolgauge._gateway.gateway import Gateway
from toolgauge.integrations._adapter import Adapter, AdapterBinding
from toolgauge.integrations._extras import require_extra
from toolgauge.integrations._run_scope import RunOptions
from toolgauge.integrations._tool_resolver import Declarations

with require_extra("openai-agents"):
    from agents import Agent, FunctionTool, Handoff

    from toolgauge.integrations._openai_agents_runs import BINDING_ATTRIBUTE, install_runner
    from toolgauge.integrations._openai_agents_tools import (
        WRAPPER_ATTRIBUTE,
        build_tool_spec,
        instrument_tool,
        intercept_mcp_results,
    )

__all__ = ["instrument"]

AgentT = TypeVar("AgentT", bound=Agent[Any])


def instrument(
    agent: AgentT,
    gateway: Gateway | None = None,
    *,
    tools: Declarations | None = None,
    run: RunOptions = None,
) -> AgentT:
    """Record an agent's runs and its function and MCP tool calls, and govern the calls if there is a gateway.

    Runs are recorded by wrapping the Agents SDK's default runner.

    Args:
        agent: The agent. It is modified in place, as are the agents that it hands off to or uses as tools.
        gateway: The gateway that governs the calls. With None, they are only recorded.
        tools: A mapping from a tool name or glob pattern to options as for `Gateway.tool`. Without a
            gateway, only the options of `observe` are allowed.
        run: Arguments for `toolgauge.run`, or a function that takes the run's `context` and returns them.

    Returns:
        `agent`.

    Raises:
        TypeError: If `agent` or `gateway` has the wrong type, or `tools` has an unsupported option.
        ValueError: If an option in `tools` is invalid, or declares a write and `gateway` has no store.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"agent must be an agents.Agent, got {agent!r}")
    adapter = Adapter("openai-agents", gateway, tools)
    instrumented_agents = _AgentInstrumenter(AdapterBinding(adapter, run)).instrument_agent(agent)
    specs = [
        build_tool_spec(tool)
        for instrumented_agent in instrumented_agents
        for tool in instrumented_agent.tools
        if isinstance(tool, FunctionTool)
    ]
    has_mcp_servers = any(instrumented_agent.mcp_servers for instrumented_agent in instrumented_agents)
    adapter.resolver.validate_tools(specs, is_complete_list=not has_mcp_servers)
    install_runner()
    return agent


class _AgentInstrumenter:
    """Instruments an agent and every agent that is reachable from it."""

    def __init__(self, binding: AdapterBinding) -> None:
        self._binding = binding
        # Tool name -> (the original's attributes when it was copied, the instrumented copy).
        self._tool_cache: dict[str, tuple[dict[str, Any], FunctionTool]] = {}

    def instrument_agent(self, agent: Any) -> list[Any]:
        """Return the agents that were instrumented, starting with `agent`."""
        base: Any = type(agent).__base__ if hasattr(agent, BINDING_ATTRIBUTE) else type(agent)

        async def get_all_tools(agent: Any, run_context: Any) -> list[Any]:
            self._instrument_linked_agents(agent)  # The application may have added some since.
            for server in agent.mcp_servers:
                intercept_mcp_results(server)
            tools = await base.get_all_tools(agent, run_context)
            return [self._get_tool_copy(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

        # A subclass, unlike an instance attribute, survives `agent.clone()`.
        members = {
            BINDING_ATTRIBUTE: self._binding,
            "get_all_tools": get_all_tools,
            "__module__": base.__module__,
        }
        agent.__class__ = type(base.__name__, (base,), members)
        return [agent, *self._instrument_linked_agents(agent)]

    def _instrument_linked_agent(self, agent: Any) -> list[Any]:
        """An agent that is instrumented already keeps its binding, unless only the new one has a gateway."""
        binding: AdapterBinding | None = getattr(agent, BINDING_ATTRIBUTE, None)
        if binding is not None and (binding.adapter.gateway or not self._binding.adapter.gateway):
            return []
        return self.instrument_agent(agent)

    def _instrument_linked_agents(self, agent: Any) -> list[Any]:
        """Instrument the agents that `agent` uses as tools or hands off to."""
        linked_agents = [getattr(tool, "_agent_instance", None) for tool in agent.tools]
        for handoff in agent.handoffs:
            if not isinstance(handoff, Handoff):
                linked_agents.append(handoff)
            elif handoff._agent_ref is not None:
                linked_agents.append(handoff._agent_ref())
            elif not hasattr(handoff.on_invoke_handoff, WRAPPER_ATTRIBUTE):
                handoff.on_invoke_handoff = self._wrap_dynamic_handoff(handoff.on_invoke_handoff)
        instrumented_agents = []
        for linked_agent in linked_agents:
            if isinstance(linked_agent, Agent):
                instrumented_agents += self._instrument_linked_agent(linked_agent)
        return instrumented_agents

    def _wrap_dynamic_handoff(self, select_agent: Callable[..., Any]) -> Any:
        @wraps(select_agent)
        async def on_invoke_handoff(*args: Any) -> Any:
            self._instrument_linked_agent(agent := await select_agent(*args))
            return agent

        setattr(on_invoke_handoff, WRAPPER_ATTRIBUTE, True)
        return on_invoke_handoff

    def _get_tool_copy(self, tool: FunctionTool) -> FunctionTool:
        """Return the cached instrumented copy, or a new one if `tool` has changed."""
        cached_attributes, tool_copy = self._tool_cache.get(tool.qualified_name, (None, tool))
        if cached_attributes != vars(tool):
            tool_copy = instrument_tool(self._binding.adapter, tool)
            self._tool_cache[tool.qualified_name] = vars(tool).copy(), tool_copy
        return tool_copy
