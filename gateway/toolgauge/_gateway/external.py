"""The interface for governing an external tool: one that a framework or an MCP server runs.

An adapter describes the tool once, as an `ExternalTool`, which is not registered with the gateway. It
runs each call as an `ExternalCall`, with a handler that invokes the framework.
"""

from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from toolgauge._gateway.concurrency.runtime import Runtime
from toolgauge._gateway.execution.executor import Handler
from toolgauge._gateway.gateway import Gateway
from toolgauge._gateway.idempotency.records import Write
from toolgauge._gateway.idempotency.replay import serialize_result
from toolgauge._gateway.pipeline.runner import request_call_approval, run_call
from toolgauge._gateway.pipeline.state import CallState
from toolgauge._gateway.result import Proposal, Result
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.governed_tool import ToolState
from toolgauge._gateway.tools.options import ToolOptions
from toolgauge._gateway.validation.validators import PassThroughValidator
from toolgauge._tracing.tool_call import CallRecorder
from toolgauge.event import SideEffect


def _placeholder_function(**arguments: Any) -> None:
    raise RuntimeError("an external tool can be run only through its handler")


def validate_tool_options(options: ToolOptions) -> None:
    """Raise `TypeError` or `ValueError` if `options` are invalid for any external tool."""
    Tool(_placeholder_function, **options)


class _ExternalToolDefinition(Tool):
    """A definition whose function, version and schema come from a framework. See `ExternalTool`."""

    def __init__(
        self,
        options: ToolOptions,
        name: str,
        version: str | None,
        input_schema: Mapping[str, Any] | None,
        function_name: str | None,
        side_effect_hint: SideEffect | None,
        is_prevalidated: bool,
    ) -> None:
        overrides: ToolOptions = {
            "name": name,
            "version": version or "",
            "input_schema": input_schema or {"type": "object"},
        }
        super().__init__(_placeholder_function, **options | overrides)
        self.version = cast(str, version)  # An unknown version stays None in events and results.
        self.function_name = None if function_name == name else function_name
        self.reported_side_effect = self.declared_side_effect or side_effect_hint
        if is_prevalidated or input_schema is None:
            self.signature.validator = PassThroughValidator()


class ExternalTool:
    """A tool that `gateway` governs and a framework runs.

    Args:
        options: The options of `Gateway.tool` that the application declares for it.
        name: The tool's name in policies and events.
        version: The tool's version, if known.
        input_schema: The JSON Schema of the arguments. If it is set, all external tools of `gateway` with
            this name and the same limits share one rate limiter and one circuit breaker. None is for an
            unknown tool, whose arguments are not validated.
        function_name: The framework's name for the tool.
        side_effect_hint: The side effect to record in events if `options` declare none. It does not make
            the tool a write.
        is_prevalidated: Whether the framework has already validated the arguments.

    Raises:
        TypeError: As for `Gateway.tool`.
        ValueError: As for `Gateway.tool`.
    """

    def __init__(
        self,
        gateway: Gateway,
        options: ToolOptions,
        *,
        name: str,
        version: str | None = None,
        input_schema: Mapping[str, Any] | None = None,
        function_name: str | None = None,
        side_effect_hint: SideEffect | None = None,
        is_prevalidated: bool = False,
    ) -> None:
        self.gateway = gateway
        self.definition: Tool = _ExternalToolDefinition(
            options, name, version, input_schema, function_name, side_effect_hint, is_prevalidated
        )
        # A model can invent any number of unknown tools, so their states are not retained.
        shared_state = self._get_shared_state() if input_schema else None
        self.governed_tool = gateway.tools.create_governed_tool(self.definition, shared_state)

    def _get_shared_state(self) -> ToolState:
        tool = self.definition
        limits = repr((tool.rate_limit, tool.concurrency, tool.breaker, tool.timeout))
        return self.gateway.context.external_tool_states.setdefault((tool.name, limits), ToolState(tool))

    async def request_approval(self, runtime: Runtime, proposal: Proposal) -> str | None:
        """Store the approval that `proposal` would wait for, and return its id, or None if it needs none."""
        state = CallState(self.gateway.context, runtime, proposal, self.governed_tool)
        return await request_call_approval(state)

    async def approve_as_user(self, runtime: Runtime, proposal: Proposal, by: str) -> None:
        """Record that the user `by` approved `proposal` in the framework. An admin approval stays pending."""
        if (approval_id := await self.request_approval(runtime, proposal)) is not None:
            with suppress(PermissionError):
                await runtime.run_blocking(self.gateway.context.approvals.approve, approval_id, by, "user")


class ExternalCall:
    """One governed call of an external tool.

    Args:
        handler: Runs the tool, with the validated arguments as keywords, once for each attempt.
        on_abort: Called with an exception that aborts the call, such as a cancellation, before that
            exception is classified for the event.
    """

    def __init__(
        self,
        tool: ExternalTool,
        runtime: Runtime,
        proposal: Proposal,
        handler: Handler,
        on_abort: Callable[[BaseException], None] | None = None,
    ) -> None:
        self._state = CallState(tool.gateway.context, runtime, proposal, tool.governed_tool, handler)
        self._state.on_abort = on_abort

    def run(self) -> Coroutine[Any, Any, Result]:
        """Make the call, with the result and the exceptions of `Gateway.call`."""
        return run_call(self._state)

    @property
    def call(self) -> CallRecorder | None:
        """The recorder of the call's event, once the call has started."""
        return self._state.recorder

    @property
    def write(self) -> Write | None:
        """The record that identifies a write's claim, for `settle_write` and `set_write_active_until`."""
        return None if self._state.idempotency is None else self._state.idempotency.record


def settle_write(gateway: Gateway, write: Write, value: object, *, by: str) -> None:
    """Settle the key of `write` with the result `value`, which arrived after its call had returned.

    It does nothing if the key is already settled, or another call has claimed it. It blocks on the store,
    and may raise `StoreError`.
    """
    repository = gateway.context.repository
    record = repository.read(write.name)
    if record is not None and record.owner == write.owner and record.state != "done":
        repository.settle(record, serialize_result(Result("success", value)), by)


def set_write_active_until(gateway: Gateway, write: Write, active_until: float) -> None:
    """Record that `write`, whose outcome is unknown, may run until the Unix time `active_until`.

    The tool's `confirm_after` counts from that time. It blocks on the store, and may raise `StoreError`.
    """
    repository = gateway.context.repository
    record = repository.read(write.name)
    if record is not None and record.owner == write.owner and record.state == "unknown":
        repository.replace_record(record.name, record.stored_text, replace(record, active_until=active_until))
