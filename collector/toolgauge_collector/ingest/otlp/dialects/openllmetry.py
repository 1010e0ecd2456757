"""The dialect of OpenLLMetry's `traceloop.*` attributes, from its decorators and older instrumentors."""

import polars as pl

from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.span_columns import (
    select_attribute,
    select_if,
)
from toolgauge_collector.schema.observations import KIND_AGENT, KIND_CALL

_span_kind = select_attribute("traceloop.span.kind")
IS_TOOL = _span_kind == "tool"

DIALECT = Dialect(
    kind=pl.coalesce(
        select_if(IS_TOOL, KIND_CALL), select_if(_span_kind.is_in(["workflow", "agent"]), KIND_AGENT)
    ),
    tool_name=select_if(IS_TOOL, select_attribute("traceloop.entity.name")),
    arguments=select_if(IS_TOOL, select_attribute("traceloop.entity.input")),
    result=select_if(IS_TOOL, select_attribute("traceloop.entity.output")),
    conversation=select_attribute("traceloop.association.properties.thread_id"),
)
