"""Fills the analytics cache for each page's default view in the background, so that pages open quickly."""

import logging
import time
from contextlib import suppress

import streamlit as st

from toolgauge_analytics import Data, ToolgaugeError
from toolgauge_analytics.explore import Explorer
from toolgauge_collector import UnavailableError
from toolgauge_dashboard import navigation
from toolgauge_dashboard.components.filters import show_filters

_POLL_INTERVAL_SECONDS = 5
_logger = logging.getLogger("toolgauge.dashboard")


def run_cache_warmer() -> None:
    """Poll the database forever, and warm the cache when a slice other than the newest has changed."""
    data = navigation.connect_with_stale_reads()
    slice_count, warmed_versions = 0, None
    while True:
        time.sleep(_POLL_INTERVAL_SECONDS)
        with suppress(ToolgaugeError):  # If the error persists, the pages display it.
            versions = Explorer(data).get_slice_versions()
            is_ingest_busy, slice_count = len(versions) > slice_count > 0, len(versions)
            # The newest slice is ignored: it is quick to read, and changes with every write.
            if versions and versions[:-1] != warmed_versions and not is_ingest_busy:
                start_time = time.monotonic()
                warm_default_views(data)
                warmed_versions = versions[:-1]
                time.sleep(navigation.compute_refresh_delay(start_time))


def warm_default_views(data: Data) -> None:
    """Run each report page without a session, where widgets return their defaults and display nothing.

    Raises:
        UnavailableError: The database or its collector cannot be reached.
    """
    for view in (view for view in navigation.VIEWS.values() if view.is_report):
        st.query_params.clear()
        try:
            if explorer := show_filters(data):
                view.show_page(explorer)
        except UnavailableError:
            raise
        except ToolgaugeError:
            continue
        except Exception:
            _logger.exception("Could not warm the cache for the %s page.", view.title)
