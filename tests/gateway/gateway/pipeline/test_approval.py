"""Approvals: pausing a call, deciding on it, and resuming it from any gateway."""

import asyncio

import pytest
from pydantic import SecretStr

import toolgauge
from tests.support.gateway_tools import REFUND_ARGUMENTS, register_refund_tool


def test_resume_never_sends_a_masked_secret():
    gateway, received_passwords = toolgauge.Gateway(store=":memory:"), []

    @gateway.tool(side_effect="write_high", idempotency_key="account")
    def set_password(account: str, password: SecretStr) -> None:
        received_passwords.append(password.get_secret_value())

    with pytest.raises(toolgauge.CallFailed) as exception_info:
        set_password("A", SecretStr("hunter2"))
    gateway.approve(exception_info.value.result.approval_id, by="admin")
    with pytest.raises(ValueError, match="make the same call again"):
        gateway.resume(exception_info.value.result.approval_id)
    set_password("A", SecretStr("hunter2"))
    assert received_passwords == ["hunter2"]


def test_write_high_needs_approval_by_default(gateway):
    gateway.tool(lambda: pytest.fail("must not be called"), name="wipe", side_effect="write_high")
    assert gateway.call("wipe", idempotency_key="k").status == "interrupted"


def test_pending_call_can_be_resumed_by_another_gateway(store, payments, events):
    first_gateway, second_gateway = toolgauge.Gateway(store), toolgauge.Gateway(store)
    for gateway in (first_gateway, second_gateway):
        register_refund_tool(gateway, payments.url, approval="user")
    with toolgauge.run(tenant="acme", user="bob") as task:
        paused_result = first_gateway.call(
            "refund", REFUND_ARGUMENTS, idempotency_key="k", reason="Broken", expected_outcome="Paid"
        )
        assert second_gateway.resume(paused_result.approval_id).status == "interrupted"
    [approval] = second_gateway.pending()
    assert approval.id == paused_result.approval_id
    assert approval.arguments == REFUND_ARGUMENTS
    assert approval.expected_outcome == "Paid"
    assert (approval.run_id, approval.tenant, approval.user, payments.ledger) == (task.id, "acme", "bob", [])

    second_gateway.approve(approval.id, by="ann")
    with toolgauge.run(id=approval.run_id, tenant="acme", user="bob"):
        assert second_gateway.resume(approval.id).idempotency_outcome == "new"
        assert asyncio.run(first_gateway.aresume(approval.id)).idempotency_outcome == "replayed"
    assert (len(payments.ledger), first_gateway.pending()) == (1, [])
    assert events.pauses[0]["result_status"] == "interrupted"
    assert events.pauses[0]["permission_decision"] == "pending"
    assert (
        events.calls[0].items()
        >= {"approved_by": "ann", "reason": "Broken", "tool_call_id": paused_result.call_id}.items()
    )


def test_approval_applies_only_to_the_same_arguments_key_tenant_and_user(gateway, call, payments):
    register_refund_tool(gateway, payments.url, approval="user")
    gateway.approve(call("refund", REFUND_ARGUMENTS, idempotency_key="k").approval_id, by="ann")
    assert call("refund", REFUND_ARGUMENTS | {"amount": 500}, idempotency_key="k").status == "interrupted"
    assert call("refund", REFUND_ARGUMENTS, idempotency_key="other").status == "interrupted"
    for identity in ({"tenant": "acme"}, {"user": "eve"}):
        with toolgauge.run(**identity):
            assert call("refund", REFUND_ARGUMENTS, idempotency_key="k").status == "interrupted"
    assert payments.ledger == []
    assert call("refund", REFUND_ARGUMENTS, idempotency_key="k").status == "success"


def test_approval_requires_its_level_and_a_denial_is_final(gateway, call, payments, events):
    register_refund_tool(
        gateway, payments.url, approval=lambda arguments: "admin" if arguments["amount"] > 100 else None
    )
    assert call("refund", REFUND_ARGUMENTS, idempotency_key="small").ok
    approval_ids = [
        call("refund", REFUND_ARGUMENTS | {"amount": amount}, idempotency_key=str(amount)).approval_id
        for amount in (500, 600)
    ]
    with pytest.raises(PermissionError, match="admin"):
        gateway.approve(approval_ids[0], by="bob")
    gateway.approve(approval_ids[0], by="ann", level="admin")
    gateway.deny(approval_ids[1], by="ann", reason="Already paid")
    with pytest.raises(PermissionError, match="denied"):
        gateway.approve(approval_ids[1], by="ann", level="admin")
    assert gateway.resume(approval_ids[0]).ok
    denied_result = gateway.resume(approval_ids[1])
    assert (denied_result.error_code, events.calls[-1]["permission_decision"]) == ("approval_denied", "deny")
    assert "Already paid" in denied_result.hint
    assert len(payments.ledger) == 2
    with pytest.raises(LookupError):
        gateway.approve("unknown-id", by="ann")


def test_approval_of_a_read_is_valid_only_in_its_run():
    gateway = toolgauge.Gateway()
    gateway.tool(lambda: 1, name="salary", approval="user")
    with toolgauge.run():
        gateway.approve(gateway.call("salary").approval_id, by="ann")
        assert gateway.call("salary").value == 1
    with toolgauge.run():
        assert gateway.call("salary").status == "interrupted"
