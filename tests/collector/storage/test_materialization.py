"""Assignment of resolved runs to slices."""

from tests.support.otlp_spans import (
    build_grade_span,
    build_request,
    build_sdk_run_span,
    build_sdk_tool_span,
    store_requests,
)
from toolgauge_collector.storage import materialization


def test_slices_hold_whole_runs_and_only_modified_slices_get_a_new_version(db, monkeypatch):
    monkeypatch.setattr(materialization, "SLICE_ROWS", 10)
    monkeypatch.setattr(materialization, "PASS_ROWS", 7)
    run_requests = [
        build_request(
            build_sdk_run_span(1, f"r{number}", trace=number),
            *(
                build_sdk_tool_span(span_id, "a", f"r{number}", trace=number, parent=1)
                for span_id in range(2, 6)
            ),
        )
        for number in range(1, 9)
    ]
    old_versions = dict(
        store_requests(db, run_requests).sql("SELECT slice, version FROM internal.slices").iter_rows()
    )
    grade_request = build_request(build_grade_span(1, "r3", "failure"))
    connection = store_requests(db, [grade_request, grade_request, run_requests[0]])
    new_versions = dict(connection.sql("SELECT slice, version FROM internal.slices").iter_rows())
    assert [old_versions[number] == new_versions[number] for number in range(4)] == [True, False, True, True]
    assert connection.sql("SELECT sum(calls), sum(runs) FROM internal.slices").row(0) == (32, 8)
    split_runs_query = "FROM internal.calls c JOIN internal.runs r USING (run_key) WHERE c.slice != r.slice"
    assert connection.sql(split_runs_query).is_empty()
