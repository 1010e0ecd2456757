"""The layout around every page: routing, the sidebar, error notices, and refreshing when data changes."""

import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import streamlit as st

from toolgauge_analytics import Data, ToolgaugeError, connect
from toolgauge_analytics.explore import Explorer
from toolgauge_collector import UnavailableError
from toolgauge_dashboard import session, theme
from toolgauge_dashboard.components import query_params
from toolgauge_dashboard.components.filters import show_filters
from toolgauge_dashboard.components.html import render_link, render_tag, show_html, show_notice
from toolgauge_dashboard.views import compare, failures, releases, run, setup, side_effects, sql, tool

_POLL_INTERVAL_SECONDS = 3
# Under steady traffic, this limits refreshes to about 10% of the time and leaves the rest to ingest.
_REFRESH_DELAY_FACTOR = 9
_MAX_REFRESH_DELAY_SECONDS = 60
_SIDEBAR_WIDTH_PIXELS = 232


class View(NamedTuple):
    """A page of the dashboard."""

    title: str
    show_page: Callable[[Explorer], None]
    is_report: bool = True  # A report needs data, applies the filters and is refreshed when data changes.


# Keyed by URL path.
VIEWS = {
    "": View("Compare", compare.show_page),
    "releases": View("Releases", releases.show_page),
    "tool": View("Tool", tool.show_page),
    "failures": View("Task failures", failures.show_page),
    "run": View("Run", run.show_page),
    "side-effects": View("Side effects", side_effects.show_page),
    "sql": View("SQL", sql.show_page, is_report=False),
    "setup": View("Set-up", setup.show_page, is_report=False),
}


def main() -> None:
    """Show the view that the URL's path selects."""
    pages = [
        st.Page(partial(show_view, path), title=view.title, url_path=path or "compare", default=not path)
        for path, view in VIEWS.items()
    ]
    st.navigation(pages, position="hidden").run()


def show_view(path: str) -> None:
    """Show `VIEWS[path]` with the sidebar. A `ToolgaugeError` is displayed as a notice."""
    view = VIEWS[path]
    st.set_page_config(
        f"{view.title} · toolgauge", theme.read_asset("icon.svg"), "wide", _SIDEBAR_WIDTH_PIXELS
    )
    st.html(theme.build_style_sheet())
    # `AuthMiddleware` has checked the cookie already, unless the script was started by `streamlit run`.
    if session.get_read_token() and not any(
        map(session.is_valid_session_cookie, st.context.cookies.values())
    ):
        show_notice("Sign in with the read token", "Reload the page that toolgauge serve printed.")
        return

    start_time = time.monotonic()
    data = connect_with_stale_reads() if view.is_report else connect()
    with st.sidebar.container(key="script"):
        st.html(f"<script>{theme.read_asset('links.js')}</script>", unsafe_allow_javascript=True)
    with st.sidebar.container(), (menu_placeholder := st.empty()):
        _show_menu(path)
    filter_container = st.sidebar.container(key="filters")
    data_version = _get_data_version(data)
    should_poll = view.is_report
    # The key makes Streamlit discard the previous page's elements instead of reusing them.
    with st.container(key=f"page-{path}"):
        try:
            with filter_container:
                explorer = show_filters(data) if view.is_report else Explorer(data)
            if explorer:
                view.show_page(explorer)
            else:
                setup.show_page(Explorer(data))
        except UnavailableError as error:
            should_poll = True
            message = f"{error} This page carries on when it is back."
            show_notice("Can't reach the data", message, tone="warning")
        except ToolgaugeError as error:
            reset_link = render_link(f"/{path}", "Start again")
            show_notice("Can't show this view", str(error), " ", reset_link, tone="warning")
    # The page may have written its default parameters to the URL, and the menu's links include them.
    with menu_placeholder:
        _show_menu(path)
    if should_poll:
        delay_seconds = compute_refresh_delay(start_time) if st.session_state.pop("is_refresh", False) else 0
        _refresh_on_change(data, data_version, time.monotonic() + delay_seconds)


def connect_with_stale_reads() -> Data:
    """Connect without blocking ingest for the latest writes, which the next refresh will display."""
    return Data(connect().connection.with_stale_reads())


def compute_refresh_delay(start_time: float) -> float:
    """Return the seconds to wait before repeating work that began at the monotonic time `start_time`."""
    return min(_REFRESH_DELAY_FACTOR * (time.monotonic() - start_time), _MAX_REFRESH_DELAY_SECONDS)


def _show_menu(current_path: str) -> None:
    compared_releases = {param: query_params.get_text(param) for param in ("baseline", "candidate")}
    links = [
        render_tag(
            "a",
            view.title,
            href=query_params.build_page_url(path, **compared_releases),
            aria_current="page" if path == current_path else None,
        )
        for path, view in VIEWS.items()
    ]
    show_html(render_link("/", "toolgauge", css_class="brand"), render_tag("nav", links))


def _get_data_version(data: Data) -> Hashable:
    """Return a value that changes when the data changes, or when the kind of error in reading it does."""
    try:
        return Explorer(data).get_slice_versions()
    except ToolgaugeError as error:
        return type(error).__name__


@st.fragment(run_every=_POLL_INTERVAL_SECONDS)
def _refresh_on_change(data: Data, displayed_version: Hashable, earliest_refresh_time: float) -> None:
    if time.monotonic() >= earliest_refresh_time and _get_data_version(data) != displayed_version:
        st.session_state["is_refresh"] = True
        st.rerun()
