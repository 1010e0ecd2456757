"""The dialect of OpenTelemetry's GenAI semantic conventions, which the SDK's spans follow too."""

import polars as pl

from toolgauge.event import CALL_ATTRIBUTES, EXECUTE_TOOL, INVOKE_AGENT, OPERATION
from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.span_columns import (
    SPAN_NAME,
    select_attribute,
    select_if,
)
from toolgauge_collector.schema.observations import KIND_AGENT, KIND_CALL

_operation = select_attribute(OPERATION)
_tool_name = select_attribute(CALL_ATTRIBUTES["tool_name"])

DIALECT = Dialect(
    kind=pl.coalesce(
        select_if(_operation == EXECUTE_TOOL, KIND_CALL),
        select_if(
            _operation.is_null() & _tool_name.is_not_null() & SPAN_NAME.str.starts_with(EXECUTE_TOOL),
            KIND_CALL,
        ),
        select_if(_operation.is_in([INVOKE_AGENT, "invoke_workflow"]), KIND_AGENT),
    ),
    tool_name=pl.coalesce(
        _tool_name, select_if(_operation == EXECUTE_TOOL, SPAN_NAME).str.extract(f"^{EXECUTE_TOOL} (.+)")
    ),
    tool_call_id=select_attribute(CALL_ATTRIBUTES["tool_call_id"]),
    arguments=select_attribute("gen_ai.tool.call.arguments"),
    result=select_attribute("gen_ai.tool.call.result"),
    model=pl.coalesce(select_attribute(CALL_ATTRIBUTES["model"]), select_attribute("gen_ai.response.model")),
    conversation=pl.coalesce(select_attribute("gen_ai.conversation.id"), select_attribute("session.id")),
)
