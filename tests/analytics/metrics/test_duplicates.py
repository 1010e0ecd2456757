"""Detection of duplicate and suspected writes."""

from tests.analytics.stores import create_data, make_call, make_run, make_timestamp


def make_refund(status="success", **fields):
    return make_call("refund", status, side_effect="write_high", business_key="A1", **fields)


def test_duplicate_is_within_24_hours_of_the_previous_write_and_names_its_run():
    runs = [
        make_run(make_refund(), started_at=make_timestamp(hours=hour), run_id=f"at-{hour}", release=str(hour))
        for hour in (0, 20, 44, 69)
    ]
    data = create_data(runs, slice_count=4)
    assert data.duplicates().select("kind", "run_id", "earlier_run_id").rows() == [
        ("duplicate", "at-20", "at-0"),
        ("duplicate", "at-44", "at-20"),
    ]
    assert data.metrics("20")["dup_side_effect_count"].to_list() == [1]


def test_write_after_a_timeout_is_suspected_unless_retry_safe():
    runs = [
        make_run(make_refund("timeout"), make_refund()),
        make_run(make_refund("timeout"), make_refund(retry_safe=True)),
    ]
    duplicates = create_data(runs).duplicates()
    assert duplicates.select("kind", "run_id", "call_index").rows() == [("suspected", "run-00000", 1)]
