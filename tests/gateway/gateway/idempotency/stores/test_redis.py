"""The Redis store: outages, eviction policies, restricted accounts and failover."""

import pytest

import toolgauge
from tests.support.gateway_tools import assert_store_unavailable, register_write_tool
from tests.support.ports import find_free_port
from tests.support.redis_server import RedisServer
from tests.support.waiting import wait_until


def create_writer(url):
    gateway = toolgauge.Gateway(url)
    executions = register_write_tool(gateway)
    return lambda key: gateway.call("write", idempotency_key=key), executions


def enable_eviction(server):
    server.client.config_set("maxmemory", "100mb")
    server.client.config_set("maxmemory-policy", "volatile-lru")


@pytest.fixture
def restricted_url(redis_server):
    redis_server.client.execute_command("ACL SETUSER app on >dummy ~toolgauge:* +@all -@dangerous")
    return redis_server.url.replace("//", "//app:dummy@")


def test_writes_are_rejected_until_the_info_command_is_granted(redis_server, restricted_url):
    write, executions = create_writer(restricted_url)
    result = write("k")
    assert (result.error_code, executions) == ("store_unavailable", [])
    assert "+info" in result.hint
    assert "?maxmemory_policy=noeviction to the URL" in result.hint
    redis_server.client.execute_command("ACL SETUSER app +info")
    assert write("k").ok


def test_url_can_declare_the_eviction_policy_when_info_is_denied(restricted_url):
    write, _ = create_writer(f"{restricted_url}?db=1&maxmemory_policy=noeviction")
    assert [write("k").idempotency_outcome for _ in range(2)] == ["new", "replayed"]


def test_url_does_not_override_the_eviction_policy_of_the_server(redis_server):
    enable_eviction(redis_server)
    write, _ = create_writer(f"{redis_server.url}?maxmemory_policy=noeviction")
    assert "volatile-lru" in write("k").hint
    with pytest.raises(ValueError, match="maxmemory_policy must be 'noeviction'"):
        toolgauge.Gateway(f"{redis_server.url}?maxmemory_policy=allkeys-lru")


@pytest.mark.parametrize("should_restart", [False, True])
def test_eviction_that_is_enabled_later_is_detected(redis_server, should_restart):
    write, executions = create_writer(redis_server.url)
    assert write("first").ok
    if should_restart:
        redis_server.stop()
        redis_server.start()
    enable_eviction(redis_server)
    assert (write("second").error_code, len(executions)) == ("store_unavailable", 1)
    redis_server.client.config_set("maxmemory-policy", "noeviction")
    assert write("second").idempotency_outcome == "new"


def test_first_write_after_a_failover_reaches_the_new_primary(redis_server, tmp_path):
    write, _ = create_writer(redis_server.url)
    assert write("before").ok
    (tmp_path / "primary").mkdir()
    new_primary = RedisServer(tmp_path / "primary")
    # The old primary moves to another port as a replica. Its existing connections stay open.
    new_primary.port = redis_server.port
    redis_server.client.config_set("port", find_free_port())
    redis_server.client.replicaof("127.0.0.1", redis_server.port)
    new_primary.start()
    try:
        assert [write("after").idempotency_outcome for _ in range(2)] == ["new", "replayed"]
    finally:
        new_primary.stop()


def test_write_to_a_replica_is_rejected(redis_server):
    write, executions = create_writer(redis_server.url)
    assert write("before").ok
    redis_server.client.replicaof("127.0.0.1", find_free_port())
    assert (write("after").error_code, len(executions)) == ("store_unavailable", 1)


def test_writes_are_rejected_while_redis_is_down(redis_server, payments):
    redis_server.stop()
    assert "hunter2" not in assert_store_unavailable(redis_server.url.replace("//", "//:hunter2@"), payments)
    redis_server.start()


def test_result_is_recorded_after_redis_restarts(redis_server):
    gateway, executions = toolgauge.Gateway(redis_server.url, lease=0.2), []

    @gateway.tool(side_effect="write_low")
    def write():
        executions.append(redis_server.stop())
        return "ok"

    assert gateway.call("write", idempotency_key="k").value == "ok"
    redis_server.start()
    wait_until(lambda: gateway.call("write", idempotency_key="k").value == "ok")
    assert len(executions) == 1


def test_write_is_rejected_if_redis_may_evict_keys(redis_server, payments):
    redis_server.client.config_set("maxmemory", "100mb")
    redis_server.client.config_set("maxmemory-policy", "allkeys-lru")
    assert "noeviction" in assert_store_unavailable(redis_server.url, payments)


def test_write_is_rejected_if_the_redis_format_is_newer(redis_server, payments):
    redis_server.client.set("toolgauge:format", 99)
    assert "newer toolgauge" in assert_store_unavailable(redis_server.url, payments)
