"""Classifying a return value. Library types are matched by name and attributes, so none is imported."""

import re
from typing import Any, Final

from toolgauge._core.classification.error_tables import (
    ERROR_TEXT_PATTERN,
    NO_ERROR_VALUES,
    TRANSIENT_MESSAGE_PATTERN,
)
from toolgauge._core.classification.exceptions import classify_exception
from toolgauge._core.classification.failure import (
    Classifier,
    Failure,
    create_failure_from_code,
    create_http_failure,
    get_class_names,
    is_http_error,
    read_retry_after,
)
from toolgauge._core.internal_errors import log_internal_error
from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._core.result_unwrapping import unwrap_result

_ERROR_CODE_PATTERN: Final = re.compile(r"[A-Za-z][\w.-]{0,47}")
# A dict with none of these keys is an ordinary result.
_ERROR_ENVELOPE_KEYS: Final = frozenset(
    {"isError", "is_error", "resultType", "success", "ok", "error", "status"}
)


def classify_value(value: object, classify: Classifier | None = None) -> Failure | None:
    """Return the failure that `value` reports, or None. The tool's `classify` function takes precedence."""
    if classify is not None:
        try:
            classification = classify(value)
        except Exception:
            log_internal_error()
        else:
            if isinstance(classification, Failure):
                return classification
            if classification is not None:
                return (
                    create_failure_from_code(
                        classification if isinstance(classification, str) else "tool_error", ""
                    )
                    if classification
                    else None
                )
    try:
        return _apply_default_rules(value)
    except Exception:  # An unrelated class has a known class's name, but not its attributes.
        return None


def _apply_default_rules(value: Any) -> Failure | None:
    value = unwrap_result(value)
    if isinstance(value, dict):
        return _classify_envelope(value)
    if isinstance(value, str):
        return _classify_text(value)
    if value is None or isinstance(value, list | tuple | int | float):
        return None
    if isinstance(value, BaseException):
        return classify_exception(value)

    class_names = get_class_names(value)
    if "ToolMessage" in class_names:
        if value.status == "error":
            return _classify_error_content(value.content)
        return _apply_default_rules(value.content)
    if "Command" in class_names and isinstance(update := getattr(value, "update", None), dict):
        return next(filter(None, map(_apply_default_rules, update.get("messages", [])[-1:])), None)
    if "ToolReturn" in class_names:
        return _apply_default_rules(value.return_value)
    if "InputRequiredResult" in class_names:
        return Failure("interrupted", None)
    if class_names & {"CallToolResult", "ToolResult"}:
        is_error = value.is_error if hasattr(value, "is_error") else value.isError
        return _classify_error_content(value.content) if is_error else None
    if class_names & {"Response", "ClientResponse", "HTTPResponse"}:
        status = getattr(value, "status_code", None) or value.status
        return create_http_failure(status, f"HTTP {status}", value) if is_http_error(status) else None
    if "BaseModel" in class_names or hasattr(type(value), "__dataclass_fields__"):
        return _classify_envelope(vars(value))
    return None


def _classify_text(text: str) -> Failure | None:
    if (match := ERROR_TEXT_PATTERN.match(text)) is None:
        return None
    failure = create_failure_from_code("tool_error" if match[1] in (None, "Error") else match[1], text)
    return failure._replace(transient=True) if TRANSIENT_MESSAGE_PATTERN.search(failure.message) else failure


def _classify_error_content(content: object) -> Failure:
    """Classify the content of a result that is marked as an error. It may give a more specific code."""
    text = _get_first_text(content)
    failure = classify_value(text)
    return (
        create_failure_from_code("tool_error", text)
        if failure is None or failure.status == "interrupted"
        else failure
    )


def _classify_envelope(result: dict[Any, Any]) -> Failure | None:
    if result.keys().isdisjoint(_ERROR_ENVELOPE_KEYS):
        return None
    if result.get("isError") is True or result.get("is_error") is True:
        return _classify_error_content(result.get("content"))
    if result.get("resultType") == "input_required":
        return Failure("interrupted", None)
    success_flag = result.get("success", result.get("ok"))
    if success_flag is True:
        return None
    error = result.get("error")
    # A numeric `error` is ignored, since it may be a measurement.
    has_error = error is not None and (
        error.strip().lower() not in NO_ERROR_VALUES
        if isinstance(error, str)
        else error is True
        or isinstance(error, BaseException)
        or (isinstance(error, dict) and any(error.values()))
    )
    if not (has_error or success_flag is False or result.get("status") in ("error", "ERROR")):
        return None
    if isinstance(error, BaseException):
        return classify_exception(error)

    details = result | error if isinstance(error, dict) else result
    message_candidates = (error, details.get("message"), details.get("error_message"), details.get("detail"))
    message = next((text for text in message_candidates if isinstance(text, str) and text), "")
    codes = [details.get(name) for name in ("error_code", "errorCode", "code", "status_code", "status")]
    if http_status := next(filter(is_http_error, codes), None):
        return create_http_failure(http_status, shorten_message(message), details)
    code_candidates = (*codes[:3], error.get("type") if isinstance(error, dict) else error)
    code = next(
        (text for text in code_candidates if isinstance(text, str) and _is_error_code(text)), "tool_error"
    )
    return create_failure_from_code(code, message)._replace(retry_after=read_retry_after(details))


def _is_error_code(text: str) -> bool:
    return _ERROR_CODE_PATTERN.fullmatch(text) is not None and shorten_message(text) == text


def _get_first_text(content: object) -> str:
    """Return the first text in a message's content, which is a string or a list of blocks."""
    for block in content if isinstance(content, list) else [content]:
        text = block.get("text") if isinstance(block, dict) else getattr(block, "text", block)
        if isinstance(text, str):
            return text
    return ""
