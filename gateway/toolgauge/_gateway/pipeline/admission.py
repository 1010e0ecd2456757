"""The checks that a call must pass before its tool runs, in their fixed order."""

from toolgauge._core.classification.exceptions import classify_exception
from toolgauge._gateway.idempotency.handler import IdempotencyHandler
from toolgauge._gateway.idempotency.rejections import create_store_unavailable_rejection
from toolgauge._gateway.idempotency.stores.protocol import StoreError
from toolgauge._gateway.pipeline.approval import check_approval
from toolgauge._gateway.pipeline.state import CallState
from toolgauge._gateway.policy.authorization import authorize_request
from toolgauge._gateway.policy.business_rules import check_business_rules
from toolgauge._gateway.policy.rejections import (
    create_check_failed_rejection,
    create_unregistered_tool_rejection,
)
from toolgauge._gateway.request import CallRequest
from toolgauge._gateway.result import CallRejectedError, Result
from toolgauge._tracing.run import Run


async def admit_call(state: CallState, run: Run | None, dry_run: bool = False) -> Result | None:
    """Run the checks, and claim the key of a write unless `dry_run` is set.

    Returns:
        None if the tool may run. Otherwise a replayed result, or an `interrupted` one for an approval.

    Raises:
        CallRejectedError: A check failed or raised an exception.
    """
    context, proposal, loop_detector = state.context, state.proposal, state.loop_detector
    try:
        if loop_detector is not None:
            loop_detector.check_step_limit(state.step_number)
        if state.rejection is not None:
            raise state.rejection
        if state.governed_tool is None:
            raise create_unregistered_tool_rejection(context.tools, proposal, context.allow, run)
        request = CallRequest(state.governed_tool, proposal.arguments, proposal.idempotency_key, run)
        state.request, tool = request, request.tool
        authorize_request(request, context.allow)
        if tool.rules:
            await check_business_rules(request, state.runtime)
        state.permission = "allow"
        if tool.is_write:
            state.idempotency = _create_idempotency_handler(state, request)
        if tool.approval is not None and (result := await check_approval(state, request, dry_run)):
            return result
        if state.idempotency is not None:
            if dry_run:
                return await state.idempotency.check_key(should_confirm=False)
            if result := await state.idempotency.acquire_key():
                return result
            state.has_claimed_key = True
        if loop_detector is not None and not tool.polls and request.content_digest is not None:
            loop_detector.check_repeat_limit(tool.name, request.content_digest + (request.key or ""))
        return None
    except BaseException as error:
        await _withdraw_claim(state, error)
        if isinstance(error, StoreError):
            raise create_store_unavailable_rejection(error) from None
        if isinstance(error, Exception) and not isinstance(error, CallRejectedError):
            # A framework's handoff or interrupt propagates.
            failure = classify_exception(error)
            if failure is not None and failure.status != "interrupted":
                tool_name = state.tool.name if state.tool else "a call"
                raise create_check_failed_rejection(tool_name, error) from None
        raise


def _create_idempotency_handler(state: CallState, request: CallRequest) -> IdempotencyHandler:
    context = state.context
    return IdempotencyHandler(
        context.repository, context.lease_renewer, context.get_scope(), request, state.runtime, context.clock
    )


async def _withdraw_claim(state: CallState, error: BaseException) -> None:
    if state.idempotency is None:
        return
    state.has_claimed_key = False
    if isinstance(error, Exception):
        await state.runtime.run_blocking(state.idempotency.claim.withdraw)
    else:  # A task that is being cancelled cannot rely on another `await`.
        state.idempotency.claim.withdraw()
