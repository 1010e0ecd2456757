"""Serialization of results for a model, with secrets masked."""

import json

import pytest


def test_secrets_are_masked_in_results_hints_and_events(gateway, call, events):
    @gateway.tool
    def failing_tool():
        raise RuntimeError("GET /x?api_key=hunter2 failed, Authorization: Bearer hunter2")

    account = {"name": "ann", "password": "hunter2", "notes": ["token=hunter2"], "next_page_token": "p2"}
    gateway.tool(lambda: account, name="account")
    gateway.tool(lambda: {"error": "bad password=hunter2"}, name="envelope")
    gateway.tool(lambda: account, name="vault", mask=False)
    results = [call(name) for name in ("failing_tool", "account", "envelope")]
    assert "hunter2" not in str(
        [results, events, [(result.hint, result.message, result.to_json()) for result in results]]
    )
    assert results[1].to_dict()["value"].items() >= {"name": "ann", "next_page_token": "p2"}.items()
    assert results[1].value is account
    assert "hunter2" not in str(results[2].value)
    assert json.loads(call("vault").to_json()) == {"status": "success", "value": account}


@pytest.mark.parametrize(
    "create_pair",
    [
        lambda name, value: [name, value],
        lambda name, value: (name, value),
        lambda name, value: {"name": name, "value": value},
        lambda name, value: {"Value": value, "Type": "text", "Key": name},
        lambda name, value: {"ParameterKey": name, "ParameterValue": value},
    ],
)
def test_secret_in_a_name_value_pair_is_masked(gateway, call, create_pair):
    secret_pairs = [create_pair(name, "hunter2") for name in ("password", "Authorization", "X-Api-Key")]
    public_pairs = [
        create_pair(name, "visible") for name in ("user", "next_page_token", "I forgot my password")
    ]
    gateway.tool(lambda: secret_pairs + public_pairs, name="settings")
    gateway.tool(lambda: {"error": "refused", "sent": secret_pairs}, name="envelope")
    result_json = call("settings").to_json()
    assert ("hunter2" in result_json, result_json.count("visible")) == (False, 3)
    assert "hunter2" not in str(call("envelope").value)


def test_non_utf8_bytes_are_base64_encoded_and_other_fields_stay_masked(gateway):
    gateway.tool(lambda: {"file": b"\xff", "secret": ["a", "b"]}, name="tool")
    assert gateway.call("tool").to_dict()["value"] == {"file": "_w==", "secret": "[redacted]"}
