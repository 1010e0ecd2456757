"""The dialect of the MCP semantic conventions. Client and server both report a call, some clients twice."""

from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.span_columns import (
    SPAN_NAME,
    select_attribute,
    select_if,
)
from toolgauge_collector.schema.observations import KIND_CALL

IS_TOOL_CALL = select_attribute("mcp.method.name") == "tools/call"

DIALECT = Dialect(
    kind=select_if(IS_TOOL_CALL, KIND_CALL),
    tool_name=select_if(IS_TOOL_CALL & select_attribute("gen_ai.tool.name").is_null(), SPAN_NAME).str.extract(
        "tools/call (.+)"
    ),
)
