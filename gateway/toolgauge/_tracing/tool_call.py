"""Recording one tool call as exactly one event. `observe`, the gateway and the adapters all use this.

call = CallRecorder("refund", tool_version="2", side_effect="write_high")
with call:  # Optional: spans started in the block become children of the call.
    value = refund(**arguments)
call.finish_with_result(value)
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Final, TypedDict, Unpack

from opentelemetry import trace

from toolgauge import event
from toolgauge._core.classification.exceptions import classify_exception
from toolgauge._core.classification.failure import Classifier, Failure
from toolgauge._core.classification.results import classify_value
from toolgauge._core.digests.call_digests import compute_output_digest
from toolgauge._core.internal_errors import log_internal_error
from toolgauge._core.redaction.keys import KEY_COLUMNS, redact_key
from toolgauge._core.redaction.messages import FREE_TEXT_COLUMNS
from toolgauge._core.span_record import Attributes
from toolgauge._core.truncation import MAX_TEXT_LENGTH, to_bounded_text
from toolgauge._tracing.context import ContextScope, SdkContext, current_sdk_context, get_context_state
from toolgauge._tracing.event_redaction import redact_event_error, redact_event_key, redact_event_text
from toolgauge._tracing.run import Run, find_run
from toolgauge._tracing.span import Span
from toolgauge.event import CALL_ATTRIBUTES


class CallFields(TypedDict, total=False):
    """The optional fields of an event, named after the columns of `tool_calls`. None omits a field."""

    step_id: str | None
    model: str | None
    error_code: str | None
    degrade_reason: str | None
    retry_count: int | None
    timeout_flag: bool | None
    retry_safe: bool | None
    outcome_unknown: bool | None
    permission_decision: event.Permission | None
    reason: str | None
    risk_level: str | None
    approved_by: str | None
    idempotency_key: str | None
    idempotency_outcome: event.IdempotencyOutcome | None
    business_key: str | None
    input_digest: str | None
    output_digest: str | None


_CALL_ID_ATTRIBUTE: Final = CALL_ATTRIBUTES["tool_call_id"]
_STATUS_ATTRIBUTE: Final = CALL_ATTRIBUTES["result_status"]
_FIELD_REDACTORS: Final[dict[str, Callable[[Any], str]]] = {
    **dict.fromkeys(FREE_TEXT_COLUMNS, redact_event_text),
    **dict.fromkeys(KEY_COLUMNS, redact_event_key),
    # The user's redactor is not applied, because the collector derives a call's cause from its code.
    "error_code": redact_key,
}
_NON_ERROR_STATUSES: Final = frozenset({"success", "degraded", "interrupted"})


class CallRecorder(ContextScope):
    """The span of one tool call, which starts on construction in the current run. No method raises.

    As a context manager it makes the call the current span; a generator re-enters it for each step. Enter it
    in one thread at a time, and give a worker thread `contextvars.copy_context()` from inside the block.
    Any thread may finish it.

    Attributes:
        run: The run to which the call belongs.
        arguments: The arguments by name, or their JSON text. They are only used to redact an error message.
        has_secret: Whether an argument looks like a secret, which the result may repeat.
        attributes: The span's attributes. Values that the SDK generated may be assigned directly; text from
            a user must go through `set_fields`, which redacts and truncates it.
    """

    __slots__ = ("_open_spans", "arguments", "attributes", "has_secret", "run")

    def __init__(
        self,
        tool_name: str,
        tool_version: str | None = None,
        side_effect: event.SideEffect | None = None,
        function_name: str | None = None,
        tool_call_id: str | None = None,
        **fields: Unpack[CallFields],
    ) -> None:
        self.run: Run | None = None
        self.arguments: object = None
        self.has_secret = False
        self.attributes: Attributes = {}
        # Contains the span until the call finishes. `list.pop` is atomic, so only one thread emits it.
        self._open_spans: list[Span] = []
        sdk_context, otel_context = state = self._state = get_context_state()
        try:
            run = self.run = find_run(state)
            span_name, tool_attributes = _build_span_template(
                to_bounded_text(tool_name), tool_version, side_effect, function_name
            )
            attributes = tool_attributes.copy() if run is None else tool_attributes | run.attributes
            self.attributes = attributes
            if sdk_context and sdk_context.layer:
                attributes[event.LAYER] = sdk_context.layer
            if tool_call_id is not None:
                attributes[_CALL_ID_ATTRIBUTE] = to_bounded_text(tool_call_id)
            if fields:
                _add_fields(attributes, fields)
            span = Span(span_name, attributes, state)
            self._open_spans.append(span)
            if span.application_span is not None:
                otel_context = trace.set_span_in_context(span.application_span, otel_context)
            self._state = SdkContext(run, span, otel_context), otel_context
        except Exception:
            log_internal_error()

    def _should_restore_on_close(self) -> bool:
        sdk_context = current_sdk_context.get()
        return sdk_context is not None and sdk_context.span in self._open_spans

    def set_fields(self, **fields: Unpack[CallFields]) -> None:
        """Add `fields` to the event, unless the call has finished."""
        try:
            for span in self._open_spans:
                _add_fields(span.attributes, fields)
        except Exception:
            log_internal_error()

    def finish(self, status: event.Status, message: str | None = None, **fields: Unpack[CallFields]) -> None:
        """Emit the event, unless the call has finished. The error `message` is redacted and truncated."""
        try:
            span = self._open_spans.pop()
        except IndexError:
            return
        try:
            span.attributes[_STATUS_ATTRIBUTE] = status
            if fields:
                _add_fields(span.attributes, fields)
            arguments, self.arguments = self.arguments, None
            if status in _NON_ERROR_STATUSES:
                span.end()
            else:
                span.end(redact_event_error(message, span.trace_id, arguments) if message else "")
        except Exception:
            log_internal_error()

    def finish_with_result(self, value: object, classify: Classifier | None = None) -> None:
        """Finish with the tool's return `value`, which may itself describe an error."""
        failure = classify_value(value, classify)
        if failure is None:
            self.finish("success", output_digest=compute_output_digest(value, self.has_secret))
        else:
            self.finish_with_failure(failure)

    def finish_with_exception(self, error: BaseException) -> None:
        """Finish with the tool's exception, which may be a framework's interrupt or handoff."""
        failure = classify_exception(error)
        if failure is None:
            self.finish("success")
        else:
            self.finish_with_failure(failure)

    def finish_with_failure(self, failure: Failure) -> None:
        """Finish with the status, code and message of `failure`."""
        timeout_flag = True if failure.status == "timeout" else None
        self.finish(failure.status, failure.message, error_code=failure.code, timeout_flag=timeout_flag)


