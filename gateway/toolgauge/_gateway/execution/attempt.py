"""Classifying one attempt of a tool: whether it failed, and whether a write took effect."""

from asyncio import CancelledError
from dataclasses import dataclass
from typing import Any, Final, Literal

from toolgauge._core.classification.exceptions import classify_exception
from toolgauge._core.classification.failure import Failure, create_failure_from_code
from toolgauge._core.classification.results import classify_value
from toolgauge._gateway.execution.client_retries import has_ambiguous_prior_failure, has_prior_request
from toolgauge._gateway.execution.write_progress import WriteProgress
from toolgauge._gateway.result import CallFailed, ToolError
from toolgauge._gateway.serialization import to_jsonable
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.validation.validators import JsonSchemaValidator, SchemaValidationError, Validator

# `none`: nothing was written, so the key is released.
# `done`: the result, a success or a failure, is final, so the key is settled and repeats replay it.
# `unknown`: the write may have taken effect, so the key is held.
WriteEffect = Literal["none", "done", "unknown"]

INVALID_OUTPUT_CODE: Final = "invalid_output"


@dataclass(slots=True)
class AttemptOutcome:
    """What the tool returned (`value`) or raised (`error`), and its classification."""

    value: Any = None
    failure: Failure | None = None
    error: BaseException | None = None
    effect: WriteEffect = "none"

    @property
    def should_propagate(self) -> bool:
        """Whether `error` is control flow of a framework or of Python, which the caller must receive."""
        if self.error is None:
            return False
        if self.failure is None or self.failure.status == "interrupted":
            return True
        # A `CancelledError` here came from inside the tool: the caller's own is never captured.
        return not isinstance(self.error, Exception | CancelledError)


def classify_attempt(
    tool: Tool, value: Any, error: BaseException | None, progress: WriteProgress | None
) -> AttemptOutcome:
    """Return the outcome of an attempt that returned `value` or raised `error`. A read has no `progress`."""
    failure = classify_value(value, tool.classify) if error is None else _classify_raised_error(tool, error)
    is_success = failure is None and error is None
    if is_success and tool.output_validator and (failure := _validate_output(tool.output_validator, value)):
        return AttemptOutcome(None, failure, None, "none" if progress is None else "done")
    if progress is None:
        return AttemptOutcome(value, failure, error)
    return AttemptOutcome(value, failure, error, _classify_effect(tool, value, error, failure, progress))


def classify_tool_error(error: ToolError) -> Failure:
    """Return the failure that `error` declares."""
    failure = create_failure_from_code(str(error.code), str(error.message))
    return failure._replace(
        no_effect=error.no_effect,
        transient=error.transient or failure.transient,
        retry_after=error.retry_after,
    )


def _validate_output(validator: Validator, value: Any) -> Failure | None:
    try:
        validator.validate(to_jsonable(value) if isinstance(validator, JsonSchemaValidator) else value)
    except Exception as error:
        details = (
            ", ".join(error.fields) if isinstance(error, SchemaValidationError) else type(error).__name__
        )
        return Failure("error", INVALID_OUTPUT_CODE, f"Its result does not fit its schema ({details}).")
    return None


def _classify_raised_error(tool: Tool, error: BaseException) -> Failure | None:
    """Return None for an exception that is not a failure, such as a framework's handoff."""
    if isinstance(error, ToolError):
        return classify_tool_error(error)
    if isinstance(error, CallFailed) and error.result.status != "interrupted":
        return Failure("error", error.result.error_code, error.result.message or "")
    failure = classify_exception(error)
    if failure is None or failure.status in ("interrupted", "cancelled") or tool.classify_error is None:
        return failure
    return classify_value(error, tool.classify_error) or failure


def _classify_effect(
    tool: Tool, value: Any, error: BaseException | None, failure: Failure | None, progress: WriteProgress
) -> WriteEffect:
    if failure is None:
        return "done" if error is None or isinstance(error, Exception) else "unknown"
    if progress.has_effect:
        return "unknown"
    if failure.status == "interrupted":
        return "none"  # The framework will run the tool again from the start.
    if failure.no_effect:
        return "none"
    if failure.request_refused:
        # A refusal covers one request. An earlier step, retry or redirect may have written.
        is_only_request = tool.single_request and not has_prior_request(value if error is None else error)
        return "none" if is_only_request else "unknown"
    if error is not None and has_ambiguous_prior_failure(error):
        return "unknown"
    is_declared_error = isinstance(error, ToolError) or failure.code in tool.errors
    is_final = failure.status == "error" and not failure.transient and (failure.http_status or 0) < 500
    if isinstance(error, ToolError) and error.__cause__ is not None:
        cause_failure = classify_exception(error.__cause__)
        is_final = is_final and cause_failure is not None and cause_failure.request_refused
    return "done" if is_declared_error and is_final else "unknown"
