"""The approval step: let an approved call proceed, reject a denied one, and interrupt any other."""

from toolgauge._gateway.approvals.records import create_approval
from toolgauge._gateway.pipeline.state import CallState
from toolgauge._gateway.policy.authorization import DO_NOT_RETRY_ADVICE
from toolgauge._gateway.request import CallRequest
from toolgauge._gateway.result import CallRejectedError, Result
from toolgauge._gateway.tools.options import APPROVAL_LEVELS


async def check_approval(state: CallState, request: CallRequest, dry_run: bool) -> Result | None:
    """Return None if the call may proceed, and otherwise an `interrupted` or a replayed result.

    Unless `dry_run` is set, the approval that an interrupted call needs is stored as pending.

    Raises:
        CallRejectedError: The approval was denied, or the write's key is in use.
    """
    context, runtime, tool = state.context, state.runtime, request.tool
    level = tool.approval(request.kwargs) if callable(tool.approval) else tool.approval
    if level is None:
        return None
    if level not in APPROVAL_LEVELS:
        raise ValueError(f"an approval function must return 'user', 'admin' or None, not {level!r}")
    new_approval = create_approval(context.get_scope(), request, state.proposal, state.call_id, level)
    approval = await runtime.run_blocking(context.approvals.find, new_approval.id) or new_approval
    if approval.state == "approved":
        state.approved_by, state.executor.approved_level = approval.decided_by, level
        return None
    # A call that would not run needs no approval, and a denial must not hide a write that was made.
    if state.idempotency and (result := await state.idempotency.check_key(should_confirm=not dry_run)):
        return result
    if approval.state == "denied":
        reason_suffix = f": {approval.note}" if approval.note else ""
        message = f"{approval.decided_by} denied this call{reason_suffix}."
        raise CallRejectedError("approval_denied", message, DO_NOT_RETRY_ADVICE)
    state.permission = "pending"
    if not dry_run:
        await runtime.run_blocking(context.approvals.add_pending, context.get_scope(), new_approval)
    hint = f"{tool.name} has not run: it needs {level} approval. Tell the user, and wait for the decision."
    return Result("interrupted", hint=hint, approval_id=None if dry_run else new_approval.id)
