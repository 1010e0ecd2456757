"""Create copies of LangChain tools whose `run` and `arun` go through an `Adapter`."""

import json
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import fields
from functools import cache, lru_cache, partial
from traceback import walk_tb
from typing import Any, Final, NamedTuple, cast

from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as create_tool
from langchain_core.tools.base import _format_output
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command, interrupt

from toolgauge._core.classification.exceptions import FAILURE_ATTRIBUTE
from toolgauge._core.classification.failure import Failure
from toolgauge._gateway.result import CallFailed, Result
from toolgauge.integrations._adapter import Adapter
from toolgauge.integrations._errors import create_argument_failure
from toolgauge.integrations._invocation import Invocation, generate_invocation_id
from toolgauge.integrations._tool_resolver import ResolvedTool, ToolSpec

# The attribute of an instrumented tool that holds its `_ToolBinding`.
_BINDING_ATTRIBUTE: Final = "_toolgauge_binding"
_COMMAND_FIELDS: Final = {field.name for field in fields(Command)}
_MAX_PARSED_JSON_LENGTH: Final = 16_384
# The graph state of the node that is calling a tool.
_node_state: ContextVar[Any] = ContextVar("toolgauge-langgraph-state", default=None)
# Holds one marker from just before an instrumented tool starts until its `on_tool_start` callback. It is a
# list so that the callback can consume the marker from a copy of the context.
_start_markers: ContextVar[list[bool] | None] = ContextVar("toolgauge-langchain-start-markers", default=None)
# Collects the current call's argument error, which `handle_validation_error` turns into a message.
_argument_errors: ContextVar[list[Exception]] = ContextVar("toolgauge-langchain-argument-errors")


class _ToolBinding(NamedTuple):
    adapter: Adapter
    tool: ResolvedTool
    is_model_argument: Callable[[str], bool]  # False for an argument that LangChain injects.


def consume_start_marker() -> bool:
    """Return whether the tool that is starting is an instrumented copy, which records its own call."""
    markers = _start_markers.get()
    return bool(markers and markers.pop())


def instrument_tool(adapter: Adapter, tool: Any) -> tuple[BaseTool, ToolSpec]:
    """Return an instrumented copy of a tool or function, and its spec."""
    tool = tool if isinstance(tool, BaseTool) else create_tool(tool)
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    schema = convert_to_openai_tool(tool)["function"].get("parameters")
    spec = ToolSpec(tool.name, schema, tool.description, function)
    binding: _ToolBinding | None = getattr(tool, _BINDING_ATTRIBUTE, None)
    if binding is not None and not adapter.resolver.should_override(binding.adapter.resolver, tool.name):
        return tool, spec
    tool_copy = tool.model_copy()
    if binding is None:
        object.__setattr__(tool_copy, "__class__", _create_instrumented_class(cast(Any, type(tool))))
    is_model_argument = lru_cache(256)(lambda name: bool(tool._filter_injected_args({name: None})))
    vars(tool_copy)[_BINDING_ATTRIBUTE] = _ToolBinding(
        adapter, adapter.resolver.resolve_tool(spec), is_model_argument
    )
    return tool_copy, spec


@cache
def _create_instrumented_class(base: Any) -> Any:
    def run(self: Any, tool_input: Any, *args: Any, **options: Any) -> Any:
        binding = getattr(self, _BINDING_ATTRIBUTE)
        invocation = _LangChainInvocation(
            binding, self.name, partial(base.run, self), tool_input, args, options
        )
        return binding.adapter.call_tool(invocation)

    async def arun(self: Any, tool_input: Any, *args: Any, **options: Any) -> Any:
        binding = getattr(self, _BINDING_ATTRIBUTE)
        invocation = _AsyncLangChainInvocation(
            binding, self.name, partial(base.arun, self), tool_input, args, options
        )
        return await binding.adapter.acall_tool(invocation)

    def parse_input(self: Any, *args: Any, **options: Any) -> Any:
        try:
            return base._to_args_and_kwargs(self, *args, **options)
        except Exception as error:
            _argument_errors.get([]).append(error)
            raise

    members = {"run": run, "arun": arun, "_to_args_and_kwargs": parse_input, "__module__": base.__module__}
    return type(base)(base.__name__, (base,), members)


def create_tool_node_hooks(adapter: Adapter) -> tuple[Any, Any]:
    """Return a `ToolNode`'s sync and async hooks, which cover unknown tools and those added by middleware."""

    def prepare_request(request: Any) -> Any:
        _node_state.set(request.state)  # Each call runs in its own context, so no reset is needed.
        if request.tool is None:
            adapter.record_unknown_tool(request.tool_call["name"], request.tool_call["id"])
        elif not hasattr(request.tool, _BINDING_ATTRIBUTE):
            return request.override(tool=instrument_tool(adapter, request.tool)[0])
        return request

    def wrap_tool_call(request: Any, execute: Any) -> Any:
        return execute(prepare_request(request))

    async def awrap_tool_call(request: Any, execute: Any) -> Any:
        return await execute(prepare_request(request))

    return wrap_tool_call, awrap_tool_call


