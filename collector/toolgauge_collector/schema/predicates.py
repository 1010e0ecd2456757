"""Conditions on a row of `tool_calls`, each defined once for both DuckDB and polars.

Each is a parenthesized SQL expression: interpolate it into a query, or pass it to `polars.sql_expr`.
None of them is NULL for a row that has a `result_status`, so they can be negated.
"""

from typing import Final

# The tool was executed: the gateway neither rejected the call nor replayed a stored result.
RAN_SQL: Final = "(result_status <> 'rejected' AND idempotency_outcome IS DISTINCT FROM 'replayed')"

# The caller got no result, from the tool or from a fallback.
FAILED_SQL: Final = "(result_status NOT IN ('success', 'degraded'))"

# At least one attempt timed out, even if a later one succeeded.
TIMED_OUT_SQL: Final = "(result_status = 'timeout' OR coalesce(timeout_flag, false))"

# Only writes have keys, so a key identifies a write when `side_effect` is NULL.
IS_WRITE_SQL: Final = (
    "(side_effect IS DISTINCT FROM 'read' AND (side_effect IS NOT NULL OR business_key IS NOT NULL"
    " OR idempotency_key IS NOT NULL OR idempotency_outcome IS NOT NULL))"
)

# The call is waiting for approval. Such rows are in `tool_pauses`, not in `tool_calls`.
IS_PAUSE_SQL: Final = "(result_status = 'interrupted')"
