"""A reference implementation of the metrics: one call at a time, with no code from the product.

`all_calls` is always every call in the store, regardless of a report's filters.
"""

import math
from datetime import timedelta

DUPLICATE_WINDOW = timedelta(hours=24)
CONFLICT_OUTCOMES = ("replayed", "in_flight", "mismatch")


def has_failed(call):
    return call["result_status"] not in ("success", "degraded")


def was_executed(call):
    return call["result_status"] != "rejected" and call.get("idempotency_outcome") != "replayed"


def is_write(call):
    if call.get("side_effect"):
        return call["side_effect"] != "read"
    return any(call.get(name) for name in ("business_key", "idempotency_key", "idempotency_outcome"))


def has_timed_out(call):
    return call["result_status"] == "timeout" or bool(call.get("timeout_flag"))


def get_sort_key(call):
    """Sort by start time, with nulls last. The other fields break ties."""
    names = ("started_at", "release", "environment", "run_id", "call_index", "span_id")
    return [(call[name] is None, call[name] or 0) for name in names]


def find_later_calls_of_tool(call, all_calls):
    return [
        other_call
        for other_call in all_calls
        if (other_call["run_key"], other_call["tool_name"]) == (call["run_key"], call["tool_name"])
        and other_call["call_index"] > call["call_index"]
    ]


def was_recovered(call, all_calls):
    business_key = call.get("business_key")
    return any(
        not has_failed(later_call)
        and (not business_key or later_call.get("business_key") in (None, business_key))
        for later_call in find_later_calls_of_tool(call, all_calls)
    )


def get_write_identity(call):
    tenant = (call["labels"] or {}).get("tenant")
    return call["service"], call["environment"], tenant, call["tool_name"], call.get("business_key")


def is_repeat_of(call, earlier_call):
    """Return whether `call` is the same write as `earlier_call`, and follows it."""
    if not all(is_write(write) and was_executed(write) for write in (call, earlier_call)):
        return False
    if get_write_identity(call) != get_write_identity(earlier_call):
        return False
    is_later_in_run = (
        call["run_key"] == earlier_call["run_key"] and earlier_call["call_index"] < call["call_index"]
    )
    if not call.get("business_key"):
        digest = call.get("input_digest")
        return is_later_in_run and bool(digest) and digest == earlier_call.get("input_digest")
    if not call["started_at"] or not earlier_call["started_at"]:
        return is_later_in_run
    is_production = not call["is_evaluation"] and not earlier_call["is_evaluation"]
    is_later = is_later_in_run or (is_production and get_sort_key(earlier_call) < get_sort_key(call))
    return is_later and call["started_at"] - earlier_call["started_at"] <= DUPLICATE_WINDOW


def is_duplicate(call, all_calls):
    return call["result_status"] == "success" and any(
        other_call["result_status"] == "success" and is_repeat_of(call, other_call)
        for other_call in all_calls
    )


def is_suspected_duplicate(call, all_calls):
    if call.get("retry_safe") or not is_write(call) or not was_executed(call):
        return False
    was_retried_after_timeout = has_timed_out(call) and bool(call.get("retry_count"))
    return was_retried_after_timeout or any(
        has_timed_out(other_call) and is_repeat_of(call, other_call) for other_call in all_calls
    )


def infer_idempotency_outcome(call, all_calls):
    if call.get("idempotency_outcome") or not call.get("idempotency_key"):
        return call.get("idempotency_outcome")
    is_key_reused = any(
        is_write(other_call)
        and all(other_call.get(name) == call[name] for name in ("service", "tool_name", "idempotency_key"))
        and get_sort_key(other_call) < get_sort_key(call)
        for other_call in all_calls
    )
    return "replayed" if is_key_reused else None


def compute_mean(values):
    return sum(values) / len(values) if values else None


def compute_percentile(values, percent):
    return sorted(values)[math.ceil(percent * len(values) / 100) - 1] if values else None


def compute_metrics(calls, all_calls):
    """Return the metrics of one group of `calls`, by name."""
    writes = [call for call in calls if is_write(call)]
    has_keys = any(call.get("idempotency_key") or call.get("idempotency_outcome") for call in writes)
    outcomes = [infer_idempotency_outcome(call, all_calls) for call in writes] if has_keys else []
    latencies = [
        call["latency_ms"] for call in calls if was_executed(call) and call.get("latency_ms") is not None
    ]
    retry_counts = [call["retry_count"] for call in calls if call.get("retry_count") is not None]
    failed_calls_in_runs = [call for call in calls if has_failed(call) and call["run_id"]]
    return {
        "calls": len(calls),
        "tool_success_rate": compute_mean([call["result_status"] == "success" for call in calls]),
        "avg_retry_per_call": compute_mean(retry_counts),
        "repeat_after_failure_rate": compute_mean(
            [bool(find_later_calls_of_tool(call, all_calls)) for call in failed_calls_in_runs]
        ),
        "idempotent_conflict_rate": compute_mean([outcome in CONFLICT_OUTCOMES for outcome in outcomes]),
        **{
            f"{name}_rate": compute_mean([outcome == name for outcome in outcomes])
            for name in CONFLICT_OUTCOMES
        },
        **{f"p{percent}_tool_latency": compute_percentile(latencies, percent) for percent in (50, 95, 99)},
        "dup_side_effect_count": sum(is_duplicate(call, all_calls) for call in calls),
        "suspected_dup_count": sum(is_suspected_duplicate(call, all_calls) for call in calls),
    }
