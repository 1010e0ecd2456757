"""Reads and writes the URL's query parameters, which hold all of a page's state, and builds links."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import streamlit as st

# The sidebar's parameters, which links to other pages preserve.
_FILTER_PARAMS = ("service", "environment", "since", "until", "label")


def get_text(param: str) -> str | None:
    """Return the value of `param`, or None if it is missing or empty."""
    return st.query_params.get(param) or None


def get_number(param: str) -> float | None:
    """Return the value of `param`, or None unless it is a number from 0 to 2**53."""
    try:
        value = float(st.query_params.get(param, ""))
    except ValueError:
        return None
    return value if 0 <= value < 2**53 else None


def get_integer(param: str) -> int | None:
    """Return `get_number(param)`, rounded down."""
    value = get_number(param)
    return None if value is None else int(value)


def update_params(**changes: object) -> None:
    """Set parameters, adding one entry to the browser's history, or none if the URL is unchanged.

    A list sets a repeated parameter. None and an empty list remove the parameter.
    """
    old_params = _get_all_params()
    new_params = dict(old_params)
    for param, value in changes.items():
        if value is None or value == []:
            new_params.pop(param, None)
        else:
            new_params[param] = value if isinstance(value, list) else [str(value)]
    if new_params != old_params:
        st.query_params.from_dict(new_params)


def build_page_url(path: str, **params: object) -> str:
    """Return the URL of the page at `path`, with the current filters and the `params` that are not None."""
    filters = {param: values for param, values in _get_all_params().items() if param in _FILTER_PARAMS}
    query = _encode_query(filters | params)
    return f"/{path}?{query}" if query else f"/{path}"


def build_current_url(**changes: object) -> str:
    """Return the relative URL of the current page with `changes` applied. None removes a parameter."""
    return "?" + _encode_query(_get_all_params() | changes)


def _get_all_params() -> dict[str, Any]:
    return {param: st.query_params.get_all(param) for param in st.query_params}


def _encode_query(params: Mapping[str, object]) -> str:
    return urlencode({param: value for param, value in params.items() if value is not None}, doseq=True)
