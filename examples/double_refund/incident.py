"""The double refund, as two releases of one agent against a simulated payment service.

In both releases, some refunds take effect but their responses time out, and the agent retries.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from payments import PaymentService

import toolgauge

ORDER_COUNT = 40
FAULT_INTERVAL = 10  # The refund of every tenth order times out.

http_opener = build_opener(ProxyHandler({}))


def post_refund(url: str, timeout_seconds: float, **refund: object) -> Any:
    with http_opener.open(f"{url}/refunds", json.dumps(refund).encode(), timeout_seconds) as response:
        return json.load(response)


def create_observed_tool(url: str, timeout_seconds: float, data_directory: Path) -> Callable[..., object]:
    """Release 1.0.0 records each call but does not prevent a duplicate."""

    @toolgauge.observe(name="order.refund.create", side_effect="write_high", business_key="order_id")
    def refund(order_id: str, amount: float) -> Any:
        return post_refund(url, timeout_seconds, order_id=order_id, amount=amount)

    return refund


def create_governed_tool(url: str, timeout_seconds: float, data_directory: Path) -> Callable[..., object]:
    """Release 1.1.0 makes the same call through the gateway, with the order id as idempotency key."""
    gateway = toolgauge.Gateway(store=data_directory / "keys.db")

    def find_refund(key: str, arguments: Mapping[str, Any]) -> Any:
        try:
            with http_opener.open(f"{url}/refunds?{urlencode({'key': key})}", timeout=5) as response:
                return json.load(response)
        except HTTPError as error:
            return False if error.code == 404 else None

    @gateway.tool(
        name="order.refund.create",
        side_effect="write_high",
        business_key="order_id",
        idempotency_key="order_id",
        confirm=find_refund,
        approval=None,
    )
    def refund(order_id: str, amount: float, idempotency_key: str = "") -> Any:
        return post_refund(url, timeout_seconds, order_id=order_id, amount=amount, key=idempotency_key)

    return refund


def run_agent(refund: Callable[..., object], order_id: str) -> None:
    with toolgauge.run() as task:
        for _ in range(2):
            with suppress(OSError, toolgauge.CallFailed):
                refund(order_id, 25.0)
                return
        task.fail("could not refund")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--endpoint", default="http://localhost:4318", help="collector URL")
    parser.add_argument("--timeout", type=float, default=0.5, help="timeout of a refund request, in seconds")
    options = parser.parse_args()

    for release, create_tool in (("1.0.0", create_observed_tool), ("1.1.0", create_governed_tool)):
        toolgauge.setup(service="refund-agent", release=release, endpoint=options.endpoint)
        with PaymentService() as payments, tempfile.TemporaryDirectory() as data_directory:
            refund = create_tool(payments.url, options.timeout, Path(data_directory))
            # A random prefix keeps a second run of this script from being reported as duplicate refunds.
            order_prefix = Path(data_directory).name[-6:]
            order_ids = [f"{order_prefix}-{index}" for index in range(ORDER_COUNT)]
            payments.faults = {order_id: ["hang"] for order_id in order_ids[::FAULT_INTERVAL]}
            for order_id in order_ids:
                run_agent(refund, order_id)
            refund_counts = payments.count_refunds_by_order()
            duplicate_count = refund_counts.total() - len(refund_counts)
            print(f"{release}: {len(refund_counts)} orders refunded, {duplicate_count} of them twice")
        if not toolgauge.flush():
            raise SystemExit(f"Could not export the events to {options.endpoint}. Start `toolgauge serve`.")


if __name__ == "__main__":
    main()
