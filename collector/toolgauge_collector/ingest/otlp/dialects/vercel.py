"""The dialect of the Vercel AI SDK: its legacy `ai.*` spans, and the finish reason in both integrations."""

import polars as pl

from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.span_columns import (
    select_attribute,
    select_if,
)
from toolgauge_collector.schema.observations import KIND_AGENT, KIND_CALL

_operation = select_attribute("ai.operationId")
_finish_reason = pl.coalesce(
    select_attribute("ai.response.finishReason"), select_attribute("gen_ai.response.finish_reasons")
)

DIALECT = Dialect(
    kind=pl.coalesce(
        select_if(_operation == "ai.toolCall", KIND_CALL),
        select_if(_operation.is_in(["ai.generateText", "ai.streamText"]), KIND_AGENT),
    ),
    tool_name=select_attribute("ai.toolCall.name"),
    tool_call_id=select_attribute("ai.toolCall.id"),
    arguments=pl.coalesce(select_attribute("ai.toolCall.args"), select_attribute("ai.toolCall.input")),
    result=pl.coalesce(select_attribute("ai.toolCall.result"), select_attribute("ai.toolCall.output")),
    model=select_attribute("ai.model.id"),
    has_failed=_finish_reason.is_in(["error", '["error"]']),
    # The step limit and an intentional stop after a tool call have the same finish reason.
    is_inconclusive=_finish_reason.str.contains("tool-calls", literal=True),
)
