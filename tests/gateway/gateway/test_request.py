"""Where a write's idempotency key comes from, and what it is scoped by."""

import subprocess
import sys

import pytest

import toolgauge
from tests.support.gateway_tools import REFUND_ARGUMENTS, register_refund_tool, register_write_tool
from tests.support.ports import find_free_port


@pytest.mark.parametrize("key", [None, "", "  "])
def test_write_without_a_key_is_rejected(gateway, call, key):
    executions = register_write_tool(gateway)
    assert call("write", idempotency_key=key, call_id="call_1").error_code == "idempotency_key_missing"
    assert executions == []


def test_key_can_be_an_option_or_an_argument(gateway, call):
    executions = register_write_tool(gateway)
    call("write", idempotency_key="k")
    for name in ("idempotency_key", "idempotencyKey"):
        assert call("write", {name: "k"}).idempotency_outcome == "replayed"
    assert executions == ["x"]


def test_configured_key_overrides_the_key_from_the_model(gateway, call, payments):
    register_refund_tool(gateway, payments.url, idempotency_key="order_id")
    results = [
        call("refund", REFUND_ARGUMENTS | key_argument)
        for key_argument in ({}, {"idempotency_key": "1"}, {"idempotencyKey": "2"})
    ]
    assert [result.idempotency_outcome for result in results] == ["new", "replayed", "replayed"]
    assert payments.ledger == [REFUND_ARGUMENTS | {"key": "A1"}]


def test_keys_are_scoped_by_service_environment_tenant_and_tool(store):
    outcomes = []
    scopes = [
        ("a", "prod", "t", "w"),
        ("b", "prod", "t", "w"),
        ("a", "dev", "t", "w"),
        ("a", "prod", "u", "w"),
    ]
    for service, environment, tenant, name in [*scopes, ("a", "prod", "t", "v"), scopes[0]]:
        gateway = toolgauge.Gateway(store, service=service, environment=environment)
        register_write_tool(gateway, name=name, version=str(len(outcomes)))
        with toolgauge.run(tenant=tenant):
            outcomes.append(gateway.call(name, idempotency_key="k").idempotency_outcome)
    assert outcomes == ["new"] * 5 + ["replayed"]


def test_disabling_telemetry_does_not_change_the_key_scope(gateway, monkeypatch):
    executions = register_write_tool(gateway)
    for release, disabled in (("1", "false"), ("2", "true")):
        toolgauge._setup.reset_setup()
        monkeypatch.setenv("OTEL_SDK_DISABLED", disabled)
        toolgauge.setup("shop", release, f"http://127.0.0.1:{find_free_port()}", environment="prod")
        assert gateway.call("write", {"item": "a"}, idempotency_key="k").ok
    assert executions == ["a"]
    assert [scope.service for scope in gateway.context.repository.scopes.list_scopes()] == ["shop"]


def test_spawned_worker_shares_the_key_scope_of_its_parent(tmp_path):
    (tmp_path / "agent.py").write_text(f"""
import multiprocessing, toolgauge
gateway = toolgauge.Gateway("keys.db")
@gateway.tool(idempotency_key="item")
def write(item: str):
    print("wrote")
if __name__ == "__main__":
    toolgauge.setup("shop", "1", "http://127.0.0.1:{find_free_port()}", environment="prod")
    write("a")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(write, ["a"])
        pool.close()
        pool.join()
""")
    assert subprocess.check_output([sys.executable, "agent.py"], cwd=tmp_path, text=True) == "wrote\n"


def test_result_is_not_replayed_to_another_user(gateway):
    @gateway.tool(side_effect="write_low")
    def close_account(user: str = toolgauge.injected()):
        return user

    results = []
    for user in ("ann", "bob"):
        with toolgauge.run(user=user):
            results.append(gateway.call("close_account", idempotency_key="1"))
    outcomes = [(result.value, result.idempotency_outcome) for result in results]
    assert outcomes == [("ann", "new"), (None, "mismatch")]
