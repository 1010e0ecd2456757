"""Time and label filters."""

from datetime import UTC, datetime, timedelta, timezone

from tests.analytics.stores import create_data, make_call, make_run, make_timestamp


def test_time_bounds_default_to_utc_and_until_is_exclusive():
    runs = [make_run(make_call(), started_at=make_timestamp(hours=hour)) for hour in range(10)]
    data = create_data(runs, slice_count=3)
    in_utc_plus_8 = make_timestamp(hours=2).astimezone(timezone(timedelta(hours=8)))
    for since in ("2027-01-01T02:00", "2027-01-01T10:00+08:00", in_utc_plus_8, datetime(2027, 1, 1, 2)):
        assert data.metrics(since=since, until=make_timestamp(hours=5))["calls"].to_list() == [3]


def test_since_accepts_an_age_relative_to_now():
    now = datetime.now(UTC)
    data = create_data([make_run(make_call(), started_at=now - timedelta(hours=hours)) for hours in (1, 30)])
    assert [data.metrics(since=age)["calls"][0] for age in ("24h", "2d")] == [1, 2]


def test_label_name_with_special_characters_is_matched_literally():
    name = "a.b\"' $[0]"
    data = create_data([make_run(make_call(), labels={name: "x'"}), make_run(make_call(), labels={"a": "y"})])
    table = data.metrics(by=[f"label.{name}"], labels={name: "x'"})
    assert table.select(f"label.{name}", "calls").rows() == [("x'", 1)]
