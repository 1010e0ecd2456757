"""Conversion of a frame of spans to observations. Raw arguments and results are digested and dropped."""

from functools import lru_cache

import polars as pl

from toolgauge import event
from toolgauge._core.classification.error_tables import (
    CONTROL_FLOW_EXCEPTION_NAMES,
    PAUSE_EXCEPTION_NAMES,
    STATUS_PATTERNS,
)
from toolgauge_collector.ingest import payloads
from toolgauge_collector.ingest.otlp.dialect_planner import (
    DIALECT_EXPRESSIONS,
    apply_dialects,
    collect_unoptimized,
)
from toolgauge_collector.ingest.otlp.dialects import mcp
from toolgauge_collector.ingest.otlp.span_columns import (
    HAS_ERROR_STATUS,
    HAS_OK_STATUS,
    find_attribute_columns,
    select_attribute,
    select_event_attribute,
    select_if,
    select_resource_attribute,
)
from toolgauge_collector.schema.columns import RUN_COLUMNS, Column, get_columns_by_name
from toolgauge_collector.schema.observations import (
    KIND_AGENT,
    KIND_CALL,
    KIND_DROP_COUNT,
    KIND_GRADE,
    KIND_OTHER,
    MCP_EMITTER_PREFIX,
    ORIGIN_SDK,
    ORIGIN_SDK_COPY,
    ORIGIN_THIRD_PARTY,
    OUTCOME_MAYBE_PAUSED,
    compute_span_key,
    compute_trace_key,
    get_polars_type,
)
from toolgauge_collector.schema.sanitization import sanitize_observations

_MAX_TIMESTAMP_NS = 2**63 - 1
# Values that instrumentors send instead of content that they omit.
_PLACEHOLDERS = ["__REDACTED__", "<not specified>", "<not serializable>", "[REDACTED]", "<redacted>"]


def _parse_choice(text: pl.Expr, choices: tuple[str, ...]) -> pl.Expr:
    return select_if(text.is_in(choices), text)


def _parse_attribute(text: pl.Expr, column: Column) -> pl.Expr:
    """Convert the attribute `text` to the type of `column`. An invalid value becomes NULL."""
    dtype = get_polars_type(column)
    if column.choices:
        return _parse_choice(text, column.choices)
    if dtype == pl.Boolean:
        return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    if dtype == pl.Datetime:
        return text.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False)
    if not dtype.is_numeric():
        return text
    if dtype.is_integer():
        number = text.cast(pl.UInt64, strict=False).cast(dtype, strict=False)
    else:
        number = text.cast(dtype, strict=False)
        number = select_if(number.is_finite() & (number >= 0), number)
    if column.max_attribute_value is None:
        return number
    return select_if(number <= column.max_attribute_value, number)


_is_call = pl.col("kind") == KIND_CALL
_is_agent = pl.col("kind") == KIND_AGENT
_run_id = select_attribute(event.RUN_ID)
_error_type_attribute = select_attribute(event.CALL_ATTRIBUTES["error_code"])
_exception_name = select_event_attribute("exception", "exception.type").str.extract(r"([^.]+)$")
_error_code = pl.coalesce("error_type", _error_type_attribute, _exception_name)
_has_error = HAS_ERROR_STATUS | (_error_type_attribute.is_not_null() & ~HAS_OK_STATUS)
_is_control_flow = _error_code.is_in(sorted(CONTROL_FLOW_EXCEPTION_NAMES)).fill_null(False)
# The outcome of a run is unknown if the consumer of its stream closed it early.
_is_closed_stream = (_error_code == "GeneratorExit") & ~_is_call
_sdk_status = _parse_choice(select_attribute(event.CALL_ATTRIBUTES["result_status"]), event.STATUSES)
_grade = _parse_choice(select_attribute(event.RUN_GRADE), event.OUTCOMES)
_dropped_event_count = select_attribute(event.DROPPED_EVENTS).cast(pl.UInt32, strict=False)
_service_name = select_resource_attribute("service.name")
_start_ns = select_if(pl.col("start_ns").is_between(1, _MAX_TIMESTAMP_NS), pl.col("start_ns"))
_has_valid_end = pl.col("end_ns").is_between(_start_ns, _MAX_TIMESTAMP_NS)

