"""Reusable parts of the pages.

By convention, `render_*` returns HTML as `Markup`, `format_*` returns plain text, `show_*` writes to the
page, and `select_*` and `input_*` show a widget and return its value.
"""
