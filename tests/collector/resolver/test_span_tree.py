"""Traversal of span trees with unusual shapes."""

from tests.support.otlp_spans import (
    build_agent_span,
    build_request,
    build_span,
    build_tool_span,
    read_tables,
    select_fields,
    store_requests,
)


def test_parent_cycles_and_deep_chains_resolve(db):
    cycle = [
        build_tool_span(1, "a", parent=2),
        build_span(2, parent=1),
        build_agent_span(3, parent=3, trace=3),
    ]
    chain = [
        build_agent_span(1, trace=2),
        *(build_span(number, trace=2, parent=number - 1) for number in range(2, 5000)),
    ]
    tables = read_tables(
        store_requests(
            db, [build_request(*cycle, *chain, build_tool_span(5000, "deep", trace=2, parent=4999))]
        )
    )
    assert select_fields(tables["tool_calls"], "tool_name", "run_id") == [
        ("a", f"{1:032x}"),
        ("deep", f"{2:032x}"),
    ]