# Computed for every span, after the dialects' fields.
_DERIVED_COLUMNS = {
    "kind": pl.coalesce(
        select_if(_grade.is_not_null() & _run_id.is_not_null(), KIND_GRADE),
        select_if(_dropped_event_count.is_not_null(), KIND_DROP_COUNT),
        "kind",
        pl.lit(KIND_OTHER),
    ),
    "is_sdk_span": (pl.col("scope") == event.SCOPE)
    | _sdk_status.is_not_null()
    | (_is_agent & _run_id.is_not_null()).fill_null(False),
    "is_sdk_copy": select_attribute(event.IS_COPY) == "true",
    "is_paused": (pl.col("is_paused") | _error_code.is_in(sorted(PAUSE_EXCEPTION_NAMES))).fill_null(False),
    "has_failed": (pl.col("has_failed") | (_has_error & ~_is_control_flow)).fill_null(False),
    "is_inconclusive": (pl.col("is_inconclusive") | _is_closed_stream).fill_null(False),
    "sdk_status": _sdk_status,
    "error_code": _error_code,
    "error_message": pl.coalesce(
        pl.col("status_message").replace("", None).alias("message"),
        select_event_attribute("exception", "exception.message"),
    ),
    "quantity": pl.coalesce(_dropped_event_count, pl.col("step_limit").cast(pl.UInt32, strict=False)),
    "run_outcome": _parse_choice(select_attribute(event.RUN_OUTCOME), event.OUTCOMES),
    "grade": _grade,
    "run_id": _run_id,
    "function_name": select_attribute(event.FUNCTION_NAME),
    "emitter": pl.concat_str(
        select_attribute(event.LAYER),
        select_if(mcp.IS_TOOL_CALL, MCP_EMITTER_PREFIX),
        "scope",
        pl.lit("#"),
        "span_kind",
        ignore_nulls=True,
    ),
    "service": select_if(~_service_name.str.starts_with("unknown_service"), _service_name),
    "release": select_resource_attribute("service.version").replace(event.UNVERSIONED, None),
    "environment": pl.coalesce(
        select_resource_attribute("deployment.environment.name"),
        select_resource_attribute("deployment.environment"),
    ),
    "started_at": (_start_ns // 1000).cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
    "latency_ms": select_if(_has_valid_end, ((pl.col("end_ns") - pl.col("start_ns")) / 1e6).round(3)),
    "trace_key": compute_trace_key(pl.col("trace_id")),
    "span_key": compute_span_key(pl.col("span_id")),
    "parent_key": compute_span_key(pl.col("parent_span_id")).replace(0, None),
    "trace_id": pl.col("trace_id").bin.encode("hex"),
}
# Every other column that has a span attribute is read from it, if any span in the frame has the attribute.
_CUSTOM_PARSED_COLUMNS = ("tool_call_id", "model", "tool_name", "result_status", *_DERIVED_COLUMNS)
_ATTRIBUTE_COLUMNS = {
    name: _parse_attribute(select_attribute(column.span_attribute), column)
    for name, column in get_columns_by_name().items()
    if column.span_attribute and name not in _CUSTOM_PARSED_COLUMNS
}

REQUIRED_ATTRIBUTES = find_attribute_columns(
    [*DIALECT_EXPRESSIONS, *_DERIVED_COLUMNS.values(), *_ATTRIBUTE_COLUMNS.values()]
)


def convert_spans(spans: pl.DataFrame) -> pl.DataFrame:
    """Convert spans to sanitized observations.

    Args:
        spans: A frame from `build_span_frame` with `REQUIRED_ATTRIBUTES`, whose ids are valid.

    Returns:
        One row per span, with some of the observation columns, and also `request_index` and `scope`.
    """
    spans = apply_dialects(spans)
    null_columns, derived_columns = _build_derivation_plan(frozenset(spans.columns))
    spans = _process_payloads(
        collect_unoptimized(spans.lazy().with_columns(null_columns).with_columns(derived_columns))
    )
    result_columns, output_columns = _build_output_plan(frozenset(spans.columns))
    return sanitize_observations(
        collect_unoptimized(spans.lazy().with_columns(result_columns).select(output_columns))
    )


# Plans are cached because building the expressions takes as long as running them on a small request.
@lru_cache(maxsize=128)
def _build_derivation_plan(column_names: frozenset[str]) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Return NULL columns for missing inputs, and the derived and attribute columns."""
    missing_inputs = {*find_attribute_columns(_DERIVED_COLUMNS.values()), "labels"} - column_names
    attribute_columns = {
        name: expression
        for name, expression in _ATTRIBUTE_COLUMNS.items()
        if find_attribute_columns([expression]) <= column_names
    }
    return (
        [pl.lit(None, pl.String).alias(name) for name in missing_inputs],
        [expression.alias(name) for name, expression in (_DERIVED_COLUMNS | attribute_columns).items()],
    )


@lru_cache(maxsize=128)
def _build_output_plan(column_names: frozenset[str]) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Return the status and outcome, and the output: for each kind, only what the resolver reads."""
    attribute_names = _ATTRIBUTE_COLUMNS.keys() & column_names
    run_attribute_names = attribute_names & {column.name for column in RUN_COLUMNS}
    call_id = pl.col("tool_call_id")
    is_failed_call = _is_call & ~pl.col("result_status").is_in(["success", "interrupted"])
    origin = pl.coalesce(
        select_if(pl.col("is_sdk_copy"), ORIGIN_SDK_COPY),
        select_if(pl.col("is_sdk_span"), ORIGIN_SDK),
        pl.lit(ORIGIN_THIRD_PARTY),
    )
    return [_classify_status().alias("result_status"), _classify_outcome().alias("outcome")], [
        pl.col("request_index", "scope", "kind", "trace_key", "span_key", "parent_key", "trace_id", "run_id"),
        pl.col("service", "release", "environment", "model", "started_at", "latency_ms"),
        pl.col("result_status", "outcome", "resumes", "quantity"),
        origin.alias("origin"),
        select_if(
            _is_call,
            pl.col("emitter", "tool_name", "function_name", *(attribute_names - run_attribute_names)),
        ),
        select_if(_is_call & ~call_id.is_in(_PLACEHOLDERS), call_id),
        select_if(is_failed_call, pl.col("error_code", "error_message", "arguments")),
        select_if(is_failed_call & ~pl.col("is_sdk_span"), pl.col("cause")),
        select_if(_is_call | _is_agent, pl.col("labels", *run_attribute_names)),
        select_if(_is_agent | pl.col("is_paused"), pl.col("conversation")),
    ]


def _process_payloads(spans: pl.DataFrame) -> pl.DataFrame:
    """Digest raw arguments and results, and detect errors that a tool returned as its result."""
    if spans["arguments"].null_count() == spans["result"].null_count() == spans.height:
        return spans.with_columns(returned_status=pl.lit(None, pl.String))
    arguments, results = spans.select(
        select_if(_is_call & ~pl.col(name).is_in(_PLACEHOLDERS), pl.col(name))
        for name in ("arguments", "result")
    )
    distinct_results = results.drop_nulls().unique()
    classifications = pl.DataFrame(
        [payloads.classify_result(text) for text in distinct_results.to_list()],
        schema=dict.fromkeys(payloads.ResultClassification._fields, pl.String),
        orient="row",
    ).with_columns(result=distinct_results)
    classifications = results.to_frame().join(classifications, on="result", how="left", maintain_order="left")
    run_ids = spans["run_id"].fill_null(spans["trace_id"])
    input_digests, has_secret = payloads.digest_argument_column(arguments, run_ids)
    output_digests = classifications["output_digest"].set(has_secret | spans["has_failed"], None)
    computed_digests = {"input_digest": input_digests, "output_digest": output_digests}
    status = classifications["status"].replace("success", None)
    return spans.with_columns(
        **{
            name: spans[name].fill_null(digests) if name in spans.columns else digests
            for name, digests in computed_digests.items()
        },
        has_failed=pl.col("has_failed") | (status != "interrupted").fill_null(False),
        is_paused=pl.col("is_paused") | (status == "interrupted").fill_null(False),
        # The span's error code takes precedence. A result's status is not derived again from its code,
        # since a result with the code "cancelled" is an error, not a cancellation.
        returned_status=select_if(pl.col("error_code").is_null(), pl.lit(status)),
        error_code=pl.coalesce("error_code", classifications["error_code"]),
        error_message=pl.coalesce("error_message", classifications["error_message"]),
    )


def _classify_status() -> pl.Expr:
    return pl.coalesce(
        select_if(_is_call, pl.col("sdk_status")),
        select_if(pl.col("is_paused"), "interrupted"),
        select_if(_is_call & ~pl.col("has_failed"), "success"),
        "returned_status",
        *(
            select_if(_is_call & pl.col("error_code").str.contains(pattern), status)
            for status, pattern in STATUS_PATTERNS.items()
        ),
        select_if(_is_call, "error"),
    )


def _classify_outcome() -> pl.Expr:
    return pl.coalesce(
        "grade",
        select_if(_is_call & pl.col("is_inconclusive") & ~pl.col("has_failed"), OUTCOME_MAYBE_PAUSED),
        pl.when(_is_call | pl.col("is_paused"))
        .then(None)
        .when(pl.col("run_outcome").is_not_null())
        .then("run_outcome")
        .when("has_failed")
        .then(pl.lit("failure"))
        .when(~pl.col("is_sdk_span") & ~pl.col("is_inconclusive"))
        .then(pl.lit("success")),
    )
