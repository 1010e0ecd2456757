"""The framework-independent part of every adapter: observe or govern one `Invocation`."""

from asyncio import CancelledError
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, Final, NamedTuple

from toolgauge._core.internal_errors import log_internal_error
from toolgauge._gateway.concurrency.runtime import ASYNC_RUNTIME, SYNC_RUNTIME, Runtime, run_coroutine_sync
from toolgauge._gateway.external import ExternalCall, ExternalTool
from toolgauge._gateway.gateway import Gateway
from toolgauge._gateway.result import Result
from toolgauge._gateway.validation.arguments import parse_arguments
from toolgauge._gateway.validation.validators import SchemaValidationError
from toolgauge._tracing.call_identity import compute_call_identity
from toolgauge._tracing.run import current_run
from toolgauge._tracing.tool_call import CallRecorder
from toolgauge.integrations._invocation import AttemptOutput, AttemptRunner, Invocation
from toolgauge.integrations._proposals import build_proposal, record_unknown_outcome
from toolgauge.integrations._run_scope import RunOptions, create_layer_scope
from toolgauge.integrations._tool_resolver import Declarations, ResolvedTool, ToolResolver

# Stands for arguments that are not available. It yields no digest and no business key.
_UNAVAILABLE_ARGUMENTS: Final = object()


