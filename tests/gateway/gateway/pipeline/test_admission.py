"""The order of a call's checks, and how the pipeline handles an exception in one."""

import pytest

import toolgauge


def test_first_failing_check_rejects_the_call_without_claiming_its_key(gateway, call, events):
    executions = []

    async def check_balance(arguments):
        return "More than was paid." if arguments["amount"] > 50 else None

    @gateway.tool(
        side_effect="write_low",
        scopes="pay",
        field_rules={"amount": lambda value: value < 100},
        rules=[check_balance],
    )
    def pay(amount: int):
        executions.append(amount)

    def get_error_code(amount, scopes=("pay",), key="k"):
        with toolgauge.run(scopes=scopes):
            return call("pay", {"amount": amount}, idempotency_key=key).error_code

    assert get_error_code("x", scopes=()) == "invalid_arguments"
    assert get_error_code(60, scopes=()) == "permission_denied"
    assert get_error_code(200) == "permission_denied"
    assert get_error_code(60, key=None) == "business_rule"
    assert get_error_code(5, key=None) == "idempotency_key_missing"
    assert executions == []
    error_codes = [get_error_code(5), get_error_code(60), get_error_code(6)]
    assert error_codes == [None, "business_rule", "idempotency_mismatch"]
    assert [event["permission_decision"] for event in events.calls] == [None, "deny", "deny", *["allow"] * 5]


@pytest.mark.parametrize("option", ["rules", "approval", "business_key"])
def test_exception_in_a_check_rejects_the_call(gateway, call, caplog, option):
    gateway.tool(lambda: pytest.fail("must not be called"), name="tool", **{option: lambda arguments: 1 / 0})
    assert call("tool", idempotency_key="k").error_code == "check_failed"
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()
