"""The dialect of Pydantic AI: its additions to the GenAI semantic conventions."""

import polars as pl

from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.span_columns import (
    HAS_ERROR_STATUS,
    select_attribute,
    select_event_attribute,
    select_if,
)
from toolgauge_collector.schema.observations import KIND_OTHER

_result = select_attribute("final_result")
# Messages are parsed only for a run without a result: content capture is off, or the run was cancelled.
_messages = select_if(_result.is_null() & ~HAS_ERROR_STATUS, select_attribute("pydantic_ai.all_messages"))
_pending_tool_name = _messages.str.tail(512).str.extract(
    r'"type": ?"tool_call", ?"id": ?"[^"]*", ?"name": ?"([^"]*)"\}\][^\[\]]*\]$'
)
# A tool that needs approval never starts, so only the run's result or its last message shows the pause.
_requests_approval = pl.coalesce(
    _result.str.contains(r'^\{"calls": ?\[.*"approvals": ?\['),
    ~_pending_tool_name.str.starts_with("final_result"),
)
# A cancelled run's span has no status. It has no model response, or has content but no result.
_is_cancelled = ~_messages.str.contains(r'"role": ?"assistant"') | (
    _messages.str.contains(r'"type": ?"text", ?"content"')
    & ~_messages.str.tail(512).str.contains("Final result processed", literal=True)
)

DIALECT = Dialect(
    scope_pattern="^pydantic-ai$",
    kind=select_if(select_attribute("logfire.msg").str.starts_with("running output function"), KIND_OTHER),
    model=select_attribute("model_name"),
    cause=select_if(select_attribute("pydantic_ai.tool.failure_stage") == "validation", "model"),
    error_type=select_if(
        select_event_attribute("exception", "exception.message").str.starts_with("Timed out after "),
        "timeout",
    ),
    is_paused=pl.any_horizontal(
        select_attribute("pydantic_ai.tool.deferral.name").is_not_null(), _requests_approval
    ),
    is_inconclusive=_is_cancelled,
)
