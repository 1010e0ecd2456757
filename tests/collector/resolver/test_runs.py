"""Joining run segments, run records and grades into runs."""

import pytest

from tests.support.file_imports import import_content, query_rows
from tests.support.otlp_spans import (
    build_grade_span,
    build_request,
    build_sdk_run_span,
    build_sdk_tool_span,
    resolve_spans,
    select_fields,
    store_requests,
)


def test_releases_that_reuse_a_run_id_get_their_own_grades(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_sdk_run_span(1, "task", release="A"),
        build_sdk_tool_span(2, "a", "task", parent=1, release="A"),
        build_sdk_run_span(3, "task", trace=2, start_ms=5000, release="B"),
        build_grade_span(4, "task", "failure", start_ms=9000, release="A"),
    )
    assert select_fields(tables["runs"], "release", "outcome") == [("A", "failure"), ("B", "success")]
    assert select_fields(tables["tool_calls"], "release") == [("A",)]


def test_latest_grade_wins_and_grade_without_a_run_is_ignored(tmp_path):
    grader = {"service": "grader", "release": "9"}
    tables = resolve_spans(
        tmp_path,
        build_grade_span(2, "r", "success", start_ms=3000, **grader),
        build_grade_span(3, "r", "failure", start_ms=4000, **grader),
        build_sdk_run_span(1, "r"),
        build_grade_span(4, "unknown-run", "failure", **grader),
    )
    assert select_fields(tables["runs"], "run_id", "service", "outcome") == [("r", "shop", "failure")]


def test_segments_with_one_run_id_are_one_run_with_the_last_outcome(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_sdk_run_span(1, "r", None),
        build_sdk_run_span(2, "r", "failure", trace=2, start_ms=5000),
    )
    assert select_fields(tables["runs"], "outcome", "duration_ms") == [("failure", 6000.0)]


@pytest.mark.parametrize("import_order", [(0, 1), (1, 0)])
@pytest.mark.parametrize(
    "file_contents",
    [
        ("run_id,release,tool_name,result_status\nr,A,a,ok\n", "run_id,outcome\nr,failure\n"),
        ("run_id,tool_name,result_status\nr,a,ok\n", "run_id,release,outcome\nr,A,failure\n"),
        ("run_id,service,tool_name,result_status\nr,s,a,ok\n", "run_id,release,outcome\nr,A,failure\n"),
        ("run_id,release,tool_name,result_status,outcome\nr,A,a,ok,failure\n", ""),
    ],
)
def test_run_record_matches_calls_when_one_file_omits_release_or_service(db, file_contents, import_order):
    for index in import_order:
        import_content(db, file_contents[index])
    assert query_rows(db, "SELECT release, outcome FROM runs") == [("A", "failure")]
    assert query_rows(db, "SELECT release FROM tool_calls") == [("A",)]


def test_imported_releases_that_reuse_run_ids_have_separate_runs(db):
    for release, outcome in (("A", "success"), ("B", "failure")):
        import_content(db, "run_id,tool_name,result_status\n1,a,ok\n", release=release)
        import_content(db, f"run_id,outcome\n1,{outcome}\n2,\n", release=release)
    assert query_rows(db, "SELECT release, run_id, outcome FROM runs ORDER BY ALL") == [
        ("A", "1", "success"),
        ("A", "2", None),
        ("B", "1", "failure"),
        ("B", "2", None),
    ]


def test_latest_imported_outcome_overrides_the_run_span(db):
    import_content(db, "run_id,outcome\nr,success\n")
    import_content(db, "run_id,outcome\nr,failure\n")
    store_requests(db, [build_request(build_sdk_run_span(1, "r", "success"))])
    assert query_rows(db, "SELECT service, release, outcome FROM runs") == [("shop", "1.0", "failure")]
