"""The dialect of the OpenInference semantic conventions."""

import polars as pl

from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.span_columns import (
    IS_ROOT_SPAN,
    SPAN_NAME,
    select_attribute,
    select_if,
)
from toolgauge_collector.schema.observations import KIND_AGENT, KIND_CALL

SPAN_KIND = select_attribute("openinference.span.kind")
# OpenInference gives the span kind AGENT to a tool with "agent" in its name.
IS_TOOL = (SPAN_KIND == "TOOL") | ((SPAN_KIND == "AGENT") & select_attribute("tool.name").is_not_null())

DIALECT = Dialect(
    kind=pl.coalesce(
        select_if(IS_TOOL, KIND_CALL),
        select_if((SPAN_KIND == "AGENT") | ((SPAN_KIND == "CHAIN") & IS_ROOT_SPAN), KIND_AGENT),
    ),
    tool_name=select_if(IS_TOOL, pl.coalesce(select_attribute("tool.name"), SPAN_NAME)),
    tool_call_id=pl.coalesce(select_attribute("tool.id"), select_attribute("tool_call.id")),
    arguments=select_if(IS_TOOL, select_attribute("input.value")),
    result=select_if(IS_TOOL, select_attribute("output.value")),
    model=select_attribute("llm.model_name"),
)
