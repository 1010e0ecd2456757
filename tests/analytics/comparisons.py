"""Builds the two sides of a comparison for tests. The baseline is "1" and the candidate is "2"."""

from itertools import chain

from tests.analytics.stores import create_data, make_call, make_run, make_timestamp


def make_single_call_runs(
    release,
    run_count,
    failure_count=0,
    *,
    tool="search",
    error="boom",
    hours=None,
    call_fields=None,
    **run_fields,
):
    """Return runs of one call each. The failed calls are evenly spaced, as are the runs over `hours`."""
    runs = []
    for index in range(run_count):
        has_failed = (index + 1) * failure_count // run_count > index * failure_count // run_count
        if hours:
            start_hour, end_hour = hours
            run_fields["started_at"] = make_timestamp(
                hours=start_hour + (end_hour - start_hour) * index / run_count
            )
        status, error_code = ("error", error) if has_failed else ("success", None)
        call = make_call(tool, status, error_code=error_code, **(call_fields or {}))
        runs.append(make_run(call, release=release, **run_fields))
    return runs


def make_graded_runs(release, run_count, failure_count, **run_fields):
    """Return runs with no calls, of which the first `failure_count` failed."""
    return [
        make_run(release=release, outcome="failure" if index < failure_count else "success", **run_fields)
        for index in range(run_count)
    ]


def make_duplicate_write_runs(release, run_count=1, **call_fields):
    """Return runs that each make the same refund twice."""
    refund = make_call("refund", side_effect="write_high", **call_fields)
    return [make_run(refund, refund, release=release)] * run_count


def compare_runs(*run_lists, **options):
    return create_data(list(chain(*run_lists)), slice_count=2).compare("1", "2", **options)


def get_detail_texts(report, kind):
    return [detail.text for finding in report.findings for detail in finding.details if detail.kind == kind]