class Adapter:
    """Records a framework's tool calls, and passes them through `gateway` if there is one.

    `layer` is the adapter's name in the `toolgauge.layer` attribute of each event.
    """

    def __init__(self, layer: str, gateway: Gateway | None, declarations: Declarations | None) -> None:
        self.resolver = ToolResolver(gateway, declarations)
        self.gateway = gateway
        self._layer = layer

    def call_tool(self, invocation: Invocation) -> Any:
        """Make the call, and return the framework's response."""
        if invocation.tool.is_self_recording:
            return invocation.invoke_tool(invocation.arguments)
        return run_coroutine_sync(self._execute_call(invocation, SYNC_RUNTIME))

    def acall_tool(self, invocation: Invocation) -> Awaitable[Any]:
        """Like `call_tool`, for an invocation whose `invoke_tool` returns an awaitable."""
        if invocation.tool.is_self_recording:
            return invocation.invoke_tool(invocation.arguments)  # type: ignore[no-any-return]
        return self._execute_call(invocation, ASYNC_RUNTIME)

    async def request_approval(self, invocation: Invocation) -> bool:
        """If the call needs an approval, add it to the gateway's pending ones and return True."""
        external_tool = invocation.tool.external_tool
        if external_tool is None or external_tool.definition.approval is None:
            return False
        proposal, _ = build_proposal(invocation, external_tool.definition)
        return await external_tool.request_approval(ASYNC_RUNTIME, proposal) is not None

    def start_recording(self, tool: ResolvedTool, arguments: Any, call_id: str | None) -> CallRecorder:
        """Start the event for a call that does not pass through the gateway."""
        try:
            with suppress(SchemaValidationError):
                arguments = parse_arguments(arguments)
            identity = compute_call_identity(arguments, tool.options.get("business_key"))
        except Exception:  # The key rule is the application's code.
            log_internal_error()
            identity = compute_call_identity(arguments)
        with create_layer_scope(self._layer):
            recorder = CallRecorder(
                tool.name,
                tool_call_id=call_id,
                tool_version=tool.version,
                function_name=None if tool.name == tool.spec.name else tool.spec.name,
                side_effect=tool.side_effect,
                business_key=identity.business_key,
                input_digest=identity.input_digest,
            )
        recorder.arguments, recorder.has_secret = arguments, identity.has_secret
        return recorder

    def start_invalid_call(self, tool_name: str, call_id: str | None) -> CallRecorder:
        """Start the event for a call that the framework itself rejects before it reaches a tool."""
        if (tool := self.resolver.get_cached_tool(tool_name)) is not None:
            return self.start_recording(tool, _UNAVAILABLE_ARGUMENTS, call_id)
        with create_layer_scope(self._layer):
            return CallRecorder(tool_name, tool_call_id=call_id)

    def finish_invalid_call(self, recorder: CallRecorder, error_code: str, message: str) -> None:
        recorder.finish("error" if self.gateway is None else "rejected", message, error_code=error_code)

    def record_unknown_tool(self, tool_name: str, call_id: str | None) -> None:
        recorder = self.start_invalid_call(tool_name, call_id)
        self.finish_invalid_call(recorder, "unknown_tool", f"There is no tool {tool_name!r}.")

    async def _execute_call(self, invocation: Invocation, runtime: Runtime) -> Any:
        runner = AttemptRunner(invocation)
        try:
            if (external_tool := invocation.tool.external_tool) is None:
                return await self._observe_call(invocation, runner, runtime)
            result = await self._govern_call(invocation, external_tool, runner, runtime)
            return _convert_result(invocation, result, runner.last_output)
        finally:
            runner.clear_annotations()

    async def _observe_call(self, invocation: Invocation, runner: AttemptRunner, runtime: Runtime) -> Any:
        tool, arguments = invocation.tool, invocation.arguments
        recorder = invocation.recorder = self.start_recording(tool, arguments, invocation.call_id)
        try:
            with recorder:
                if runtime is SYNC_RUNTIME:
                    value = runner.run_attempt(arguments)
                else:
                    value = await runner.arun_attempt(arguments)
        except GeneratorExit:
            recorder.finish("cancelled", error_code="GeneratorExit")
            raise
        except BaseException as error:
            recorder.finish_with_exception(error)
            raise
        recorder.finish_with_result(value, tool.options.get("classify"))
        return runner.last_output and runner.last_output.response

    async def _govern_call(
        self, invocation: Invocation, external_tool: ExternalTool, runner: AttemptRunner, runtime: Runtime
    ) -> Result:
        proposal, write_identity = build_proposal(invocation, external_tool.definition)
        if external_tool.definition.approval is not None and invocation.is_approved():
            # The framework's approval counts as the user's. An admin can approve only through the gateway.
            run = current_run()
            approver = str((run and run.injected.get("user")) or "user")
            await external_tool.approve_as_user(runtime, proposal, approver)
        handler = runner.run_with_keywords if runtime is SYNC_RUNTIME else runner.arun_with_keywords
        # A framework's timeout arrives as a cancellation, outside the handler, so it needs `on_abort`.
        external_call = ExternalCall(
            external_tool, runtime, proposal, handler, on_abort=runner.annotate_error
        )
        try:
            with create_layer_scope(self._layer):
                result = await external_call.run()
        except CancelledError:
            record_unknown_outcome(proposal, write_identity)
            raise
        finally:
            invocation.recorder, invocation.write = external_call.call, external_call.write
        if result.outcome_unknown:
            record_unknown_outcome(proposal, write_identity)
        return result


class AdapterBinding(NamedTuple):
    """The arguments of `instrument`, as stored on an instrumented agent or graph."""

    adapter: Adapter
    run_options: RunOptions


def _convert_result(invocation: Invocation, result: Result, last_output: AttemptOutput | None) -> Any:
    """Return the framework's response for the gateway's `result`, or raise what the framework expects."""
    if result.approval_id is not None:
        return invocation.pause_for_approval(result)
    if result.status == "degraded":
        return invocation.build_degraded_response(result)
    if result.ok:
        if last_output is not None and last_output.value is result.value:
            return last_output.response
        return invocation.build_response(result.value)
    # The tool's own failure reaches the framework unchanged, unless the model must be told not to retry.
    if result.status != "rejected" and not result.outcome_unknown:
        if result.exception is not None:
            raise result.exception
        if last_output is not None and result.error_code not in ("invalid_output", "timeout"):
            return last_output.response
    return invocation.report_failure(result)
