"""The columns of the public tables.

The table definitions, the OTLP and file readers and the resolver are all derived from these entries. To add
a column, add its `Column` here and a migration in `migrations.py`.
"""

from typing import NamedTuple

from toolgauge import event


class Column(NamedTuple):
    """A column of a public table.

    Attributes:
        name: The name in SQL and in file headers.
        type: The DuckDB type: VARCHAR, BOOLEAN, INTEGER, BIGINT, DOUBLE or TIMESTAMPTZ. Ingest accepts no
            negative number.
        description: What the column holds, in Markdown.
        choices: The valid values of a VARCHAR column. If empty, any text is valid.
        attribute: The span attribute that carries the value, if `event.CALL_ATTRIBUTES` has no entry for it.
        max_attribute_value: A number above this in the span attribute is stored as NULL.
    """

    name: str
    type: str
    description: str
    choices: tuple[str, ...] = ()
    attribute: str | None = None
    max_attribute_value: int | None = None

    @property
    def span_attribute(self) -> str | None:
        """The span attribute that carries the value, or None if the column is not read from one."""
        return self.attribute or event.CALL_ATTRIBUTES.get(self.name)


_DEPLOYMENT_COLUMNS = (
    Column("service", "VARCHAR", "The service of the agent that owns the run."),
    Column("release", "VARCHAR", "That service's version, or `unversioned`."),
    Column("environment", "VARCHAR", "Where it ran, such as production."),
)
_LABELS_COLUMN = Column("labels", "MAP(VARCHAR, VARCHAR)", "Your own dimensions, read as `labels['tenant']`.")

CALL_COLUMNS = (
    Column("tool_call_id", "VARCHAR", "The model's id for the call. It may be missing or reused."),
    Column("run_id", "VARCHAR", "The run that made the call. Two releases may reuse one."),
    Column("step_id", "VARCHAR", "The step of the run."),
    Column("call_index", "INTEGER", "The call's index in its run, from 0."),
    *_DEPLOYMENT_COLUMNS,
    Column("model", "VARCHAR", "The model that asked for the call, else the run's."),
    Column("tool_name", "VARCHAR", "The tool."),
    Column("tool_version", "VARCHAR", "Its declared version, or a fingerprint of its schema and code."),
    Column("side_effect", "VARCHAR", "`read`, `write_low` or `write_high`.", choices=event.SIDE_EFFECTS),
    Column("started_at", "TIMESTAMPTZ", "When the call began, in UTC."),
    Column("latency_ms", "DOUBLE", "Milliseconds, with all attempts and waits."),
    Column(
        "result_status",
        "VARCHAR",
        "`success`, `error`, `timeout`, `rate_limited`, `rejected`, `degraded` or `cancelled`.",
        choices=event.STATUSES,
    ),
    Column("error_code", "VARCHAR", "The kind of error."),
    Column("error_message", "VARCHAR", "Its message, redacted and truncated."),
    Column(
        "cause",
        "VARCHAR",
        "For a failed call, whose fault it was: `tool`, `model` or `policy`.",
        choices=("tool", "model", "policy"),
    ),
    Column("degrade_reason", "VARCHAR", "Why a fallback answered."),
    Column("retry_count", "INTEGER", "Attempts minus one.", max_attribute_value=65_535),
    Column("timeout_flag", "BOOLEAN", "Whether any attempt timed out."),
    Column("retry_safe", "BOOLEAN", "Whether the gateway knew that this write could not repeat an effect."),
    Column("outcome_unknown", "BOOLEAN", "Whether this write failed in a way that may have left its effect."),
    Column("permission_decision", "VARCHAR", "`allow`, `deny` or `pending`.", choices=event.PERMISSIONS),
    Column("reason", "VARCHAR", "Why the call was proposed."),
    Column("risk_level", "VARCHAR", "The risk that the proposal declared."),
    Column("approved_by", "VARCHAR", "Who approved it."),
    Column("idempotency_key", "VARCHAR", "The key that guards a write."),
    Column(
        "idempotency_outcome",
        "VARCHAR",
        "`new`, `replayed`, `in_flight` or `mismatch`.",
        choices=event.IDEMPOTENCY_OUTCOMES,
    ),
    Column("business_key", "VARCHAR", "What must happen only once, such as an order id."),
    Column("input_digest", "VARCHAR", "A digest of the arguments."),
    Column("output_digest", "VARCHAR", "A digest of the result."),
    Column("trace_id", "VARCHAR", "The trace, in lower-case hex."),
    Column("span_id", "VARCHAR", "The span, in lower-case hex."),
    _LABELS_COLUMN,
)

RUN_COLUMNS = (
    Column("run_id", "VARCHAR", "The run. Two releases may reuse one."),
    *_DEPLOYMENT_COLUMNS,
    Column("model", "VARCHAR", "The run's model."),
    Column("task_id", "VARCHAR", "The evaluation task that it ran.", attribute=event.TASK_ID),
    Column("started_at", "TIMESTAMPTZ", "When the run began, in UTC."),
    Column("duration_ms", "DOUBLE", "Milliseconds from its start to its end."),
    Column("outcome", "VARCHAR", "`success`, `failure`, or NULL while unknown.", choices=event.OUTCOMES),
    _LABELS_COLUMN,
)

TABLES = {"tool_calls": CALL_COLUMNS, "runs": RUN_COLUMNS, "tool_pauses": CALL_COLUMNS}


def get_columns_by_name() -> dict[str, Column]:
    """Return the columns of all tables by name. A name has the same type in every table."""
    return {column.name: column for columns in TABLES.values() for column in columns}
