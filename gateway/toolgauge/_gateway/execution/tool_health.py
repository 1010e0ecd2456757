"""Distinguishing client errors from failures of the tool itself, which count towards its circuit breaker."""

import re
from typing import Any, Final

from toolgauge._core.classification.database_errors import is_invalid_data_error
from toolgauge._core.classification.error_tables import CLIENT_ERROR_CODE_PATTERN, CLIENT_ERROR_CODES
from toolgauge._core.classification.exceptions import iter_causes
from toolgauge._core.classification.failure import Failure, get_class_names
from toolgauge._core.classification.results import classify_value
from toolgauge._core.result_unwrapping import unwrap_result
from toolgauge._gateway.execution.attempt import AttemptOutcome
from toolgauge._gateway.result import ToolError
from toolgauge._gateway.tools.definition import Tool

# With one of these fields, a value states the outcome of the call itself.
_CALL_OUTCOME_FIELDS: Final = ("success", "ok", "isError", "is_error")
# The fields of an error envelope. Any other field is data.
_ENVELOPE_FIELD_PATTERN: Final = re.compile(
    r"(?i)error.*|status.*|http_?status|code|type|title|message|details?|reason|hint|path|timestamp"
    r"|retry.*|trace.*|(?:request|correlation)_?id"
)


def is_client_error(tool: Tool, outcome: AttemptOutcome) -> bool:
    """Return whether a healthy tool rejected this particular call, so that a repeat would fail too."""
    failure = outcome.failure
    if failure is None or failure.transient or failure.status != "error":
        return False
    if failure.http_status is not None:
        return failure.http_status < 500
    code = failure.code or ""
    if isinstance(outcome.error, ToolError) or code in tool.errors or code in CLIENT_ERROR_CODES:
        return True
    if outcome.error is not None and any(map(is_invalid_data_error, iter_causes(outcome.error))):
        return True
    return CLIENT_ERROR_CODE_PATTERN.search(code) is not None


def is_tool_failure(tool: Tool, outcome: AttemptOutcome) -> bool:
    """Return whether `outcome` shows that the tool is unhealthy."""
    failure = outcome.failure
    if failure is None or failure.status not in ("error", "timeout") or is_client_error(tool, outcome):
        return False
    return outcome.value is None or not _is_failed_record(outcome.value, failure)


def _is_failed_record(value: object, failure: Failure) -> bool:
    """Return whether `value` describes something that failed, such as a job, and is not an error envelope."""
    fields = _get_fields(value)
    if not fields or any(name in fields for name in _CALL_OUTCOME_FIELDS):
        return False
    # A different result here means that `failure` came from the tool's own classifier.
    if (default_failure := classify_value(value)) is None or default_failure.code != failure.code:
        return False
    if isinstance(fields.get("status"), str) and not failure.transient and failure.http_status is None:
        return True
    return any(
        not _ENVELOPE_FIELD_PATTERN.fullmatch(str(name)) and not _is_empty(field)
        for name, field in fields.items()
    )


def _get_fields(value: Any) -> dict[Any, Any] | None:
    """Return the fields of a dict, JSON text, a dataclass or a model, also inside a framework's result."""
    class_names = get_class_names(value)
    if "ToolMessage" in class_names:
        return None if value.status == "error" else _get_fields(value.content)
    if "ToolReturn" in class_names:
        return _get_fields(value.return_value)
    is_model = "BaseModel" in class_names or hasattr(type(value), "__dataclass_fields__")
    value = getattr(value, "__dict__", None) if is_model else unwrap_result(value)
    return value if isinstance(value, dict) else None


def _is_empty(field: object) -> bool:
    return field is None or (isinstance(field, str | list | tuple | dict) and not field)
