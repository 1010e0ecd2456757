"""`join`, and propagation of a run to another service in W3C headers."""

import pytest
from opentelemetry import context, propagate

import toolgauge
from tests.support.observed_tools import get_current_run, run_in_empty_context


def test_headers_propagate_run_and_trace_but_not_scopes(spans):
    def handle_request(headers):
        with toolgauge.join({name.title(): value for name, value in headers.items()}), toolgauge.run():
            return get_current_run()

    with toolgauge.run(id="a b,c=é", scopes=["admin"], user="u") as task:
        remote_run = toolgauge.observe(lambda: handle_request(task.headers()))()
    server_span, client_span, run = spans
    assert (server_span.attributes["toolgauge.run.id"], server_span.trace_id) == ("a b,c=é", run.trace_id)
    assert server_span.parent_id == client_span.span_id
    assert (remote_run.scopes, remote_run.injected) == (None, {})


@pytest.mark.parametrize("headers", [None, {}, {"traceparent": "nonsense", "baggage": 5}])
def test_join_without_run_headers_joins_no_run(headers):
    with toolgauge.run(), toolgauge.join(headers) as joined:
        assert joined is get_current_run() is None


def test_opentelemetry_propagator_carries_the_run(spans):
    def handle_request(headers):
        context.attach(propagate.extract(headers))
        return get_current_run()

    with toolgauge.run() as task:
        headers = {}
        propagate.inject(headers)
        assert run_in_empty_context(handle_request, headers).id == task.id
    assert spans[0].trace_id == spans[1].trace_id
