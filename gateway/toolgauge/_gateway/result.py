"""The input and output types of a governed call, and the exceptions that carry a failure."""

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Final

from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._gateway.serialization import mask_secrets, to_jsonable
from toolgauge.event import IdempotencyOutcome, Status

# The statuses of a result that has a value.
OK_STATUSES: Final = ("success", "degraded")


@dataclass(slots=True)
class Proposal:
    """A tool call that a model or a program requests.

    Attributes:
        tool: The name of a registered tool.
        arguments: The arguments by name, as a mapping or as JSON text.
        reason: Why the call is made. Recorded in the event and shown to an approver.
        expected_outcome: What the call should achieve. Shown to an approver.
        risk_level: The caller's own risk label. Recorded in the event and shown to an approver.
        idempotency_key: The key of a write. It overrides the tool's key rule and a key in `arguments`.
        version: The tool version to call. Defaults to the version registered last.
        call_id: The model's or the framework's id for the call. Generated if None.
        step_id: The step's name in the event. Defaults to the call's sequence number in its run.
        priority: A call with a higher priority leaves the tool's queue first.
    """

    tool: str
    arguments: Mapping[str, Any] | str | None = None
    _: KW_ONLY
    reason: str | None = None
    expected_outcome: str | None = None
    risk_level: str | None = None
    idempotency_key: str | None = None
    version: str | None = None
    call_id: str | None = None
    step_id: str | None = None
    priority: int = 0


@dataclass(slots=True, repr=False)
class Result:
    """The outcome of a governed call. Use `value` in a program, and give `to_dict()` to a model.

    Attributes:
        status: `success`, `degraded`, `error`, `timeout`, `rate_limited`, `rejected`, `cancelled` or
            `interrupted`.
        value: What the tool returned. The value of a successful call is not masked.
        error_code: The machine-readable cause of a failure.
        hint: What the model should do next.
        tool: The tool's name.
        version: The tool's version.
        call_id: The call's id, as in its event.
        message: The failure's message, masked and truncated.
        fields: Each invalid or forbidden argument's path, mapped to its problem.
        retry_after: The seconds to wait before a retry, if known.
        retry_count: The number of attempts after the first.
        degrade_reason: Why a fallback was used, and which one.
        idempotency_key: The key of a write.
        idempotency_outcome: `new`, `replayed`, `in_flight` or `mismatch`, for a write.
        outcome_unknown: Whether the write may have taken effect despite the failure.
        should_stop: Whether the run is in a loop or has reached its step limit.
        approval_id: The id of the approval that an `interrupted` call waits for.
        exception: The exception that the tool or a check raised. It is not masked.
        mask: Whether `to_dict` masks secrets in `value`.
    """

    status: Status
    value: Any = None
    error_code: str | None = None
    hint: str | None = None
    tool: str = ""
    version: str | None = None
    call_id: str | None = None
    message: str | None = None
    fields: dict[str, str] | None = None
    retry_after: float | None = None
    retry_count: int = 0
    degrade_reason: str | None = None
    idempotency_key: str | None = None
    idempotency_outcome: IdempotencyOutcome | None = None
    outcome_unknown: bool = False
    should_stop: bool = False
    approval_id: str | None = None
    exception: BaseException | None = None
    mask: bool = True

    @property
    def ok(self) -> bool:
        """Whether the tool or a fallback returned a value."""
        return self.status in OK_STATUSES

    def to_dict(self) -> dict[str, Any]:
        """Return JSON data for the model, with secrets masked and empty fields omitted."""
        value = to_jsonable(self.value)
        details = {
            "error_code": self.error_code,
            "hint": self.hint,
            "fields": self.fields,
            "retry_after": self.retry_after,
            "degrade_reason": self.degrade_reason,
            "replayed": self.idempotency_outcome == "replayed" or None,
            "outcome_unknown": self.outcome_unknown or None,
        }
        data: dict[str, Any] = {"status": self.status}
        if self.ok or value is not None:
            data["value"] = mask_secrets(value) if self.mask else value
        return data | {name: detail for name, detail in details.items() if detail is not None}

    def to_json(self) -> str:
        """Return `to_dict()` as JSON text."""
        return json.dumps(self.to_dict(), ensure_ascii=False)

    def __repr__(self) -> str:
        return f"Result({', '.join(f'{name}={value!r}' for name, value in self.to_dict().items())})"


class ToolError(Exception):
    """Raised by a tool to fail with its own error code.

    Args:
        code: The result's `error_code`.
        message: The result's `message`, which the model sees.
        no_effect: Whether the tool guarantees that it wrote nothing. If so, its key is released.
        transient: Whether the same call might succeed later, which allows a retry.
        retry_after: The seconds to wait before a retry.
    """

    def __init__(
        self,
        code: str,
        message: str = "",
        *,
        no_effect: bool = False,
        transient: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message
        self.no_effect, self.transient, self.retry_after = no_effect, transient, retry_after

    def __str__(self) -> str:
        return self.message or self.code


class CallFailed(Exception):
    """Raised by a direct call of a registered function when its result is not `ok`.

    Its `__cause__` is the tool's exception, if there was one.

    Attributes:
        result: The call's `Result`.
    """

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"{self.result.tool}: {self.result.error_code or self.result.status}. {self.result.hint}"


class CallRejectedError(Exception):
    """Ends a call before it reaches the tool. The pipeline returns `result` to the caller."""

    def __init__(self, code: str, message: str, advice: str, **result_fields: Any) -> None:
        message = shorten_message(message)
        self.result = Result("rejected", None, code, f"{message} {advice}", message=message, **result_fields)
