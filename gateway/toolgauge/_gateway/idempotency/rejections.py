"""The rejections for a write whose idempotency key is missing, in use or unavailable."""

from toolgauge._core.internal_errors import log_warning
from toolgauge._gateway.execution.hints import UNKNOWN_OUTCOME_ADVICE
from toolgauge._gateway.idempotency.records import Write
from toolgauge._gateway.idempotency.stores.protocol import StoreError
from toolgauge._gateway.result import CallRejectedError
from toolgauge._gateway.tools.definition import Tool


def create_missing_key_rejection(tool: Tool) -> CallRejectedError:
    advice = "Add an idempotency_key that names this action, and keep it the same if you repeat the call."
    if tool.key_rule is not None:
        advice = "Give the arguments that its key is made from."
    message = f"{tool.name} is a write, and has no idempotency key."
    return CallRejectedError("idempotency_key_missing", message, advice)


def create_mismatch_rejection(tool: Tool) -> CallRejectedError:
    return CallRejectedError(
        "idempotency_mismatch",
        f"This key has been used for {tool.name} with other arguments.",
        "To repeat that call, send the same arguments. Only a separate action gets a new key.",
        idempotency_outcome="mismatch",
    )


def create_ambiguous_scope_rejection(tool_name: str) -> CallRejectedError:
    """Log the misconfiguration, and return the rejection for a match in an ambiguous scope."""
    log_warning(
        "a call of %s matches a write in another key scope. One of the two processes skipped "
        "toolgauge.setup(), and several services or environments share the store. Call setup() in every "
        "process before its first write, or pass Gateway(service=, environment=)",
        tool_name,
    )
    return CallRejectedError(
        "idempotency_mismatch",
        f"This call of {tool_name} was already made in another key scope, and one process skipped setup().",
        "Nothing ran again. Do not repeat it under another key; tell the user.",
        idempotency_outcome="mismatch",
    )


def create_in_flight_rejection(record: Write, key: str) -> CallRejectedError:
    """Return the rejection for a call with `key` that conflicts with the unsettled `record`."""
    subject = "This call"
    if record.key != key:
        subject = f"A call for {record.business_key}, under the key {record.key},"
    if record.is_unknown:
        return CallRejectedError(
            "outcome_unknown",
            f"{subject} was already made, and its outcome is not known.",
            UNKNOWN_OUTCOME_ADVICE,
            idempotency_outcome="in_flight",
            outcome_unknown=True,
        )
    return CallRejectedError(
        "in_flight",
        f"{subject} is still running.",
        "Wait, then send that same call with that same key to get its result.",
        idempotency_outcome="in_flight",
        retry_after=1.0,
    )


def create_store_unavailable_rejection(error: StoreError) -> CallRejectedError:
    return CallRejectedError(
        "store_unavailable",
        f"The idempotency store can't be used: {str(error).rstrip('.')}.",
        "This call did nothing. Tell the user that changes can't be made just now.",
        exception=error,
    )
