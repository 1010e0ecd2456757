"""Key scopes, when processes that share a store disagree on the service or environment name."""

import pytest

import toolgauge
from tests.support.gateway_tools import create_raising_function, register_write_tool
from toolgauge import _setup

PRODUCTION = {"service": "shop", "environment": "production"}
STAGING = {"service": "shop", "environment": "staging"}


@pytest.fixture
def reconfigure(monkeypatch):
    """Reset the process, then call `setup()` with the given options, if there are any."""
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")

    def reset_and_set_up(options):
        _setup.reset_setup()
        if options:
            toolgauge.setup(**options)

    return reset_and_set_up


@pytest.fixture
def write_after_setup(store, reconfigure):
    def write(setup_options, key="k", item="x", **gateway_options):
        reconfigure(setup_options)
        gateway = toolgauge.Gateway(store, **gateway_options)
        register_write_tool(gateway, business_key="item")
        return gateway.call("write", {"item": item}, idempotency_key=key)

    return write


@pytest.mark.parametrize(("first_options", "second_options"), [(PRODUCTION, None), (None, PRODUCTION)])
def test_worker_without_setup_shares_the_only_named_scope(write_after_setup, first_options, second_options):
    assert write_after_setup(first_options).idempotency_outcome == "new"
    assert write_after_setup(second_options, item="y").idempotency_outcome == "mismatch"
    assert write_after_setup(second_options, key="fresh").idempotency_outcome == "replayed"
    assert write_after_setup(second_options).idempotency_outcome == "replayed"
    assert write_after_setup(second_options, key="other", item="y").idempotency_outcome == "new"


@pytest.mark.parametrize(("first_options", "second_options"), [(PRODUCTION, None), (None, PRODUCTION)])
@pytest.mark.parametrize("gateway_options", [{"service": "shop"}, {"environment": "production"}])
def test_worker_without_a_service_or_environment_name_replays(
    write_after_setup, first_options, second_options, gateway_options
):
    outcomes = [
        write_after_setup(options, **gateway_options).idempotency_outcome
        for options in (first_options, second_options)
    ]
    assert outcomes == ["new", "replayed"]


def test_repeat_is_rejected_when_several_scopes_match(write_after_setup, caplog):
    outcomes = [write_after_setup(options).idempotency_outcome for options in (PRODUCTION, STAGING)]
    assert outcomes == ["new", "new"]
    assert write_after_setup(None).error_code == "idempotency_mismatch"
    assert "Call setup() in every process" in caplog.text
    assert write_after_setup(None, key="other", item="y").idempotency_outcome == "new"
    assert write_after_setup(PRODUCTION, key="other", item="y").error_code == "idempotency_mismatch"
    assert write_after_setup(PRODUCTION).idempotency_outcome == "replayed"


def test_explicitly_different_scopes_are_independent(write_after_setup):
    results = [
        write_after_setup(options) for options in ({"service": "shop"}, STAGING, {"service": "billing"})
    ]
    results += [
        write_after_setup(None, service="search"),
        write_after_setup(None, service="search", environment="staging"),
    ]
    assert [result.idempotency_outcome for result in results] == ["new"] * 5


def test_write_held_before_setup_is_listed_and_settled_after_setup(store, reconfigure):
    gateway = toolgauge.Gateway(store)
    executions = register_write_tool(gateway, create_raising_function(TimeoutError()))
    gateway.call("write", idempotency_key="k")
    reconfigure(PRODUCTION)
    assert gateway.call("write", idempotency_key="k").error_code == "outcome_unknown"
    assert [write.key for write in gateway.unsettled()] == ["k"]
    gateway.settle("write", "k", landed=True, value=7, by="on-call")
    assert (gateway.call("write", idempotency_key="k").value, executions) == (7, ["x"])


def test_running_process_detects_a_scope_registered_later(store):
    api, worker = toolgauge.Gateway(store, **PRODUCTION), toolgauge.Gateway(store)
    api_executions, worker_executions = register_write_tool(api), register_write_tool(worker)
    api.call("write", {"item": "first"}, idempotency_key="first")
    worker.call("write", idempotency_key="k")
    assert api.call("write", idempotency_key="k").idempotency_outcome == "replayed"
    assert (api_executions, worker_executions) == (["first"], ["x"])


def test_store_lists_each_scope_by_name(store, write_after_setup):
    write_after_setup(PRODUCTION)
    gateway = toolgauge.Gateway(store, **STAGING)
    gateway.tool(lambda: 1, name="read", side_effect="read", approval="user")
    gateway.call("read")
    names = sorted(
        (scope.service, scope.environment) for scope in gateway.context.repository.scopes.list_scopes()
    )
    assert names == [("shop", "production"), ("shop", "staging")]


@pytest.fixture
def write_with_otel_attributes(write_after_setup, monkeypatch):
    def write(attributes, setup_options=None, **options):
        with monkeypatch.context() as patch:
            patch.setenv("OTEL_RESOURCE_ATTRIBUTES", attributes)
            return write_after_setup(setup_options, **options)

    return write


@pytest.mark.parametrize(
    "attributes",
    [
        "service.name=worker",
        "service.name=worker,deployment.environment.name=production",
        "service.name=shop,deployment.environment.name=prod",
    ],
)
def test_repeat_is_rejected_when_otel_variables_name_another_scope(
    write_after_setup, write_with_otel_attributes, attributes
):
    assert write_after_setup(PRODUCTION).idempotency_outcome == "new"
    assert write_with_otel_attributes(attributes).error_code == "idempotency_mismatch"
    assert write_with_otel_attributes(attributes, key="fresh").error_code == "idempotency_mismatch"
    assert write_with_otel_attributes(attributes, key="other", item="y").idempotency_outcome == "new"
    assert write_after_setup(PRODUCTION, key="other", item="y").error_code == "idempotency_mismatch"


@pytest.mark.parametrize("options", [{"setup_options": {"service": "billing"}}, {"service": "billing"}])
def test_explicit_service_name_resolves_the_scope_conflict(
    write_after_setup, write_with_otel_attributes, options
):
    write_after_setup(PRODUCTION)
    assert write_with_otel_attributes("service.name=billing").error_code == "idempotency_mismatch"
    assert write_with_otel_attributes("service.name=billing", **options).idempotency_outcome == "new"


def test_services_that_are_both_named_by_otel_variables_are_independent(write_with_otel_attributes):
    results = [write_with_otel_attributes(f"service.name={name}") for name in ("shop", "billing")]
    assert [result.idempotency_outcome for result in results] == ["new", "new"]
