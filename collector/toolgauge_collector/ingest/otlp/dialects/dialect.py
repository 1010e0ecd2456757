"""The definition of a dialect: how one framework or semantic convention reports calls and runs."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Dialect:
    """Expressions that extract fields from a span (see `span_columns`).

    Where an expression is None or evaluates to NULL, the next dialect applies. A boolean field is true if
    it is true in any dialect.

    Attributes:
        scope_pattern: A regular expression for the instrumentation scopes that it applies to; None for all.
        kind: The observation kind, one of the `KIND_*` constants.
        tool_name: The name of the called tool.
        tool_call_id: The model's id for the call.
        arguments: The call's raw arguments, which are digested and dropped.
        result: The call's raw result, which is classified, digested and dropped.
        model: The name of the model.
        conversation: The id that links a paused run to its continuation.
        step_limit: The agent's maximum number of turns.
        cause: For a failed call: `tool`, `model` or `policy`.
        error_type: The error code, if the span's own is missing or only names a wrapper exception.
        has_failed: Whether the span failed, even if its status is not an error.
        is_paused: Whether the call or run is waiting for approval.
        resumes: Whether the agent's input continues a paused run.
        is_inconclusive: Whether the span does not show if a run succeeded, or if a call ran or is paused.
    """

    scope_pattern: str | None = None
    kind: pl.Expr | None = None
    tool_name: pl.Expr | None = None
    tool_call_id: pl.Expr | None = None
    arguments: pl.Expr | None = None
    result: pl.Expr | None = None
    model: pl.Expr | None = None
    conversation: pl.Expr | None = None
    step_limit: pl.Expr | None = None
    cause: pl.Expr | None = None
    error_type: pl.Expr | None = None
    has_failed: pl.Expr | None = None
    is_paused: pl.Expr | None = None
    resumes: pl.Expr | None = None
    is_inconclusive: pl.Expr | None = None