@lru_cache(maxsize=1024, typed=True)
def _build_span_template(
    tool_name: str, tool_version: str | None, side_effect: str | None, function_name: str | None
) -> tuple[str, Attributes]:
    """Return the span name, and the attributes that are the same in every call of a tool."""
    values = {
        event.OPERATION: event.EXECUTE_TOOL,
        CALL_ATTRIBUTES["tool_name"]: tool_name,
        CALL_ATTRIBUTES["tool_version"]: tool_version,
        CALL_ATTRIBUTES["side_effect"]: side_effect,
        event.FUNCTION_NAME: function_name,
    }
    attributes: Attributes = {
        key: to_bounded_text(value) for key, value in values.items() if value is not None
    }
    return f"{event.EXECUTE_TOOL} {tool_name}", attributes


def _add_fields(attributes: Attributes, fields: CallFields) -> None:
    for name, value in fields.items():
        if value is None:
            continue
        if name in _FIELD_REDACTORS:
            attributes[CALL_ATTRIBUTES[name]] = _FIELD_REDACTORS[name](value)
        elif type(value) is str and len(value) <= MAX_TEXT_LENGTH and value.isascii():
            attributes[CALL_ATTRIBUTES[name]] = value  # Saves a call for the digests, which every event has.
        elif isinstance(value, int):
            attributes[CALL_ATTRIBUTES[name]] = value
        else:
            attributes[CALL_ATTRIBUTES[name]] = to_bounded_text(value)