def extract_message_value(response: Any) -> Any:
    """Recover the tool's return value from a successful `ToolMessage`. Return any other response as it is."""
    if type(response) is not ToolMessage or response.status == "error" or response.artifact is not None:
        return response
    content = response.content
    if isinstance(content, str) and content[:1] == "{" and len(content) <= _MAX_PARSED_JSON_LENGTH:
        with suppress(ValueError, RecursionError):
            return json.loads(content)
    return content


def classify_input_error(error: BaseException) -> Failure | None:
    """Return a failure with `no_effect` if LangChain raised `error` while parsing the tool's input."""
    function_names = {frame.f_code.co_name for frame, _ in walk_tb(error.__traceback__)}
    # The same error from inside the tool's body may follow a write.
    if "_to_args_and_kwargs" in function_names and function_names.isdisjoint(("_run", "_arun")):
        return create_argument_failure(error, is_before_body=True)
    return None


class _LangChainInvocation(Invocation):
    def __init__(
        self,
        binding: _ToolBinding,
        tool_name: str,
        base_run: Callable[..., Any],
        tool_input: Any,
        args: tuple[Any, ...],
        options: dict[str, Any],
    ) -> None:
        self._tool_name, self._base_run, self._tool_input = tool_name, base_run, tool_input
        self._args, self._options = args, options
        self._argument_errors: list[Exception] = []
        if isinstance(tool_input, dict):
            arguments = {name: value for name, value in tool_input.items() if binding.is_model_argument(name)}
        else:
            argument_names = (binding.tool.spec.schema or {}).get("properties") or ["input"]
            arguments = {next(iter(argument_names)): tool_input}
        super().__init__(binding.tool, arguments, options.get("tool_call_id"))

    def _build_tool_input(self, arguments: Any) -> Any:
        if arguments is self.arguments or not isinstance(self._tool_input, dict):
            return self._tool_input
        injected = {name: value for name, value in self._tool_input.items() if name not in self.arguments}
        return arguments | injected

    def invoke_tool(self, arguments: Any) -> Any:
        marker_token, errors_token = _start_markers.set([True]), _argument_errors.set(self._argument_errors)
        try:
            return self._base_run(self._build_tool_input(arguments), *self._args, **self._options)
        finally:
            _start_markers.reset(marker_token)
            _argument_errors.reset(errors_token)

    def _get_thread_and_step_ids(self) -> tuple[object, object]:
        metadata = (self._options.get("config") or {}).get("metadata") or {}
        return metadata.get("thread_id"), metadata.get("langgraph_checkpoint_ns")

    def get_invocation_id(self) -> object:
        """A resume repeats the step. Prefer the model's message id, which survives a state update too."""
        thread_id, step_id = self._get_thread_and_step_ids()
        state = _node_state.get()
        messages = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
        for message in reversed(messages if thread_id and isinstance(messages, list) else []):
            if any(call["id"] == self.call_id for call in getattr(message, "tool_calls", ())) and message.id:
                return str(thread_id), message.id, self.call_id
        return (str(thread_id), step_id, self.call_id) if step_id else generate_invocation_id()

    def classify_error(self, error: BaseException) -> Failure | None:
        return classify_input_error(error)

    def extract_value(self, response: Any) -> Any:
        if not self._argument_errors:
            return extract_message_value(response)
        error = self._argument_errors.pop()
        vars(error)[FAILURE_ATTRIBUTE] = create_argument_failure(error, is_before_body=True)
        return error

    def build_response(self, value: Any) -> Any:
        if isinstance(value, dict) and value.keys() == _COMMAND_FIELDS:
            update = value["update"]
            if isinstance(update, dict) and isinstance(update.get("messages"), list):
                messages = convert_to_messages(update["messages"])
                update = update | {"messages": [self._replace_call_id(message) for message in messages]}
            return Command(**value | {"update": update})
        return _format_output(self._replace_call_id(value), None, self.call_id, self._tool_name, "success")

    def _replace_call_id(self, message: Any) -> Any:
        """Give a replayed `ToolMessage` of this tool the id of the current call."""
        if isinstance(message, ToolMessage) and self.call_id and message.name in (None, self._tool_name):
            return message.model_copy(update={"tool_call_id": self.call_id})
        return message

    def report_failure(self, result: Result) -> Any:
        if self.call_id is None:  # The caller is code, which would mistake the text for the tool's result.
            raise CallFailed(result) from result.exception
        return ToolMessage(result.to_json(), tool_call_id=self.call_id, name=self._tool_name, status="error")

    def pause_for_approval(self, result: Result) -> Any:
        if self._get_thread_and_step_ids()[1] is None:
            return self.report_failure(result)
        # `interrupt` returns each earlier resume value before it raises. None of them is the approval.
        while True:
            interrupt({"approval_id": result.approval_id, "tool": result.tool, "arguments": self.arguments})


class _AsyncLangChainInvocation(_LangChainInvocation):
    async def invoke_tool(self, arguments: Any) -> Any:
        _start_markers.set(markers := [True])
        _argument_errors.set(self._argument_errors)
        try:
            return await self._base_run(self._build_tool_input(arguments), *self._args, **self._options)
        finally:
            markers.clear()
