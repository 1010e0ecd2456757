"""Adding to a `Result` the fields that describe its call: tool, call id, retry count and key."""

from toolgauge._gateway.pipeline.state import CallState
from toolgauge._gateway.result import Result


def add_result_metadata(state: CallState, result: Result) -> Result:
    """Update `result` in place, and return it."""
    tool = state.tool
    result.call_id = state.call_id
    result.retry_count = state.executor.retry_count
    if tool is None:
        result.tool = str(state.proposal.tool)
        return result
    result.tool, result.version, result.mask = tool.name, tool.version, tool.mask
    if tool.is_write:
        result.idempotency_key = state.request.key if state.request else state.proposal.idempotency_key
        if state.has_claimed_key:
            result.idempotency_outcome = "new"
    # After execution, the hint already has the tool's advice.
    if result.status == "rejected" and result.error_code in tool.errors and state.outcome is None:
        result.hint = f"{result.hint} {tool.errors[result.error_code]}"
    return result
