"""The dialect of Strands, which reports arguments, results and a run's stop reason in span events."""

import polars as pl

from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.span_columns import (
    select_attribute,
    select_event_attribute,
    select_if,
)

_output = pl.coalesce(
    select_event_attribute("gen_ai.client.inference.operation.details", "gen_ai.output.messages"),
    select_attribute("gen_ai.output.messages"),
)
_stop_reason = select_if(
    select_attribute("gen_ai.operation.name") == "invoke_agent",
    pl.coalesce(
        select_event_attribute("gen_ai.choice", "finish_reason"),
        _output.str.extract(r'"finish_reason": "(\w+)"\}\]$'),
    ),
)

DIALECT = Dialect(
    scope_pattern=r"^strands\.",
    arguments=select_event_attribute("gen_ai.tool.message", "content"),
    result=select_event_attribute("gen_ai.choice", "message"),
    has_failed=pl.any_horizontal(
        select_attribute("gen_ai.tool.status") == "error", _stop_reason.str.starts_with("limit_")
    ),
    is_paused=_stop_reason == "interrupt",
)
