"""Argument validation and result handling in `Data`."""

import pytest

from tests.analytics.comparisons import compare_runs, make_single_call_runs
from tests.analytics.stores import create_data, import_runs, make_call, make_run, make_timestamp
from toolgauge_analytics import Data, ToolgaugeError


def test_reports_on_an_empty_store_are_empty_with_the_full_schema():
    empty_data, nonempty_data = create_data([]), create_data([make_run(make_call())])
    for compute_report in (Data.metrics, Data.duplicates, Data.releases):
        assert compute_report(empty_data).is_empty()
        assert compute_report(empty_data).schema == compute_report(nonempty_data).schema


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"release": "1.3"}, "Unknown release '1.3'. There is '1.3.0'"),
        ({"service": "shp"}, "Unknown service 'shp'. There is 'shop'"),
        ({"by": "tool"}, "Can't group by 'tool'"),
        ({"by": []}, r"by must name at least one dimension, got \[\]"),
        ({"since": "yesterday"}, "Can't read since 'yesterday'"),
        ({"since": "99999999999d"}, "Can't read since"),
        ({"since": "1h", "until": "2h"}, "must be before"),
    ],
)
def test_metrics_rejects_invalid_arguments(options, message):
    with pytest.raises(ToolgaugeError, match=message):
        create_data([make_run(make_call(), release="1.3.0", service="shop")]).metrics(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": "search"}, "Can't parse the limit"),
        ({"require": "speed>1"}, "names no metric"),
        ({"require": "tool_success_rate>=99"}, "between 0 and 1"),
        ({"require": "calls>nan"}, "not a number"),
        ({"require": "search:task_fail_rate<1%"}, "run-level metric. Use tool_caused_task_fail_rate"),
        ({"require": "serch:calls>1"}, "Unknown tool 'serch'.*'search'"),
        ({"tool": "serch"}, "Unknown tool 'serch'.*'search'"),
        ({"tool": "search", "require": "pay:calls>1"}, "leaves only 'search'"),
        ({"margins": {"calls": 1}}, "takes no margin"),
        ({"margins": {"task_fail_rate": 5}}, "got 5. Write 0.02 or 2%"),
        ({"by": "tool_name"}, "Can't group by"),
        ({"by": "label.arm"}, "Unknown label.arm '1'"),
        ({"since": "2027-01-01"}, "without times match no time filter"),
    ],
)
def test_compare_rejects_invalid_arguments(options, message):
    with pytest.raises(ToolgaugeError, match=message):
        compare_runs(make_single_call_runs("1", 1), make_single_call_runs("2", 1), **options)


def test_cached_report_ignores_in_place_changes_and_is_refreshed_by_an_import(tmp_path):
    refund = make_call("refund", side_effect="write_high", business_key="A1")
    data = import_runs(tmp_path, [make_run(refund, run_id="first", started_at=make_timestamp(hours=0))])
    data.metrics().drop_in_place("calls")
    assert data.metrics().select("calls", "dup_side_effect_count").rows() == [(1, 0)]
    import_runs(tmp_path, [make_run(refund, run_id="second", started_at=make_timestamp(hours=1))])
    assert data.metrics().select("calls", "dup_side_effect_count").rows() == [(2, 1)]
