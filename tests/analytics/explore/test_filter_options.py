"""The values that the dashboard's filters offer."""

from tests.analytics.stores import create_data, make_call, make_run, make_timestamp
from toolgauge_analytics.explore import Explorer


def test_filter_options_are_restricted_by_other_filters():
    runs = [
        make_run(make_call("a"), service="shop", labels={"region": "eu"}, started_at=make_timestamp()),
        make_run(
            make_call("b"), make_call("b"), service="shop", release="2", started_at=make_timestamp(days=2)
        ),
        make_run(make_call("c"), service="billing", release="x", labels={"tenant": "acme"}),
    ]
    data = create_data(runs)
    assert Explorer(data).list_origins().rows() == [("shop", ""), ("billing", "")]
    assert Explorer(data).list_origins(["x"]).row(0) == ("billing", "")
    shop = Explorer(data, service="shop")
    assert (shop.list_releases(), shop.list_tools(), shop.list_labels()) == (
        ["1", "2"],
        ["b", "a"],
        [("region", "eu")],
    )
    assert Explorer(data, service="shop", since=make_timestamp(days=1)).list_releases() == ["2"]
