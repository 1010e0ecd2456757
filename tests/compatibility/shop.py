"""The tools whose keys are in the idempotency store fixtures. It uses only the documented API."""

from decimal import Decimal

import toolgauge

CENTURY_SECONDS = 100 * 365 * 24 * 3600

# Name -> tool, arguments and tenant.
CALLS = {
    "succeeded": ("refund", {"order_id": "A1", "amount": "5.00"}, None),
    "tenant": ("refund", {"order_id": "A1", "amount": "7"}, "north"),
    "email_key": ("refund", {"order_id": "buyer@example.com", "amount": "1"}, None),
    "long_key": ("refund", {"order_id": "K" * 600, "amount": "1"}, None),
    "secret_argument": ("unlock", {"card": "C1", "pin": "4821"}, None),
    "declined": ("refund", {"order_id": "declined", "amount": "2"}, None),
    "released": ("refund", {"order_id": "released", "amount": "3"}, None),
    "timed_out": ("refund", {"order_id": "timed_out", "amount": "4"}, None),
    "crashed": ("refund", {"order_id": "crashed", "amount": "6"}, None),
    "pending": ("close_account", {"account": "C7"}, None),
    "approved": ("close_account", {"account": "C8"}, None),
}


def create_gateway(store, on_execute, **options):
    """`on_execute(key)` is called each time that a tool's body runs."""
    gateway = toolgauge.Gateway(store, keep_keys_for=CENTURY_SECONDS, **options)

    @gateway.tool(
        side_effect="write_high", approval=None, business_key="order_id", idempotency_key="order_id"
    )
    def refund(order_id: str, amount: Decimal) -> dict:
        on_execute(order_id)
        return {"refunded": str(amount)}

    @gateway.tool(side_effect="write_low", idempotency_key="card")
    def unlock(card: str, pin: str) -> str:
        on_execute(card)
        return "unlocked"

    @gateway.tool(side_effect="write_high", idempotency_key="account")
    def close_account(account: str) -> str:
        on_execute(account)
        return "closed"

    return gateway


def make_call(gateway, name):
    tool, arguments, tenant = CALLS[name]
    with toolgauge.run(id=f"run-{name}", **({"tenant": tenant} if tenant else {})):
        return gateway.call(tool, arguments)
