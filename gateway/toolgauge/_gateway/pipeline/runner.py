"""The pipeline's entry points: run a call, check it without running it, or request its approval."""

from contextlib import suppress

from toolgauge._core.classification.exceptions import classify_exception
from toolgauge._core.classification.failure import Failure
from toolgauge._core.ids import generate_call_id
from toolgauge._gateway.execution.hints import build_result
from toolgauge._gateway.idempotency.handler import IdempotencyHandler
from toolgauge._gateway.idempotency.stores.protocol import StoreError
from toolgauge._gateway.pipeline.admission import admit_call
from toolgauge._gateway.pipeline.approval import check_approval
from toolgauge._gateway.pipeline.result_metadata import add_result_metadata
from toolgauge._gateway.pipeline.state import CallState
from toolgauge._gateway.pipeline.telemetry import emit_call_event
from toolgauge._gateway.policy.loop_detection import LoopDetector
from toolgauge._gateway.request import CallRequest
from toolgauge._gateway.result import CallRejectedError, Result
from toolgauge._tracing.run import current_run
from toolgauge._tracing.tool_call import CallRecorder


async def run_call(state: CallState) -> Result:
    """Admit and execute the call, and emit exactly one event for it.

    Only the caller's own control flow is raised: cancellation, exit, or a framework's interrupt or handoff.
    """
    context, proposal, tool, executor = state.context, state.proposal, state.tool, state.executor
    call_id = state.call_id = proposal.call_id or generate_call_id()
    if tool is None:
        recorder = CallRecorder(proposal.tool or "(unnamed)", tool_call_id=call_id)
    else:
        recorder = CallRecorder(
            tool.name, tool.version, tool.reported_side_effect, tool.function_name, call_id
        )
    state.recorder, run = recorder, recorder.run
    if run is not None:
        loop_detector = state.loop_detector = run.state.get(context) or run.state.setdefault(
            context, LoopDetector(context.max_steps, context.max_repeats)
        )
        state.step_number = next(loop_detector.step_numbers)

    try:
        with recorder:
            result = await admit_call(state, run)
            if result is None:
                request = state.request
                assert request is not None
                if state.idempotency is None:
                    state.outcome = await executor.execute(request)
                    result = build_result(
                        request.tool, state.outcome, executor.effect, executor.degrade_reason
                    )
                else:
                    result = await _execute_write(state, request, state.idempotency)
    except CallRejectedError as rejection:
        result = rejection.result
    except BaseException as error:
        result = state.write_result or _build_aborted_result(state, error)
        emit_call_event(state, recorder, add_result_metadata(state, result))
        raise
    emit_call_event(state, recorder, add_result_metadata(state, result))

    if (outcome := state.outcome) is None:
        if state.loop_detector is not None and not (tool and tool.polls):
            state.loop_detector.record_skipped_call(result, proposal.arguments)
    elif outcome.error is not None and outcome.should_propagate:
        raise outcome.error
    return result


async def check_call(state: CallState) -> Result:
    """Return the result of the call's checks, or `success` if it would run. Nothing is stored or emitted."""
    try:
        result = await admit_call(state, current_run(), dry_run=True)
    except CallRejectedError as rejection:
        result = rejection.result
    return add_result_metadata(state, result or Result("success"))


async def request_call_approval(state: CallState) -> str | None:
    """Store the approval that the call would wait for, and return its id, or None if it would not wait."""
    if (await check_call(state)).status == "interrupted" and state.request is not None:
        with suppress(CallRejectedError, StoreError):  # The call itself will report these.
            result = await check_approval(state, state.request, dry_run=False)
            return result.approval_id if result else None
    return None


async def _execute_write(state: CallState, request: CallRequest, idempotency: IdempotencyHandler) -> Result:
    """Execute a write whose key is claimed, and store its outcome however it ends."""
    executor = state.executor
    try:
        outcome = state.outcome = await executor.execute(request)
        result = build_result(request.tool, outcome, executor.effect, executor.degrade_reason)
    except BaseException:
        idempotency.record_outcome(executor, None)
        raise
    state.write_result = result
    state.has_claimed_key = executor.has_run
    await state.runtime.run_blocking(idempotency.record_outcome, executor, result)
    if result.outcome_unknown and not outcome.should_propagate:
        result = await idempotency.confirm_outcome() or result
    if result.ok and state.loop_detector is not None:
        state.loop_detector.reset_history()
    return result


def _build_aborted_result(state: CallState, error: BaseException) -> Result:
    """Return the result to record for a call that ends by raising `error`."""
    if state.on_abort is not None:
        state.on_abort(error)
    failure = classify_exception(error) or Failure("cancelled", type(error).__name__)
    is_unknown = state.executor.effect == "unknown"
    return Result(failure.status, None, failure.code, message=failure.message, outcome_unknown=is_unknown)
