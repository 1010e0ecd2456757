"""The dialect of Google's Agent Development Kit."""

import polars as pl

from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.span_columns import (
    SPAN_NAME,
    select_attribute,
    select_if,
)
from toolgauge_collector.schema.observations import KIND_AGENT, KIND_OTHER

_arguments = select_attribute("gcp.vertex.agent.tool_call_args")
_result = select_attribute("gcp.vertex.agent.tool_response")
# With content capture off, both are sent as empty objects.
_has_content = (_arguments != "{}") | ~_result.is_in(["{}", "<not specified>"])

DIALECT = Dialect(
    scope_pattern=r"^gcp\.vertex\.agent$",
    kind=pl.coalesce(
        select_if(select_attribute("gen_ai.tool.name") == "(merged tools)", KIND_OTHER),
        select_if(SPAN_NAME == "invocation", KIND_AGENT),
    ),
    arguments=select_if(_has_content, _arguments),
    result=select_if(_has_content, _result),
)
