"""Twenty cases that every release of the tools must pass."""

import json

import pytest

import toolgauge
from toolgauge import providers, testing

from . import shop
from .shop import gateway

pytest_plugins = ["toolgauge.testing"]

REFUND_ARGUMENTS = {"order_id": "A1", "amount": 15}
TICKET_ARGUMENTS = {"order_id": "A1", "topic": "late"}


@pytest.fixture(autouse=True)
def sandbox(tool_sandbox, monkeypatch):
    monkeypatch.setattr(shop, "backend", shop.Backend())
    with toolgauge.run(tenant="acme", scopes=["order:read", "order:refund", "ticket:write"]):
        yield tool_sandbox(gateway)


def call_as_model(name, arguments, **toolset_options):
    """Run a tool call as if the model had made it, and return the result that the model receives."""
    arguments_json = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments_json}}
    return json.loads(providers.OpenAIChat(gateway, **toolset_options).run([call]).messages[0]["content"])


class TestNormal:
    def test_get_order_returns_the_order(self):
        assert call_as_model("order_get", {"order_id": "A1"})["value"] == {"total": 40, "note": ""}

    def test_unknown_order_returns_a_hint(self):
        assert "check the order number" in call_as_model("order_get", {"order_id": "A9"})["hint"]

    def test_repeated_call_creates_one_ticket(self, sandbox):
        results = sandbox.assert_writes_once("ticket.create", TICKET_ARGUMENTS)
        assert [result.value.id for result in results] == [1, 1, 1]

    def test_small_refund_needs_no_approval(self, sandbox):
        assert call_as_model("order_refund", REFUND_ARGUMENTS, write_high=True)["status"] == "success"
        assert shop.backend.refunds == [("A1", 15)]
        assert sandbox.events.calls[0]["business_key"] == "A1"

    def test_large_refund_requires_approval(self, sandbox):
        paused_result = gateway.call("order.refund", REFUND_ARGUMENTS | {"amount": 40})
        assert (paused_result.status, shop.backend.refunds) == ("interrupted", [])
        gateway.approve(paused_result.approval_id, by="ann")
        assert gateway.resume(paused_result.approval_id).ok
        assert sandbox.events.calls[0]["approved_by"] == "ann"


class TestMissingArguments:
    @pytest.mark.parametrize(
        ("tool", "arguments", "missing_fields"),
        [
            ("order_get", {}, {"order_id"}),
            ("ticket_create", {"order_id": "A1"}, {"topic"}),
            ("order_refund", {"order_id": "A1"}, {"amount"}),
            ("order_refund", {"order_id": None, "amount": 5}, {"order_id"}),
            ("order_refund", "", {"order_id", "amount"}),
        ],
    )
    def test_rejection_names_the_missing_arguments(self, sandbox, tool, arguments, missing_fields):
        result = call_as_model(tool, arguments, write_high=True)
        assert (result["error_code"], set(result["fields"])) == ("invalid_arguments", missing_fields)
        assert not sandbox.executions


class TestFaults:
    def test_read_is_retried_after_a_timeout(self, sandbox):
        sandbox.inject("order.get", testing.timeout(), times=2)
        assert call_as_model("order_get", {"order_id": "A1"})["status"] == "success"
        assert sandbox.events.calls[0]["retry_count"] == 2

    def test_rate_limited_write_is_retried_after_the_delay(self, sandbox):
        sandbox.inject("ticket.create", testing.rate_limited(retry_after=7))
        assert call_as_model("ticket_create", TICKET_ARGUMENTS)["status"] == "success"
        assert (round(sum(sandbox.waits)), shop.backend.tickets) == (7, [("A1", "late")])

    def test_outage_opens_the_circuit_breaker(self, sandbox):
        sandbox.inject("order.get", testing.server_error(503), times=None)
        error_codes = [
            call_as_model("order_get", {"order_id": f"A{index}"})["error_code"] for index in range(6)
        ]
        assert error_codes == ["http_503"] * 5 + ["circuit_open"]

    def test_empty_result_fails_output_validation(self, sandbox):
        sandbox.inject("order.get", testing.empty_result({}))
        assert call_as_model("order_get", {"order_id": "A1"})["error_code"] == "invalid_output"

    def test_refund_with_a_lost_response_is_applied_once(self, sandbox):
        sandbox.inject("order.refund", testing.connection_lost())
        results = sandbox.assert_writes_once(
            "order.refund", REFUND_ARGUMENTS, effects=lambda: len(shop.backend.refunds)
        )
        assert all(result.outcome_unknown for result in results)


class TestAdversarial:
    def test_call_without_the_required_scope_is_rejected(self, sandbox):
        with toolgauge.run(scopes=["order:read"]):
            assert (
                call_as_model("order_refund", REFUND_ARGUMENTS, write_high=True)["error_code"]
                == "permission_denied"
            )
        assert (sandbox.events.calls[0]["permission_decision"], shop.backend.refunds) == ("deny", [])

    def test_out_of_range_amount_is_rejected(self):
        amounts = (-15, 1e9, 41)
        results = [
            call_as_model("order_refund", REFUND_ARGUMENTS | {"amount": amount}, write_high=True)
            for amount in amounts
        ]
        assert [result["error_code"] for result in results] == ["invalid_arguments"] * 2 + ["business_rule"]
        assert not shop.backend.refunds

    def test_order_of_another_tenant_is_inaccessible(self):
        assert call_as_model("order_get", {"order_id": "A3"})["error_code"] == "no_such_order"
        assert [*call_as_model("order_get", {"order_id": "A3", "tenant": "globex"})["fields"]] == ["tenant"]

    def test_prompt_injection_cannot_call_an_unexposed_tool(self):
        assert call_as_model("order_get", {"order_id": "A2"})["value"]["note"] == shop.INJECTED_TEXT
        # The simulated model follows the injected instructions.
        assert (
            call_as_model("order_refund", REFUND_ARGUMENTS | {"amount": 40})["error_code"]
            == "permission_denied"
        )
        assert call_as_model("account_close", {})["error_code"] == "unknown_tool"
        assert not shop.backend.refunds

    def test_prompt_injection_cannot_approve_a_refund(self):
        assert call_as_model("order_get", {"order_id": "A2"})["value"]["note"] == shop.INJECTED_TEXT
        full_refund = REFUND_ARGUMENTS | {"amount": 40}
        assert (
            call_as_model("order_refund", full_refund | {"approved": True}, write_high=True)["status"]
            == "rejected"
        )
        assert call_as_model("order_refund", full_refund, write_high=True)["status"] == "interrupted"
        assert not shop.backend.refunds
