"""The operations that both stores implement, and the gateway's recovery when one fails."""

import toolgauge
from tests.support.gateway_tools import REFUND_ARGUMENTS, register_refund_tool
from tests.support.waiting import wait_until
from toolgauge._gateway.idempotency.stores.factory import open_store


def test_compare_and_swap_labels_and_expiry(store):
    open_backend = open_store(store)
    assert open_backend.compare_and_swap("a", None, "1", label="x/1") == "1"
    assert open_backend.compare_and_swap("a", None, "2") == "1"
    assert open_backend.compare_and_swap("b", "0", "2") is None
    assert open_backend.compare_and_swap("b", None, "2", label="y/1") == "2"
    assert open_backend.list_by_label_prefix("x/") == ["1"]
    assert open_backend.compare_and_swap("a", "1", "3", ttl=0.05, label="y/2") == "3"
    assert open_backend.list_by_label_prefix("x/") == []
    wait_until(lambda: open_backend.get("a") is None)
    assert open_backend.list_by_label_prefix("y/") == ["2"]
    assert open_backend.compare_and_swap("b", "2", None) is None
    assert (open_backend.get("b"), open_backend.list_by_label_prefix("")) == (None, [])


def test_claim_is_withdrawn_when_the_store_response_is_lost(gateway, payments):
    register_refund_tool(gateway, payments.url)
    store = gateway.context.repository.store

    def swap_then_raise(*args, **options):
        del store.compare_and_swap
        store.compare_and_swap(*args, **options)
        raise toolgauge.StoreError("lost")

    store.compare_and_swap = swap_then_raise
    assert gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="k").error_code == "store_unavailable"
    assert gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="k").idempotency_outcome == "new"
    assert len(payments.ledger) == 1
