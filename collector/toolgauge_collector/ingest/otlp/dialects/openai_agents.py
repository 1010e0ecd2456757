"""The dialects of the OpenAI Agents SDK, as OpenInference and OpenLLMetry instrument it.

The root span always has status OK, so a run's failure is read from its turns.
"""

from dataclasses import replace

import polars as pl

from toolgauge_collector.ingest.otlp.dialects import openinference, openllmetry
from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.dialects.openinference import SPAN_KIND
from toolgauge_collector.ingest.otlp.span_columns import (
    IS_ROOT_SPAN,
    SPAN_NAME,
    select_attribute,
    select_if,
)
from toolgauge_collector.schema.observations import KIND_OTHER, KIND_TURN


def _build_base_dialect(is_tool: pl.Expr, arguments_key: str, result_key: str) -> Dialect:
    message = select_if(is_tool, pl.col("status_message"))
    timed_out = select_if(is_tool, select_attribute(result_key)).str.contains(
        r"^Tool '[^']+' timed out after "
    )
    return Dialect(
        has_failed=timed_out,
        error_type=pl.coalesce(
            select_if(timed_out, "ToolTimeoutError"),
            select_if(
                message.str.contains(r"^(\{'message': ')?(Function span|Tool execution) cancelled"),
                "cancelled",
            ),
        ),
        cause=select_if(message.str.contains("was manually rejected by user", literal=True), "policy"),
        # A call that awaits approval has arguments and no result, but so does a call that returned None.
        is_inconclusive=is_tool
        & select_attribute(arguments_key).is_not_null()
        & select_attribute(result_key).is_null(),
    )


_is_named_agent = (SPAN_KIND == "AGENT") & pl.coalesce(
    select_attribute("agent.name"), select_attribute("graph.node.id")
).is_not_null()
_is_handoff = (
    (SPAN_KIND == "TOOL") & select_attribute("tool.name").is_null() & SPAN_NAME.str.starts_with("handoff")
)

OPENINFERENCE = replace(
    _build_base_dialect(openinference.IS_TOOL & ~_is_handoff, "input.value", "output.value"),
    scope_pattern=r"^openinference\.instrumentation\.openai_agents",
    kind=pl.coalesce(
        select_if(_is_named_agent | ((SPAN_KIND == "CHAIN") & (SPAN_NAME == "turn")), KIND_TURN),
        select_if(_is_handoff, KIND_OTHER),
    ),
)

OPENLLMETRY = replace(
    _build_base_dialect(openllmetry.IS_TOOL, "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
    scope_pattern=r"^opentelemetry\.instrumentation\.openai_agents",
    kind=select_if((select_attribute("traceloop.span.kind") == "agent") & ~IS_ROOT_SPAN, KIND_TURN),
)
