"""Exceptions and HTTP responses for test tools to raise or return."""

import httpx


class GraphInterrupt(Exception):
    """The SDK recognizes LangGraph's interrupt by its class name, so this class has the same effect."""


def create_response(status, headers=None):
    return httpx.Response(status, headers=headers, request=httpx.Request("POST", "http://127.0.0.1"))


def create_status_error(status, headers=None):
    response = create_response(status, headers)
    return httpx.HTTPStatusError(f"HTTP {status}", request=response.request, response=response)
