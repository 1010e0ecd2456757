"""Reports on data from several services or environments."""

import pytest

from tests.analytics.comparisons import compare_runs, make_single_call_runs
from tests.analytics.stores import create_data, make_call, make_run
from toolgauge_analytics import ToolgaugeError


def test_services_are_pooled_only_with_the_wildcard():
    data = create_data([make_run(make_call(), service=service) for service in ("a", "b", None)])
    assert data.metrics().select("service", "calls").rows() == [("a", 1), ("b", 1), (None, 1)]
    assert [data.metrics(service=service)["calls"].to_list() for service in ("a", "", "*")] == [[1], [1], [3]]
    with pytest.raises(ToolgaugeError, match="more than one service: '', 'a' and 'b'"):
        data.attribution("1")


def test_compare_uses_the_common_environment_and_pools_only_with_the_wildcard():
    runs = [
        *make_single_call_runs("1", 5, environment="live"),
        *make_single_call_runs("1", 7, environment="staging"),
        *make_single_call_runs("2", 3, environment="staging"),
    ]
    report = compare_runs(runs)
    assert (report.baseline_size.runs, report.place) == (7, "staging")
    runs += make_single_call_runs("2", 3, environment="live")
    with pytest.raises(ToolgaugeError, match="more than one environment: 'live' and 'staging'"):
        compare_runs(runs)
    assert compare_runs(runs, environment="*").baseline_size.runs == 12
