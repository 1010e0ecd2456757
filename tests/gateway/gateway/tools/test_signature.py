"""Injected arguments, whose values come from the run and never from the model."""

import toolgauge


def test_injected_values_come_only_from_the_run(gateway, call):
    @gateway.tool(inject=["region"])
    def whoami(
        region: str,
        tenant: str = toolgauge.injected(),
        user_name: str = toolgauge.injected("user"),
        **other_arguments,
    ):
        return region, tenant, user_name

    assert gateway.tools["whoami"].input_schema["properties"] == {}
    assert call("whoami").error_code == "permission_denied"
    with toolgauge.run(tenant="acme", user="ann", inject={"region": "eu"}):
        assert call("whoami").value == whoami() == ("eu", "acme", "ann")
        assert set(call("whoami", {"tenant": "other"}).fields) == {"tenant"}
