"""The Tool page."""

from tests.dashboard.page_driver import PageDriver


def test_tool_page_compares_two_versions(use_dataset):
    use_dataset("sample")
    page = PageDriver("/tool?tool=order.refund.create&by=tool_version&old=1&new=2")
    assert page.find_row("Success rate")[-1] == "✗ Regressed"
    assert page.find_row("timeout")[1] == "none"
    assert len(page.app.get("vega_lite_chart")) == 3
