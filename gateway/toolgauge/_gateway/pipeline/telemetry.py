"""Emitting the one event of a governed call."""

from typing import Final

from toolgauge._core.digests.call_digests import compute_output_digest
from toolgauge._gateway.pipeline.state import CallState
from toolgauge._gateway.result import OK_STATUSES, Result
from toolgauge._tracing.call_identity import compute_call_identity
from toolgauge._tracing.tool_call import CallRecorder
from toolgauge.event import CALL_ATTRIBUTES, Permission

_STEP_ID: Final = CALL_ATTRIBUTES["step_id"]
_RETRY_COUNT: Final = CALL_ATTRIBUTES["retry_count"]
_TIMEOUT_FLAG: Final = CALL_ATTRIBUTES["timeout_flag"]
_PERMISSION_DECISION: Final = CALL_ATTRIBUTES["permission_decision"]
_INPUT_DIGEST: Final = CALL_ATTRIBUTES["input_digest"]
_OUTPUT_DIGEST: Final = CALL_ATTRIBUTES["output_digest"]

_PERMISSION_BY_REJECTION_CODE: Final[dict[str | None, Permission]] = {
    "permission_denied": "deny",
    "approval_denied": "deny",
    "business_rule": "allow",
}


def emit_call_event(state: CallState, recorder: CallRecorder, result: Result) -> None:
    """Fill in the event's fields from `state` and `result`, and finish `recorder`."""
    proposal, request, executor = state.proposal, state.request, state.executor

    # Text from the application goes through `set_fields`, which redacts and truncates it.
    reason = proposal.reason
    if state.reason_prefix is not None:
        reason = f"{state.reason_prefix}; {reason}" if reason else state.reason_prefix
    if reason or proposal.risk_level or state.approved_by or result.status != "success":
        recorder.set_fields(
            reason=reason,
            risk_level=proposal.risk_level,
            approved_by=state.approved_by,
            error_code=result.error_code,
            degrade_reason=result.degrade_reason,
        )
    if request is not None and request.business_key is not None:
        recorder.set_fields(business_key=request.business_key)
    if state.tool is not None and state.tool.is_write:
        _set_write_fields(state, recorder, result)
    if proposal.step_id is not None:
        recorder.set_fields(step_id=proposal.step_id)

    # Every call has the following values. They need no redaction, so they skip the slower `set_fields`.
    attributes = recorder.attributes
    if proposal.step_id is None and state.step_number:
        attributes[_STEP_ID] = str(state.step_number)
    attributes[_RETRY_COUNT], attributes[_TIMEOUT_FLAG] = executor.retry_count, executor.timed_out
    permission = state.permission
    if result.status == "rejected" and not executor.has_run:
        permission = _PERMISSION_BY_REJECTION_CODE.get(result.error_code, permission)
    if permission is not None:
        attributes[_PERMISSION_DECISION] = permission
    identity = request or compute_call_identity(proposal.arguments)
    if identity.input_digest:
        attributes[_INPUT_DIGEST] = identity.input_digest
    if result.status in OK_STATUSES and (digest := compute_output_digest(result.value, identity.has_secret)):
        attributes[_OUTPUT_DIGEST] = digest

    if result.message:  # The recorder removes the argument values that the message quotes.
        recorder.arguments = proposal.arguments if request is None else (proposal.arguments, request.kwargs)
    recorder.finish(result.status, result.message)


def _set_write_fields(state: CallState, recorder: CallRecorder, result: Result) -> None:
    key = state.request.get_event_key() if state.request else result.idempotency_key
    recorder.set_fields(idempotency_key=key, idempotency_outcome=result.idempotency_outcome)
    if state.idempotency is not None and state.executor.has_run:
        is_retry_safe = state.idempotency.is_retry_safe(state.executor)
        recorder.set_fields(retry_safe=is_retry_safe or None, outcome_unknown=result.outcome_unknown)
