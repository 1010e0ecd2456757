"""The comparisons that the dashboard requests: their cache reuse and row order."""

from tests.analytics.stores import create_data, make_call, make_run


def test_comparisons_reuse_cached_slices_of_common_release():
    data = create_data([make_run(make_call(), release=release) for release in "123"], slice_count=3)
    data.compare("1", "2")
    data.connection.queries.clear()
    data.compare("2", "3")
    assert {params["slice"] for _, params in data.connection.queries if "slice" in (params or {})} == {2}


def test_comparison_sorts_inconclusive_tools_by_additional_failed_calls():
    baseline_run, candidate_run = (
        make_run(make_call("a"), make_call("b"), make_call("c")),
        make_run(make_call("a"), make_call("b"), make_call("c", "error"), release="2"),
    )
    tools = create_data([baseline_run, candidate_run]).compare("1", "2").rows["tool_name"].drop_nulls()
    assert tools.unique(maintain_order=True).to_list() == ["c", "a", "b"]
