"""The Releases page."""

from tests.dashboard.page_driver import PageDriver


def test_releases_page_marks_regressions_and_improvements(use_dataset):
    use_dataset("sample")
    symbols = [
        cell[0] in "✗✓" and cell[0] for cell in PageDriver("/releases").find_row("order.refund.create")[1:]
    ]
    assert symbols == [False, False, "✗", "✓", False]
    assert PageDriver("/releases?metric=p95_tool_latency").find_row("shipping.track")[-1].startswith("✗")
