"""Adapters that observe or govern all the tools of an existing agent or MCP server.

Each public module imports its framework, so this package imports none of them. An observed call is only
recorded. A governed call also passes through a `Gateway`, which may reject, retry or replay it.
"""
