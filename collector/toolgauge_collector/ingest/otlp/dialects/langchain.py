"""The dialects of LangChain and LangGraph, as OpenInference and OpenLLMetry instrument them.

Both instrumentors report a tool's result wrapped in a ToolMessage.
"""

import polars as pl

from toolgauge_collector.ingest.otlp.dialects import openinference, openllmetry
from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.span_columns import (
    SPAN_NAME,
    extract_json,
    select_attribute,
    select_if,
)
from toolgauge_collector.schema.observations import KIND_AGENT, KIND_CALL, KIND_OTHER


def _is_resume(graph_input: pl.Expr) -> pl.Expr:
    """Return whether `graph_input` is None or a Command with a `resume` value; NULL if it is redacted."""
    pattern = r'^(\{"inputs": )?(null|\{"graph": .*"resume": ([^n]|$)|"?Command\(.*resume=)'
    return select_if(graph_input != "__REDACTED__", graph_input.str.contains(pattern))


_metadata = select_attribute("metadata")
_is_in_node = _metadata.str.contains('"langgraph_node"', literal=True).fill_null(False)
_is_graph = ~_is_in_node & (
    (SPAN_NAME == "LangGraph") | _metadata.str.contains('"ls_integration": "lang(graph|chain_create)')
)
# A template or a parser that is invoked directly is the root of a trace, but is not an agent.
_is_template_or_parser = SPAN_NAME.str.contains(r"(PromptTemplate|Output\w*Parser)(\.workflow)?$")
_tool_message = select_if(openinference.IS_TOOL, select_attribute("output.value"))

OPENINFERENCE = Dialect(
    scope_pattern=r"^openinference\.instrumentation\.langchain",
    kind=pl.coalesce(
        select_if(openinference.IS_TOOL, KIND_CALL),
        # A node is not an agent, whatever its name.
        select_if(_is_in_node | _is_template_or_parser, KIND_OTHER),
        select_if(_is_graph & (openinference.SPAN_KIND == "CHAIN"), KIND_AGENT),
    ),
    tool_call_id=pl.coalesce(
        extract_json(select_if(openinference.IS_TOOL, _metadata), "lc_tool_call_id"),
        extract_json(_tool_message, "data.tool_call_id"),
    ),
    result=extract_json(_tool_message, "data.content"),
    has_failed=extract_json(_tool_message, "data.status") == "error",
    resumes=_is_resume(select_if(_is_graph, select_attribute("input.value"))),
)

_input = pl.coalesce(
    select_attribute("gen_ai.tool.call.arguments"), select_attribute("traceloop.entity.input")
)
_output = select_if(
    openllmetry.IS_TOOL,
    pl.coalesce(select_attribute("gen_ai.tool.call.result"), select_attribute("traceloop.entity.output")),
)

OPENLLMETRY = Dialect(
    scope_pattern=r"^opentelemetry\.instrumentation\.langchain",
    kind=select_if(_is_template_or_parser & ~openllmetry.IS_TOOL, KIND_OTHER),
    tool_call_id=pl.coalesce(
        select_attribute("traceloop.association.properties.lc_tool_call_id"),
        extract_json(_output, "output.kwargs.tool_call_id"),
    ),
    arguments=pl.coalesce(
        extract_json(select_if(openllmetry.IS_TOOL, _input), path) for path in ("inputs", "input_str")
    ),
    result=pl.coalesce(extract_json(_output, "output.kwargs.content"), extract_json(_output, "output")),
    has_failed=extract_json(_output, "output.kwargs.status") == "error",
    resumes=_is_resume(select_if(select_attribute("traceloop.span.kind") == "workflow", _input)),
)
