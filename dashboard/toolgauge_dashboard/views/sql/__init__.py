"""The SQL page."""

from toolgauge_dashboard.views.sql.page import show_page

__all__ = ["show_page"]
