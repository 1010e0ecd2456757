"""Conversion of input schemas for strict mode, and of the arguments that come back."""

from typing import Any

import pytest
from jsonschema import Draft202012Validator

from tests.gateway.providers.sample_tools import (
    CardPayment,
    CashPayment,
    Part,
    ShippingSpeed,
    build,
    create_gateway,
    ship,
)
from tests.gateway.providers.vendors import (
    AnthropicVendor,
    GeminiVendor,
    OpenAIChatVendor,
    OpenAIResponsesVendor,
)
from toolgauge import providers


def test_strict_schemas_are_unchanged_by_vendor_transforms():
    openai, anthropic = pytest.importorskip("openai.lib._pydantic"), pytest.importorskip("anthropic")
    gateway = create_gateway(ship, build)
    toolset = providers.OpenAIResponses(gateway, strict=True)
    for definition, definition_copy in zip(toolset.definitions(), toolset.definitions(), strict=True):
        assert definition["strict"] is True
        openai_schema = openai._ensure_strict_json_schema(
            definition_copy["parameters"], path=(), root=definition_copy["parameters"]
        )
        assert openai_schema == definition["parameters"]
    ship_definition, recursive_definition = providers.Anthropic(gateway, strict=True).definitions()
    assert (ship_definition["strict"], "strict" in recursive_definition) == (True, False)
    assert anthropic.transform_schema(ship_definition["input_schema"]) == ship_definition["input_schema"]
    assert (
        ship_definition["input_schema"]["properties"]["count"]["description"]
        == 'How many. {"default": 2, "minimum": 1}'
    )


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        (
            "ship",
            {"payments": [{"kind": kind, "digits": None} for kind in ("card", "cash")]}
            | dict.fromkeys(("speed", "day", "count")),
            [[CardPayment(kind="card"), CashPayment(kind="cash", digits=None)], ShippingSpeed.SLOW, None, 2],
        ),
        (
            "build",
            {"part": {"title": "a", "default": 3, "parts": [{"title": "b", "default": None, "parts": None}]}},
            Part(title="a", default=3, parts=[Part(title="b")]),
        ),
    ],
)
def test_null_placeholders_are_removed_at_any_depth(name, arguments, expected):
    toolset = providers.OpenAIChat(create_gateway(ship, build), strict=True, only=name)
    Draft202012Validator(toolset.definitions()[0]["function"]["parameters"]).validate(arguments)
    assert toolset.run(OpenAIChatVendor.build_reply([("1", name, arguments)])).results[0].value == expected


def test_gateway_validates_keywords_that_strict_mode_drops():
    toolset = providers.Anthropic(create_gateway(ship), strict=True)
    turn = toolset.run(AnthropicVendor.build_reply([("1", "ship", {"payments": [], "count": 0})]))
    assert [*turn.results[0].fields] == ["count"]


@pytest.mark.parametrize("annotation", [dict[str, int], Any, tuple[int, str], list, str | None])
def test_unsupported_schema_is_exposed_without_strict_mode(annotation, caplog):
    def unsupported(value: annotation = object()): ...  # noqa: B008

    # Each case needs its own name, since a repeated warning is rate-limited.
    gateway = create_gateway(unsupported, name=f"unsupported{id(annotation)}")
    (definition,) = providers.OpenAIResponses(gateway, strict=True).definitions()
    assert definition == providers.OpenAIResponses(gateway).definitions()[0]
    assert definition["strict"] is False
    assert "without strict mode" in caplog.text


@pytest.mark.parametrize("vendor_class", [OpenAIChatVendor, OpenAIResponsesVendor])
def test_strict_mode_treats_null_as_default(vendor_class, model_server, gateway):
    call = "1", "order_get", {"order_id": "A1", "lines": None}
    _, results = vendor_class(model_server).run_turn(vendor_class.toolset_class(gateway, strict=True), call)
    assert results == [("1", {"status": "success", "value": {"id": "A1", "lines": 10}})]
    assert all(tool.get("function", tool)["strict"] is True for tool in model_server.requests[0]["tools"])


def test_gemini_strict_mode_sends_validated_mode(model_server, gateway):
    GeminiVendor(model_server).run_turn(
        providers.Gemini(gateway, strict=True), ("1", "order.get", {"order_id": "A1"})
    )
    assert model_server.requests[0]["toolConfig"] == {"functionCallingConfig": {"mode": "VALIDATED"}}
