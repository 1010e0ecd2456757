"""The attribute names and enumerated values of an event, which the SDK writes and the collector reads."""

from typing import Final, Literal, get_args

Status = Literal[
    "success", "error", "timeout", "rate_limited", "rejected", "degraded", "cancelled", "interrupted"
]
SideEffect = Literal["read", "write_low", "write_high"]
Permission = Literal["allow", "deny", "pending"]
IdempotencyOutcome = Literal["new", "replayed", "in_flight", "mismatch"]
Outcome = Literal["success", "failure"]

STATUSES: Final[tuple[str, ...]] = get_args(Status)
SIDE_EFFECTS: Final[tuple[str, ...]] = get_args(SideEffect)
PERMISSIONS: Final[tuple[str, ...]] = get_args(Permission)
IDEMPOTENCY_OUTCOMES: Final[tuple[str, ...]] = get_args(IdempotencyOutcome)
OUTCOMES: Final[tuple[str, ...]] = get_args(Outcome)

# The OpenTelemetry instrumentation scope of the SDK's spans.
SCOPE: Final = "toolgauge"
# The release of a service whose version is unknown.
UNVERSIONED: Final = "unversioned"

OPERATION: Final = "gen_ai.operation.name"
EXECUTE_TOOL: Final = "execute_tool"
INVOKE_AGENT: Final = "invoke_agent"

# Column of `tool_calls` -> the span attribute that carries it.
CALL_ATTRIBUTES: Final = {
    "tool_call_id": "gen_ai.tool.call.id",
    "run_id": "toolgauge.run.id",
    "step_id": "toolgauge.step.id",
    "model": "gen_ai.request.model",
    "tool_name": "gen_ai.tool.name",
    "tool_version": "toolgauge.tool.version",
    "side_effect": "toolgauge.side_effect",
    "result_status": "toolgauge.status",
    "error_code": "error.type",
    "degrade_reason": "toolgauge.degrade_reason",
    "retry_count": "toolgauge.retry_count",
    "timeout_flag": "toolgauge.timed_out",
    "retry_safe": "toolgauge.retry_safe",
    "outcome_unknown": "toolgauge.outcome_unknown",
    "permission_decision": "toolgauge.permission",
    "reason": "toolgauge.reason",
    "risk_level": "toolgauge.risk_level",
    "approved_by": "toolgauge.approved_by",
    "idempotency_key": "toolgauge.idempotency.key",
    "idempotency_outcome": "toolgauge.idempotency.outcome",
    "business_key": "toolgauge.business_key",
    "input_digest": "toolgauge.input.digest",
    "output_digest": "toolgauge.output.digest",
}
LABEL_PREFIX: Final = "toolgauge.label."
# Sent when a tool's name differs from its function's name, which a framework's own span uses.
FUNCTION_NAME: Final = "code.function.name"
# The adapter that recorded the call. An agent, its MCP client and the server may all record the same call.
LAYER: Final = "toolgauge.layer"

RUN_ID: Final = CALL_ATTRIBUTES["run_id"]
RUN_OUTCOME: Final = "toolgauge.run.outcome"
TASK_ID: Final = "toolgauge.task.id"
# A span with this attribute and a run id grades that run. The grade with the latest start time applies.
RUN_GRADE: Final = "toolgauge.run.grade"
# The number of events that an SDK process has dropped since its previous report.
DROPPED_EVENTS: Final = "toolgauge.dropped_events"
# Set on the application span when the SDK also sends the original. The copy has the same ids but the
# application's resource, so a collector that receives both keeps the original.
IS_COPY: Final = "toolgauge.copy"

# The gateway's error codes whose cause is the model or a policy. The cause of any other code is the tool.
MODEL_ERROR_CODES: Final = (
    "invalid_arguments",
    "unknown_tool",
    "loop_detected",
    "step_limit",
    "reply_discarded",
    "idempotency_key_missing",
    "idempotency_mismatch",
)
POLICY_ERROR_CODES: Final = ("permission_denied", "business_rule", "approval_denied")
