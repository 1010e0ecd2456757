"""Tools for the gateway's tests: a refund over HTTP, and tools that record their executions."""

import httpx

import toolgauge

REFUND_ARGUMENTS = {"order_id": "A1", "amount": 5}
http_client = httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits(max_keepalive_connections=0))


def register_refund_tool(gateway, url, client_timeout=60, **options):
    """Register `refund`, which posts to the payment service at `url`. `options` go to `gateway.tool`."""

    @gateway.tool(**{"side_effect": "write_high", "approval": None, "business_key": "order_id"} | options)
    def refund(order_id: str, amount: float, idempotency_key: str) -> dict:
        body = {"order_id": order_id, "amount": amount, "key": idempotency_key}
        return http_client.post(f"{url}/refunds", json=body, timeout=client_timeout).raise_for_status().json()

    return refund


def create_confirm_callback(url):
    """Return a `confirm` callback that looks up a refund by idempotency key in the service at `url`."""

    def find_refund(key, arguments):
        response = http_client.get(f"{url}/refunds", params={"key": key})
        return False if response.status_code == 404 else response.json()

    return find_refund


def register_write_tool(gateway, body=lambda: "ok", **options):
    """Register `write`, which calls `body`. Return the list to which each execution appends its `item`."""
    executions = []

    @gateway.tool(**{"side_effect": "write_low", "retries": 0} | options)
    def write(item: str = "x"):
        executions.append(item)
        return body()

    return executions


def create_raising_function(error):
    def raise_error():
        raise error

    return raise_error


def create_failing_body(errors):
    """Return a function that raises the next of `errors` on each call, and returns None after the last."""
    remaining_errors = list(errors)

    def raise_next_error():
        if remaining_errors:
            raise remaining_errors.pop(0)

    return raise_next_error


def register_scripted_tool(gateway, *script, **options):
    """Register `tool`, which raises or returns the items of `script` in order and then repeats the last.

    Return the list to which each execution appends its argument `n`.
    """
    executions = []
    default_options = {} if "idempotency_key" in options else {"side_effect": "read"}

    @gateway.tool(**default_options | options)
    def tool(n: int = 0):
        item = script[min(len(executions), len(script) - 1)]
        executions.append(n)
        if isinstance(item, Exception):
            raise item
        return item

    return executions


def assert_store_unavailable(store, payments):
    """Check that a gateway on `store` rejects a write and still runs a read. Return the rejection's hint."""
    gateway = toolgauge.Gateway(store)
    register_refund_tool(gateway, payments.url)
    gateway.tool(lambda: 1, name="read")
    result = gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="k")
    assert (result.status, result.error_code, payments.ledger) == ("rejected", "store_unavailable", [])
    assert gateway.call("read").value == 1
    return result.hint
