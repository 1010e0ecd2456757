"""Fixtures for the provider tests: a scripted model server, each vendor's client, and a shop's tools."""

import os
from typing import Annotated

import pytest
from pydantic import Field

import toolgauge
from tests.gateway.providers.vendors import VENDOR_CLASSES, ScriptedModelServer
from tests.support.docs import read_code_blocks

VENDOR_VARIABLE_PREFIXES = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")


@pytest.fixture
def model_server(monkeypatch):
    """A scripted server on loopback. The developer's proxies and vendor settings are removed."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(VENDOR_VARIABLE_PREFIXES):
            monkeypatch.delenv(name)
    server = ScriptedModelServer()
    yield server
    server.stop()


@pytest.fixture(params=VENDOR_CLASSES)
def vendor(request, model_server):
    return request.param(model_server)


@pytest.fixture
def run_documented_loop(model_server, monkeypatch):
    """A function that runs a vendor's loop from docs/providers.md, and returns its last turn."""
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, model_server.url)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "MODEL"):
        monkeypatch.setenv(name, "dummy")

    def run_loop(vendor_class):
        blocks = read_code_blocks("docs/providers.md", "python")
        assert len(blocks) == 5
        namespace = {}
        exec(blocks[0] + blocks[vendor_class.docs_block_index], namespace)
        return namespace["turn"]

    return run_loop


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def gateway(gateway, refunds):
    """The shared `gateway`, with a read, a `write_high` tool and a write that has no key rule."""

    @gateway.tool(name="order.get", side_effect="read", examples=[{"order_id": "A1"}])
    def get_order(order_id: str, lines: Annotated[int, Field(ge=1, le=50)] = 10) -> dict:
        """Look up an order."""
        return {"id": order_id, "lines": lines}

    @gateway.tool(
        name="order.refund.create", side_effect="write_high", approval=None, idempotency_key="order_id"
    )
    def refund(order_id: str, amount: float = 100) -> dict:
        """Refund an order."""
        refunds.append((order_id, amount))
        return {"refunded": amount}

    @gateway.tool(side_effect="write_low")
    def note(text: str, tenant: str = toolgauge.injected()) -> str:
        """Add a note."""
        return f"{tenant}: {text}"

    return gateway
