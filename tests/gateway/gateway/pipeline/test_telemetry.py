"""The event of a governed call, as the collector stores it."""

import toolgauge
from tests.support.gateway_tools import REFUND_ARGUMENTS, register_refund_tool


def test_governed_call_is_stored_with_every_column(gateway, collector, payments):
    toolgauge.setup("shop", "1.4.0", collector.url, environment="prod")
    register_refund_tool(gateway, payments.url, version="2", approval="user")
    with toolgauge.run(id="r", tenant="acme", model="m"):
        call_options = {"idempotency_key": "k", "call_id": "c", "reason": "Broken", "risk_level": "high"}
        gateway.approve(gateway.call("refund", REFUND_ARGUMENTS, **call_options).approval_id, by="ann")
        gateway.call("refund", REFUND_ARGUMENTS, **call_options)
        gateway.call("refund", {})
    assert toolgauge.flush()
    success_row, rejected_row = collector.sql("SELECT * FROM tool_calls ORDER BY started_at").to_dicts()
    expected = {
        "tool_call_id": "c",
        "run_id": "r",
        "step_id": "2",
        "service": "shop",
        "model": "m",
        "tool_version": "2",
        "side_effect": "write_high",
        "result_status": "success",
        "retry_count": 0,
        "timeout_flag": False,
        "permission_decision": "allow",
        "reason": "Broken",
        "risk_level": "high",
        "approved_by": "ann",
        "idempotency_key": "k",
        "idempotency_outcome": "new",
        "business_key": "A1",
    }
    assert {name: success_row[name] for name in expected} == expected
    null_columns = {name for name, value in success_row.items() if value is None}
    assert null_columns == {"error_code", "error_message", "cause", "degrade_reason", "retry_safe"}
    assert (rejected_row["result_status"], rejected_row["cause"]) == ("rejected", "model")
    pause_rows = collector.sql("SELECT permission_decision FROM tool_pauses").to_dicts()
    assert pause_rows == [{"permission_decision": "pending"}]
