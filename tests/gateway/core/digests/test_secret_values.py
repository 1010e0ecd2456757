"""A digest cannot confirm a guess of a secret, yet calls with different secrets stay distinct."""

import json
from collections import namedtuple
from dataclasses import dataclass

import pandas as pd
import pytest
from pydantic import SecretStr

import toolgauge
from tests.support import otlp_spans
from toolgauge._core.digests.hashing import compute_digest

Login = namedtuple("Login", "user password")


@dataclass
class Card:
    cvv: str


SECRET_CONTAINERS = {
    "field": lambda secret: {"pin": secret},
    "nested": lambda secret: {"users": [{"newPassword": secret}]},
    "large": lambda secret: {"a": "x" * 2_000_000, "otp": int(secret)},
    "dataclass": Card,
    "namedtuple": lambda secret: Login("jane", secret),
    "secret_type": SecretStr,
    "frame": lambda secret: pd.DataFrame({"pin": [secret]}),
    "json_text": lambda secret: json.dumps({"pin": secret}),
    "query": lambda secret: f"https://example.com/?user=a&password={secret}",
    "second_line": lambda secret: f"user: jane\nPIN: {secret}",
    "url": lambda secret: f"postgres://app:{secret}@db/shop",
    "command": lambda secret: ["login", "--password", secret],
    "short_option": lambda secret: f"mysql -uroot -p{secret} shop",
    "short_option_list": lambda secret: ["curl", "-u", f"jane:{secret}"],
    "xml": lambda secret: f"<soap:Body><ns:Pin>{secret}</ns:Pin></soap:Body>",
    "pair": lambda secret: [("pin", secret)],
    "named_value": lambda secret: {"name": "pin", "value": secret},
}


@pytest.fixture(params=["observe", "gateway"])
def echo(request, gateway):
    def echo(data):
        return data

    return toolgauge.observe(echo) if request.param == "observe" else gateway.tool(echo, side_effect="read")


@pytest.mark.parametrize("wrap_secret", SECRET_CONTAINERS.values(), ids=SECRET_CONTAINERS)
def test_digest_of_a_secret_matches_only_within_its_run(echo, events, wrap_secret):
    with toolgauge.run():
        for secret in ("4821", "4821", "4822"):
            echo(wrap_secret(secret))
    with toolgauge.run():
        echo(wrap_secret("4821"))
    echo(wrap_secret("4821"))
    first, repeat, other_secret, other_run, no_run = (event["input_digest"] for event in events.calls)
    assert first == repeat
    assert len({first, other_secret, other_run, compute_digest({"data": wrap_secret("4821")}), None}) == 5
    assert no_run is None
    assert [event["output_digest"] for event in events.calls] == [None] * 5


@pytest.mark.parametrize(
    "value",
    [
        {"password": None},
        {"has_pin": True},
        {"page_token": "a"},
        {"max_tokens": 5},
        "reset my password",
        "mkdir -p build",
        "<b>pin</b>",
    ],
)
def test_value_without_a_secret_has_an_unkeyed_digest(echo, events, value):
    echo(value)
    assert events.calls[0]["input_digest"] == compute_digest({"data": value})
    assert events.calls[0]["output_digest"] == compute_digest(value)


def test_opaque_argument_beside_a_secret_still_suppresses_the_output_digest(events):
    toolgauge.observe(lambda client, login: login["pin"])(object(), {"pin": "4821"})
    assert events.calls[0]["output_digest"] is None


@pytest.mark.parametrize("tool_name", ["verify", "unknown"])
def test_rejected_call_with_a_secret_has_no_unkeyed_digest(gateway, events, tool_name):
    gateway.tool(lambda: None, name="verify")
    assert gateway.call(tool_name, '{"pin": "4821"}').status == "rejected"
    assert events.calls[0]["input_digest"] is None


def test_loop_detection_distinguishes_different_secrets():
    gateway = toolgauge.Gateway(max_repeats=2)
    gateway.tool(lambda pin: "wrong", name="verify", side_effect="read")
    with toolgauge.run():
        codes = [gateway.call("verify", {"pin": pin}).error_code for pin in "123444"]
    assert codes == [None] * 5 + ["loop_detected"]


def test_write_with_a_secret_is_replayed_in_another_run(gateway):
    gateway.tool(lambda order_id, pin: "paid", name="pay", idempotency_key="order_id")
    outcomes = []
    for pin in ("4821", "4821", "4822"):
        with toolgauge.run():
            outcomes.append(gateway.call("pay", {"order_id": "A1", "pin": pin}).idempotency_outcome)
    assert outcomes == ["new", "replayed", "mismatch"]


def test_ingest_matches_secrets_only_within_a_trace(db):
    tool_spans = [
        otlp_spans.build_tool_span(
            index,
            "verify",
            {"gen_ai.tool.call.arguments": json.dumps({"pin": pin})},
            trace=trace,
            start_ms=index,
        )
        for index, (trace, pin) in enumerate([(1, "4821"), (1, "4821"), (1, "4822"), (2, "4821")], 1)
    ]
    connection = otlp_spans.store_requests(
        db, [otlp_spans.build_request(*tool_spans[:1]), otlp_spans.build_request(*tool_spans[1:])]
    )
    first, repeat, *other_digests = connection.sql(
        "SELECT input_digest FROM tool_calls ORDER BY started_at"
    ).to_series()
    assert first == repeat
    assert len({first, *other_digests, compute_digest({"pin": "4821"}), None}) == 5
