"""Converting an attempt's outcome to a `Result`, with a hint that tells the model what to do next."""

import math
from typing import Final

from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._gateway.execution.attempt import INVALID_OUTPUT_CODE, AttemptOutcome, WriteEffect
from toolgauge._gateway.execution.tool_health import is_client_error
from toolgauge._gateway.result import Result
from toolgauge._gateway.serialization import mask_secrets
from toolgauge._gateway.tools.definition import Tool

UNKNOWN_OUTCOME_ADVICE: Final = (
    "It may have taken effect. Do not repeat it under another key or with another tool; "
    "tell the user that it is being checked. "
    "For the developer: the key stays held without proof that nothing was written, which comes from "
    "ToolError(no_effect=True), a confirm function, or a refusal of a tool with single_request=True "
    "whose client neither retries nor follows redirects."
)
_UNAVAILABLE_ADVICE: Final = "Answer without this tool, or tell the user that it is unavailable."
_STATUS_PHRASES: Final = {
    "timeout": "timed out",
    "rate_limited": "is rate limited",
    "rejected": "was not called",
}


def build_result(
    tool: Tool, outcome: AttemptOutcome, effect: WriteEffect, degrade_reason: str | None
) -> Result:
    """Return the result of a call from its last attempt's `outcome` and all its attempts' `effect`."""
    failure = outcome.failure
    if failure is None:
        if degrade_reason is None:
            return Result("success", outcome.value)
        hint = f"A fallback answered, since {tool.name} could not. Say so if it matters to the user."
        return Result("degraded", outcome.value, hint=hint, degrade_reason=degrade_reason)
    if failure.status == "interrupted":
        return Result("interrupted", outcome.value, hint=f"{tool.name} is waiting for a person.")

    # Rounded up, so that a caller that waits this long is not rejected again.
    retry_after = None if failure.retry_after is None else math.ceil(failure.retry_after * 1000) / 1000
    message = shorten_message(failure.message)  # A custom classifier's message may not be masked yet.
    sentences = [
        f"{tool.name} {_STATUS_PHRASES.get(failure.status, 'failed')} ({failure.code}).",
        message if not message or message.endswith((".", "…", "?", "!")) else f"{message}.",
        _select_advice(tool, outcome, failure.code, effect, retry_after),
    ]
    return Result(
        failure.status,
        mask_secrets(outcome.value) if tool.mask else outcome.value,
        failure.code,
        " ".join(filter(None, sentences)),
        message=message,
        retry_after=retry_after,
        outcome_unknown=effect == "unknown",
        exception=outcome.error,
    )


def _select_advice(
    tool: Tool, outcome: AttemptOutcome, code: str | None, effect: WriteEffect, retry_after: float | None
) -> str:
    if effect == "unknown":
        return UNKNOWN_OUTCOME_ADVICE  # Takes precedence, since the tool's advice may be to retry.
    if effect == "done" and code == INVALID_OUTPUT_CODE:
        return "It did take effect, so do not repeat it; tell the user."
    if tool_advice := tool.errors.get(code or ""):
        return tool_advice
    if is_client_error(tool, outcome):
        return "The same call would fail again. Correct it, or tell the user."
    if retry_after is not None:
        return f"Wait {math.ceil(retry_after)} s before calling it again. Until then: {_UNAVAILABLE_ADVICE}"
    return f"Nothing was written. {_UNAVAILABLE_ADVICE}" if tool.is_write else _UNAVAILABLE_ADVICE
