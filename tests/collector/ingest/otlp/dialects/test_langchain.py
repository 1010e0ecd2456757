"""Resumed graphs, closed streams and templates, as the instrumentors of LangChain report them."""

from tests.support.otlp_spans import build_span, summarize_spans


def build_graph_span(span_id, graph_input, **options):
    attributes = {"openinference.span.kind": "CHAIN", "input.value": graph_input, "session.id": "thread"}
    return build_span(
        span_id, "LangGraph", attributes, scope="openinference.instrumentation.langchain", **options
    )


def test_graph_resumed_from_a_breakpoint_is_one_run(tmp_path):
    spans = (
        build_graph_span(1, '{"a": 1}'),
        build_graph_span(2, "null", trace=2, start_ms=10),
        build_graph_span(3, '{"a": 2}', trace=3, start_ms=20),
    )
    assert summarize_spans(tmp_path, *spans) == (["success", "success"], [], 0)


def test_stream_closed_by_its_consumer_has_no_outcome(tmp_path):
    assert summarize_spans(
        tmp_path, build_graph_span(1, "{}", error="GeneratorExit()", exception="GeneratorExit")
    ) == ([None], [], 0)


def test_directly_invoked_template_is_not_a_run(tmp_path):
    scope = "opentelemetry.instrumentation.langchain"
    template = build_span(1, "ChatPromptTemplate.workflow", {"traceloop.span.kind": "workflow"}, scope=scope)
    assert summarize_spans(tmp_path, template) == ([], [], 0)
