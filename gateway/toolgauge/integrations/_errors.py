"""Classify frameworks' exceptions. Only this module sets `no_effect`, which releases a write's key."""

from collections.abc import Collection
from traceback import walk_tb
from typing import Final

from toolgauge._core.classification.exceptions import classify_exception, iter_causes
from toolgauge._core.classification.failure import Failure, get_class_names
from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._gateway.execution.attempt import classify_tool_error
from toolgauge._gateway.result import ToolError

URL_ELICITATION_REQUIRED: Final = -32042
# The JSON-RPC error codes with which an MCP server reports that the tool did not run and asks for a resend.
_RESEND_CODES: Final = {-32020: "header_mismatch", URL_ELICITATION_REQUIRED: "url_elicitation_required"}


def create_argument_failure(error: BaseException, *, is_before_body: bool) -> Failure:
    """Only a validation error from before the tool's body proves that nothing was written."""
    return Failure("error", "invalid_arguments", shorten_message(str(error)), no_effect=is_before_body)


def create_unknown_tool_failure(error: BaseException) -> Failure:
    return Failure("error", "unknown_tool", shorten_message(str(error)), no_effect=True)


def is_raised_within(error: BaseException, packages: Collection[str]) -> bool:
    """Return whether the traceback has only frames of `packages` and toolgauge, so none of a tool's body."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    return {module.partition(".")[0] for module in modules} <= {"toolgauge", *packages}


def classify_wrapped_error(error: BaseException) -> Failure | None:
    """Classify a tool's own exception, which its framework has wrapped in another."""
    return classify_tool_error(error) if isinstance(error, ToolError) else classify_exception(error)


def classify_resend_request(error: BaseException) -> Failure | None:
    """Return a failure with `no_effect` if `error`, from a call to an MCP server, asks for a resend."""
    for cause in iter_causes(error):
        # The MCP SDK lists the tools to validate a result, so an error from that step follows the call.
        if any(frame.f_code.co_name == "validate_tool_result" for frame, _ in walk_tb(cause.__traceback__)):
            return None
        class_names = get_class_names(cause)
        if "MCPError" in class_names and (code := _RESEND_CODES.get(getattr(cause, "code", 0))):
            return Failure("error", code, shorten_message(str(cause)), no_effect=True)
        if {"AuthorizationRequiredError", "PerRequestError"} <= class_names and cause is error:
            return Failure("error", "authorization_required", shorten_message(str(cause)), no_effect=True)
    return None
