"""Streamlit widgets. Each input is bound to a query parameter: it displays its value and writes to it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from toolgauge_analytics.rendering.escaping import escape_terminal_text
from toolgauge_dashboard.components.query_params import update_params
from toolgauge_dashboard.components.text import truncate_middle

Width = int | Literal["stretch"]

_PAGINATION_PARAMS = ("page", "rows")
_MAX_OPTION_LENGTH = 120


def bind_to_param(
    param: str, value: object, build_changes: Callable[[Any], Mapping[str, object]] | None = None
) -> Any:
    """Return the `key` and `on_change` arguments that bind a widget to a query parameter.

    A change of the widget's value also resets the pagination.

    Args:
        param: The name of the query parameter.
        value: The value for the widget to display.
        build_changes: Maps the widget's new value to parameter changes. By default, `param` is set to it.
    """
    key = f"control-{param}"
    # Assigning an unchanged value would discard the user's unsubmitted input whenever the page refreshes.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value

    def write_to_url() -> None:
        new_value = st.session_state[key]
        changes = build_changes(new_value) if build_changes else {param: new_value or None}
        update_params(**{**dict.fromkeys(_PAGINATION_PARAMS), **changes})

    return {"key": key, "on_change": write_to_url}


def select_option(
    label: str,
    param: str,
    options: Sequence[str],
    default: str,
    *,
    option_labels: Mapping[str, str] | None = None,
    reset_params: Sequence[str] = (),
    width: Width = "stretch",
) -> str:
    """Show a select box for values from the data, and return the selected one.

    A value in the URL stays selected even if it is not in `options`, so that the page can report it.

    Args:
        label: The widget's label.
        param: The name of the query parameter.
        options: The values to choose from.
        default: The value if the URL has none.
        option_labels: The text of the options that are not displayed as they are.
        reset_params: The query parameters to remove when the selection changes.
        width: The width in pixels.
    """
    value = st.query_params.get(param, default)

    def format_option(option: str) -> str:
        option_label = (option_labels or {}).get(option)
        return option_label or truncate_middle(escape_terminal_text(option), _MAX_OPTION_LENGTH)

    st.selectbox(
        label,
        options if value in options else [value, *options],
        format_func=format_option,
        width=width,
        **bind_to_param(param, value, lambda selected: {**dict.fromkeys(reset_params), param: selected}),
    )
    return value


def select_option_or_none(
    label: str,
    param: str,
    options: Sequence[str] | Mapping[str, str],
    none_label: str,
    width: Width = "stretch",
) -> str | None:
    """Like `select_option`, with a default option `none_label` that returns None.

    If `options` is a mapping, its values are the labels.
    """
    option_labels = {"": none_label, **(options if isinstance(options, Mapping) else {})}
    return select_option(label, param, ["", *options], "", option_labels=option_labels, width=width) or None


def select_fixed_option(
    label: str, param: str, option_labels: Mapping[str, str], width: Width = "stretch"
) -> str:
    """Show a select box, and return a key of `option_labels`: the one in the URL, or else the first."""
    value = _get_valid_option(param, option_labels)
    st.selectbox(
        label,
        list(option_labels),
        format_func=option_labels.__getitem__,
        width=width,
        **bind_to_param(param, value),
    )
    return value


def select_segment(label: str, param: str, option_labels: Mapping[str, str]) -> str:
    """Like `select_fixed_option`, as a segmented control.

    Streamlit renders its labels as Markdown, so they must never contain text from the data.
    """
    value = _get_valid_option(param, option_labels)
    st.segmented_control(
        label,
        list(option_labels),
        format_func=option_labels.__getitem__,
        required=True,
        **bind_to_param(param, value),
    )
    return value


def _get_valid_option(param: str, option_labels: Mapping[str, str]) -> str:
    value = st.query_params.get(param, "")
    return value if value in option_labels else next(iter(option_labels))


def input_text(label: str, param: str, placeholder: str, width: Width = "stretch") -> str | None:
    """Show a text input, and return its stripped value, or None if it is blank."""
    value = st.query_params.get(param, "")
    st.text_input(label, placeholder=placeholder, width=width, **bind_to_param(param, value))
    return value.strip() or None


def show_download_button(
    label: str,
    build_content: Callable[[], str],
    file_name: str,
    width: Literal["content", "stretch"] = "content",
) -> None:
    """Show a button that calls `build_content` when clicked, and downloads the result as `file_name`."""
    # Streamlit releases the callback only at the end of a session's script run. The cache warmer has no
    # session, so its callbacks would leak.
    if get_script_run_ctx():
        st.download_button(label, build_content, file_name, on_click="ignore", width=width)
