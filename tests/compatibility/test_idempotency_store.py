"""Keys and approvals that toolgauge 0.1.0 stored keep their meaning."""

import pytest

from tests.compatibility.shop import create_gateway, make_call
from tests.support.redis_server import RedisServer


@pytest.fixture(params=["sqlite", "redis"])
def store(request, format_1):
    if request.param == "sqlite":
        yield format_1 / "sqlite" / "keys.db"
        return
    # With appendonly on, Redis loads only this file, which may be a snapshot.
    (format_1 / "redis" / "dump.rdb").rename(format_1 / "redis" / "appendonly.aof")
    server = RedisServer(format_1 / "redis").start()
    yield server.url
    server.stop()


@pytest.fixture
def executed_keys():
    return []


@pytest.fixture
def gateway(store, executed_keys):
    return create_gateway(store, executed_keys.append, service="shop", environment="production")


def test_settled_keys_replay(gateway, executed_keys):
    expected_values = {
        "succeeded": {"refunded": "5.00"},
        "tenant": {"refunded": "7"},
        "email_key": {"refunded": "1"},
        "long_key": {"refunded": "1"},
        "secret_argument": "unlocked",
    }
    assert {name: make_call(gateway, name).value for name in expected_values} == expected_values
    assert make_call(gateway, "declined").error_code == "card_declined"
    assert gateway.call("refund", {"order_id": "A1", "amount": 9}).error_code == "idempotency_mismatch"
    assert executed_keys == []


def test_held_keys_stay_held_until_settled(gateway, executed_keys):
    assert sorted(write.key for write in gateway.unsettled()) == ["crashed", "timed_out"]
    for key in ("crashed", "timed_out"):
        assert make_call(gateway, key).error_code == "outcome_unknown"
        arguments = {"order_id": key, "amount": 1}
        assert gateway.call("refund", arguments, idempotency_key="new").error_code == "outcome_unknown"
    assert executed_keys == []
    gateway.settle("refund", "crashed", landed=True, value={"refunded": "6"}, by="on-call")
    gateway.settle("refund", "timed_out", landed=False, by="on-call")
    assert make_call(gateway, "crashed").value == {"refunded": "6"}
    assert make_call(gateway, "timed_out").ok
    assert executed_keys == ["timed_out"]


def test_released_key_runs_again(gateway, executed_keys):
    assert make_call(gateway, "released").ok
    assert executed_keys == ["released"]


def test_approvals_stay_usable(gateway, executed_keys):
    assert make_call(gateway, "approved").value == "closed"
    (approval,) = gateway.pending()
    assert approval.arguments == {"account": "C7"}
    gateway.approve(approval.id, by="on-call")
    assert make_call(gateway, "pending").value == "closed"
    assert executed_keys == ["C8", "C7"]
