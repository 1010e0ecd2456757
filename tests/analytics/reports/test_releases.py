"""The order of releases."""

from tests.analytics.stores import create_data, make_run, make_timestamp


def test_releases_are_sorted_by_time_or_else_in_natural_order():
    untimed_data = create_data([make_run(release=release) for release in ("1.10", "1.9", "1.2")])
    timed_data = create_data(
        [make_run(release=release, started_at=make_timestamp(days=day)) for day, release in enumerate("cab")]
    )
    assert untimed_data.releases()["release"].to_list() == ["1.2", "1.9", "1.10"]
    assert timed_data.releases()["release"].to_list() == ["c", "a", "b"]
