"""Observed tools and context helpers for the tracing and export tests."""

import contextvars

import toolgauge


@toolgauge.observe
def tool(n=0):
    return n


def call_tool_repeatedly(call_count):
    for index in range(call_count):
        tool(index)


@toolgauge.observe
def get_current_run():
    return toolgauge.current_run()


def run_in_empty_context(function, *args):
    return contextvars.Context().run(function, *args)
