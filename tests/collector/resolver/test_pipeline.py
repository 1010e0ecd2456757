"""Properties of the whole resolver: the order of calls, and independence of arrival order."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.file_imports import import_content, query_rows
from tests.support.otlp_spans import (
    build_agent_span,
    build_grade_span,
    build_request,
    build_sdk_run_span,
    build_sdk_tool_span,
    build_span,
    build_tool_span,
    read_tables,
    store_requests,
)

CALL_ID_KEY = "gen_ai.tool.call.id"
CONVERSATION = {"gen_ai.conversation.id": "thread"}


@st.composite
def draw_spans(draw):
    spans = []
    for span_id in range(1, draw(st.integers(2, 14))):
        options = {
            "trace": draw(st.integers(1, 3)),
            "parent": draw(st.none() | st.integers(1, 8)),
            "start_ms": draw(st.integers(0, 5)),
            "duration_ms": draw(st.integers(0, 8)),
            "service": draw(st.sampled_from(["shop", "shop", "billing"])),
            "release": draw(st.sampled_from(["A", "A", "B", None])),
        }
        third_party_options = options | draw(
            st.sampled_from([{}, {"error": "x"}, {"exception": "GraphInterrupt"}, {"scope": "b"}])
        )
        run_id, tool_name = draw(st.sampled_from("rs")), draw(st.sampled_from("ab"))
        outcome = draw(st.sampled_from(["success", "failure"]))
        call_attributes = CONVERSATION | {CALL_ID_KEY: draw(st.sampled_from([None, "c"]))}
        candidates = [
            build_span(span_id, **third_party_options),
            build_tool_span(span_id, tool_name, call_attributes, **third_party_options),
            build_agent_span(span_id, CONVERSATION, **third_party_options),
            build_sdk_tool_span(span_id, tool_name, draw(st.sampled_from([run_id, None])), **options),
            build_sdk_run_span(span_id, run_id, outcome, **options),
            build_grade_span(span_id, run_id, outcome, **options),
        ]
        spans.append(candidates[draw(st.integers(0, 5))])
    return spans


@settings(max_examples=30)
@given(spans=draw_spans(), seed=st.integers())
def test_tables_do_not_depend_on_arrival_order_or_duplicates(tmp_path_factory, spans, seed):
    directory, rng = tmp_path_factory.mktemp("orders"), random.Random(seed)
    shuffled_spans = rng.sample(spans + rng.sample(spans, len(spans) // 2), len(spans) + len(spans) // 2)
    incremental = store_requests(
        directory / "incremental.duckdb", (build_request(*shuffled_spans[index::4]) for index in range(4))
    )
    assert read_tables(incremental) == read_tables(
        store_requests(directory / "single-request.duckdb", [build_request(*spans)])
    )


def test_calls_are_ordered_by_numeric_step_id_then_file_position(db):
    import_content(
        db,
        "run_id,step_id,tool_name,result_status\nr,10,d,ok\nr,9,b,ok\nr,9,c,ok\nr,2,a,ok\ns,,y,ok\ns,,x,ok\n",
    )
    assert query_rows(db, "SELECT string_agg(tool_name, '' ORDER BY run_id, call_index) FROM tool_calls") == [
        ("abcdyx",)
    ]
