"""The sidebar's filters, which apply to every report page: service, environment, time range and labels."""

import streamlit as st

from toolgauge_analytics import POOLED, Data, Filters
from toolgauge_analytics.explore import Explorer
from toolgauge_dashboard.components import query_params, widgets

# These parameters identify something within one service and environment, so changing either resets them.
_ORIGIN_SPECIFIC_PARAMS = (
    "baseline",
    "candidate",
    "release",
    "tool",
    "id",
    "key",
    "through",
    "label",
    "old",
    "new",
)
_CUSTOM_RANGE = "custom"
_TIME_RANGE_LABELS = {
    "": "All time",
    "1h": "Last hour",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    _CUSTOM_RANGE: "From … to …",
}


def show_filters(data: Data) -> Explorer | None:
    """Show the filter widgets, and return an explorer that applies them, or None if `data` is empty."""
    requested_releases = [
        release for param in ("baseline", "candidate", "release") if (release := query_params.get_text(param))
    ]
    origins = Explorer(data).list_origins(requested_releases).rows()
    if not origins:
        return None
    filters: Filters = {}
    services = [service for service, _ in origins]
    selected_service = filters["service"] = _select_origin(
        "Service", "service", services, (*_ORIGIN_SPECIFIC_PARAMS, "environment")
    )
    environments = [environment for service, environment in origins if selected_service in (service, POOLED)]
    filters["environment"] = _select_origin(
        "Environment", "environment", environments or [""], _ORIGIN_SPECIFIC_PARAMS
    )
    suggested_labels = Explorer(data, **filters).list_labels()
    filters["since"], filters["until"] = _select_time_range()
    filters["labels"] = _select_labels(suggested_labels)
    return Explorer(data, **filters)


def _select_origin(label: str, param: str, values: list[str], reset_params: tuple[str, ...]) -> str:
    """Select a service or an environment. The first of `values` is the default."""
    options = sorted(set(values))
    has_multiple_options = len(options) > 1
    selected = widgets.select_option(
        label,
        param,
        [*options, POOLED] if has_multiple_options else options,
        values[0],
        option_labels={"": "Not named", POOLED: "All, pooled"},
        reset_params=reset_params,
    )
    if has_multiple_options:
        query_params.update_params(**{param: selected})
    return selected


def _select_time_range() -> tuple[str | None, str | None]:
    since, until = query_params.get_text("since") or "", query_params.get_text("until")
    is_custom = until or since not in _TIME_RANGE_LABELS or since == _CUSTOM_RANGE

    def build_changes(selected: str) -> dict[str, str | None]:
        if selected == _CUSTOM_RANGE:
            return {"since": "14d"}
        return {"since": selected or None, "until": None}

    st.selectbox(
        "Time",
        list(_TIME_RANGE_LABELS),
        format_func=_TIME_RANGE_LABELS.__getitem__,
        **widgets.bind_to_param("time", _CUSTOM_RANGE if is_custom else since, build_changes),
    )
    if not is_custom:
        return since or None, None
    return (
        widgets.input_text("From (UTC, or an age)", "since", "2027-01-02 09:30"),
        widgets.input_text("To (UTC, or an age)", "until", "Now"),
    )


def _select_labels(suggested_labels: list[tuple[str, str]]) -> dict[str, str]:
    selected_labels = _parse_labels(st.query_params.get_all("label"))
    if suggested_labels or selected_labels:
        st.multiselect(
            "Labels",
            _format_labels([*dict.fromkeys([*selected_labels.items(), *suggested_labels])]),
            placeholder="Any",
            accept_new_options=True,
            **widgets.bind_to_param(
                "label",
                _format_labels([*selected_labels.items()]),
                lambda selected: {"label": _format_labels([*_parse_labels(selected).items()])},
            ),
        )
    return selected_labels


def _parse_labels(assignments: list[str]) -> dict[str, str]:
    """Parse `NAME=VALUE` strings. If a name is repeated, its last value is used."""
    return {name: value for name, _, value in (text.partition("=") for text in assignments) if name}


def _format_labels(labels: list[tuple[str, str]]) -> list[str]:
    return [f"{name}={value}" for name, value in labels]
