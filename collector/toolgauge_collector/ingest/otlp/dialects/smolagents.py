"""The dialect of smolagents, as OpenInference instruments it.

The root span has status OK at the step limit, and is never exported after a crash.
"""

import polars as pl

from toolgauge_collector.ingest.otlp.dialects.dialect import Dialect
from toolgauge_collector.ingest.otlp.dialects.openinference import IS_TOOL, SPAN_KIND
from toolgauge_collector.ingest.otlp.span_columns import (
    SPAN_NAME,
    extract_json,
    select_attribute,
    select_event_attribute,
    select_if,
)
from toolgauge_collector.schema.observations import KIND_CRASH, KIND_FINAL_ANSWER, KIND_TURN

_is_step = (SPAN_KIND == "CHAIN") & SPAN_NAME.str.contains(r"^Step \d+$")
_input = select_attribute("input.value")

DIALECT = Dialect(
    scope_pattern=r"^openinference\.instrumentation\.smolagents",
    kind=pl.coalesce(
        select_if(select_attribute("tool.name") == "final_answer", KIND_FINAL_ANSWER),
        select_if(
            _is_step
            & select_event_attribute("exception", "exception.type").str.ends_with("AgentGenerationError"),
            KIND_CRASH,
        ),
        select_if(_is_step, KIND_TURN),
    ),
    arguments=extract_json(select_if(IS_TOOL & _input.str.starts_with('{"args": []'), _input), "kwargs"),
    step_limit=pl.coalesce(
        extract_json(select_if(SPAN_KIND == "AGENT", _input), "max_steps"),
        select_attribute("smolagents.max_steps"),
    ),
)
