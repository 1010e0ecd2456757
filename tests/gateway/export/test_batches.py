"""Batch splitting: a refused event is isolated and counted, and the other events are exported."""

import logging
import os
import random

import pytest
from grpc import StatusCode

import toolgauge
from tests.support.observed_tools import call_tool_repeatedly
from tests.support.otlp_export import accepted_tool, get_protocol, has_poison, poison_tool, set_up_sdk
from tests.support.waiting import wait_until


def test_oversized_batch_is_split(receiver):
    receiver.choose_error = lambda spans: (413, {}) if len(spans) > 20 else None
    toolgauge.setup("shop", "1", receiver.url)
    call_tool_repeatedly(100)
    assert toolgauge.flush()
    assert len(receiver.calls) == 100


def test_refused_event_is_counted_and_the_rest_of_its_batch_is_exported(receiver):
    receiver.choose_error = lambda spans: (400, {}) if any("poison" in span.name for span in spans) else None
    toolgauge.setup("shop", "1", receiver.url)
    call_tool_repeatedly(20)
    toolgauge.observe(os.getpid, name="poison")()
    call_tool_repeatedly(20)
    assert not toolgauge.flush()
    assert (len(receiver.calls), receiver.dropped_count) == (40, 1)


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_events_rejected_in_a_partial_success_are_counted_and_not_resent(
    stopped_receiver, run_script, protocol
):
    stopped_receiver.should_reject_span = lambda name: "poison" in name
    url = stopped_receiver.start_grpc() if protocol == "grpc" else stopped_receiver.start().url
    code = f"""
        toolgauge.setup("shop", "1", {url!r}, protocol={protocol!r})
        poison = toolgauge.observe(lambda: 0, name="poison")
        tool(), poison(), tool(), poison(), tool()
        print(toolgauge.flush(60), toolgauge.flush(60))
    """
    process = run_script(code)
    assert process.stdout.split() == ["False", "True"]
    assert "too old" in process.stderr
    assert len(stopped_receiver.calls) == 3
    assert stopped_receiver.dropped_count == 2
    assert stopped_receiver.received_count - len(stopped_receiver.find_spans("dropped")) == 3


def test_rejected_drop_report_keeps_its_count(receiver):
    rejected_names = []
    receiver.should_reject_span = lambda name: not rejected_names.append(name)
    toolgauge.setup("shop", "1", receiver.url)
    call_tool_repeatedly(3)
    wait_until(lambda: rejected_names.count("dropped_events") >= 2)
    receiver.should_reject_span = lambda name: False
    wait_until(lambda: receiver.dropped_count == 3)


@pytest.mark.parametrize(
    "status",
    [403, 413, 422, 500, StatusCode.INVALID_ARGUMENT, StatusCode.RESOURCE_EXHAUSTED, StatusCode.INTERNAL],
    ids=str,
)
def test_refused_events_are_counted_and_the_others_are_exported_once(stopped_receiver, status):
    stopped_receiver.choose_error = lambda spans: (status, {}) if has_poison(spans) else None
    set_up_sdk(stopped_receiver, get_protocol(status))
    tools = [accepted_tool] * 40 + [poison_tool] * 3
    random.Random(str(status)).shuffle(tools)
    logging.disable(logging.CRITICAL)
    try:
        for tool in tools:
            tool()
        assert not toolgauge.flush(60)
        assert toolgauge.flush(60)
    finally:
        logging.disable(logging.NOTSET)
    assert len(stopped_receiver.calls) == 40
    assert stopped_receiver.dropped_count == 3
    assert stopped_receiver.received_count - len(stopped_receiver.find_spans("dropped")) == 40


def test_grpc_message_size_limit_loses_no_event(stopped_receiver):
    url = stopped_receiver.start_grpc(options=[("grpc.max_receive_message_length", 8192)])
    toolgauge.setup("shop", "1", url, protocol="grpc")
    for _ in range(300):
        accepted_tool()
    assert toolgauge.flush(60)
    assert stopped_receiver.received_count == 300


@pytest.mark.parametrize(
    "status",
    [400, 413, 500, StatusCode.UNAUTHENTICATED, StatusCode.UNIMPLEMENTED, StatusCode.RESOURCE_EXHAUSTED],
    ids=str,
)
def test_receiver_that_temporarily_refuses_all_events_loses_none(stopped_receiver, status):
    stopped_receiver.choose_error = lambda spans: (status, {}) if spans else None
    set_up_sdk(stopped_receiver, get_protocol(status))
    for _ in range(20):
        accepted_tool()
    assert not toolgauge.flush()
    stopped_receiver.choose_error = lambda spans: None
    assert toolgauge.flush(60)
    assert (len(stopped_receiver.calls), stopped_receiver.dropped_count) == (20, 0)


def test_intermittent_500_drops_no_event(receiver):
    responses = [(500, {}), None, (500, {})]
    receiver.choose_error = lambda spans: responses.pop(0) if responses else None
    toolgauge.setup("shop", "1", receiver.url)
    accepted_tool()
    assert toolgauge.flush(60)
    assert (len(receiver.calls), receiver.dropped_count) == (1, 0)


def test_outage_during_bisection_counts_no_drop_twice(receiver):
    outages = [(503, {"Retry-After": "0"})]

    def choose_response(spans):
        if has_poison(spans):
            return 400, {}
        return outages.pop() if outages and "good" in spans[0].name else None

    receiver.choose_error = choose_response
    toolgauge.setup("shop", "1", receiver.url)
    for tool in (poison_tool, accepted_tool, accepted_tool, accepted_tool):
        tool()
    assert not toolgauge.flush(60)
    assert toolgauge.flush(60)
    assert (len(receiver.calls), receiver.dropped_count, outages) == (3, 1, [])
