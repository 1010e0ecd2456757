"""The adapter for LangChain and LangGraph: `instrument(agent)` observes, and with a gateway it governs."""

import copy
from collections.abc import Sequence
from typing import Any, Final, TypeVar, overload

from toolgauge._gateway.gateway import Gateway
from toolgauge.integrations._adapter import Adapter
from toolgauge.integrations._extras import require_extra
from toolgauge.integrations._run_scope import RunOptions
from toolgauge.integrations._tool_resolver import Declarations, ToolSpec

with require_extra("langchain"):
    from langchain_core.tools import BaseTool
    from langgraph.prebuilt.tool_node import ToolNode, _default_handle_tool_errors
    from langgraph.pregel import Pregel

    from toolgauge.integrations._langchain_runs import add_run_tracking
    from toolgauge.integrations._langchain_tools import create_tool_node_hooks, instrument_tool

__all__ = ["instrument"]

GraphT = TypeVar("GraphT", bound=Pregel[Any, Any, Any, Any])

# The attribute of an instrumented `ToolNode` that holds the application's own hooks.
_ORIGINAL_HOOKS_ATTRIBUTE: Final = "_toolgauge_original_hooks"


@overload
def instrument(
    agent: GraphT,
    gateway: Gateway | None = None,
    *,
    tools: Declarations | None = None,
    run: RunOptions = None,
) -> GraphT: ...
@overload
def instrument(
    agent: Sequence[Any], gateway: Gateway | None = None, *, tools: Declarations | None = None
) -> list[BaseTool]: ...
def instrument(
    agent: Any, gateway: Gateway | None = None, *, tools: Declarations | None = None, run: RunOptions = None
) -> Any:
    """Record the runs and tool calls of a compiled graph, and govern the calls if there is a gateway.

    Args:
        agent: A compiled graph, or a list of tools or functions. It is not modified.
        gateway: The gateway that governs the calls. With None, they are only recorded.
        tools: A mapping from a tool name or glob pattern to options as for `Gateway.tool`. Without a
            gateway, only the options of `observe` are allowed.
        run: Arguments for `toolgauge.run`, or a function that takes the invocation's `config` and
            returns them. It applies only to a graph.

    Returns:
        An instrumented copy of the graph, or a list of instrumented copies of the tools, which are
        recorded or governed wherever they are called.

    Raises:
        TypeError: If `agent` or `gateway` has the wrong type, or `tools` has an unsupported option.
        ValueError: If an option in `tools` is invalid, or declares a write and `gateway` has no store.
    """
    instrumenter = _GraphInstrumenter(Adapter("langchain", gateway, tools))
    if isinstance(agent, Pregel):
        instrumented = add_run_tracking(instrumenter.copy_graph(agent), instrumenter.adapter, run)
    elif isinstance(agent, list | tuple):
        instrumented = [instrumenter.copy_tool(tool) for tool in agent]
    else:
        raise TypeError(f"agent must be a compiled graph or a list of tools, got {agent!r}")
    instrumenter.adapter.resolver.validate_tools(instrumenter.specs)
    return instrumented


class _GraphInstrumenter:
    """Copies a graph with every tool instrumented, and collects the tools' specs."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.specs: list[ToolSpec] = []

    def copy_tool(self, tool: Any) -> BaseTool:
        tool_copy, spec = instrument_tool(self.adapter, tool)
        self.specs.append(spec)
        return tool_copy

    def copy_graph(self, graph: Any) -> Any:
        nodes = dict(graph.nodes)
        for name, node in nodes.items():
            if (runnable := self._copy_runnable(node.bound)) is not node.bound:
                nodes[name] = node.copy({"bound": runnable})
        return graph.copy({"nodes": nodes})

    def _copy_runnable(self, runnable: Any) -> Any:
        """Return `runnable` itself if it contains no `ToolNode` or subgraph."""
        if isinstance(runnable, ToolNode):
            return self._copy_tool_node(runnable)
        if isinstance(runnable, Pregel):
            return self.copy_graph(runnable)
        # `with_fallbacks` and `with_retry` wrap a node in another runnable.
        for attribute in ("runnable", "bound"):
            inner = vars(runnable).get(attribute)
            if inner is not None and (inner_copy := self._copy_runnable(inner)) is not inner:
                return runnable.model_copy(update={attribute: inner_copy})
        return runnable

    def _copy_tool_node(self, original: ToolNode) -> ToolNode:
        node: Any = copy.copy(original)
        node.func, node.afunc = node._func, node._afunc  # Rebind them from the original to the copy.
        node._tools_by_name = {name: self.copy_tool(tool) for name, tool in original.tools_by_name.items()}
        application_hook, application_async_hook = vars(node).setdefault(
            _ORIGINAL_HOOKS_ATTRIBUTE, (node._wrap_tool_call, node._awrap_tool_call)
        )
        # A node with any hook handles every exception, not only the types in `handle_tool_errors`.
        # Add hooks only where that changes nothing.
        error_handler = node._handle_tool_errors
        has_no_type_filter = (
            isinstance(error_handler, bool | str) or error_handler is _default_handle_tool_errors
        )
        if application_hook or application_async_hook or has_no_type_filter:
            adapter_hook, adapter_async_hook = create_tool_node_hooks(self.adapter)
            node._wrap_tool_call = _chain_hooks(application_hook, adapter_hook)
            # Under asyncio, a node that has only a sync hook runs that one.
            if application_async_hook or not application_hook:
                node._awrap_tool_call = _chain_hooks(application_async_hook, adapter_async_hook)
        return node  # type: ignore[no-any-return]


def _chain_hooks(application_hook: Any, adapter_hook: Any) -> Any:
    """Run the application's middleware first, so that the gateway checks the final request."""
    if application_hook is None:
        return adapter_hook
    return lambda request, execute: application_hook(
        request, lambda final_request: adapter_hook(final_request, execute)
    )
