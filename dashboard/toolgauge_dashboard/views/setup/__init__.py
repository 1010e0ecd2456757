"""The Set-up page."""

from toolgauge_dashboard.views.setup.page import show_page

__all__ = ["show_page"]
