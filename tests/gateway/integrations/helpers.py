"""Helpers for the adapter tests: queries on the `spans` fixture, a sample call and a loopback server.

The tests use `spans` because the `events` fixture separates interrupted calls from the others, and so loses
their order.
"""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn

from toolgauge import event

REFUND_CALL = ("refund", {"order_id": "A1"})
KEYED_REFUND = {"refund": {"idempotency_key": "order_id"}}


def _filter_spans(spans, operation):
    return [span for span in spans if span.attributes[event.OPERATION] == operation]


def select_calls(spans, *columns):
    """Return a tuple of `columns`, named as in `tool_calls`, for each call in the order of completion."""
    return [
        tuple(span.attributes.get(event.CALL_ATTRIBUTES[column]) for column in columns)
        for span in _filter_spans(spans, event.EXECUTE_TOOL)
    ]


def count_calls(spans):
    return len(_filter_spans(spans, event.EXECUTE_TOOL))


def list_runs(spans):
    """Return the (id, outcome) of each run span."""
    return [
        (span.attributes[event.RUN_ID], span.attributes.get(event.RUN_OUTCOME))
        for span in _filter_spans(spans, event.INVOKE_AGENT)
    ]


def list_outcomes(spans):
    return [outcome for _, outcome in list_runs(spans)]


@asynccontextmanager
async def serve_mcp_app(app):
    """Serve an ASGI app on loopback, and yield the URL of its MCP endpoint."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        server_task = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            await server_task
