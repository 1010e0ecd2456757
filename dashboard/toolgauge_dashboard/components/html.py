"""Builds HTML elements and writes them to the page. Every value that is not `Markup` is escaped."""

from collections.abc import Iterable, Sequence
from typing import Literal

import streamlit as st
from markupsafe import Markup, escape

from toolgauge_analytics.rendering.escaping import escape_terminal_text

# The CSS class that sets an element's color. `plain` is `neutral` without a background, and `current`
# inherits the color of the parent element.
Tone = Literal["neutral", "success", "warning", "error", "accent", "plain", "current"]


def render_tag(selector: str, *children: object, **attributes: object) -> Markup:
    """Return an HTML element.

    Args:
        selector: The element's name and its classes, such as `td.num`.
        *children: The content. Lists and tuples are flattened, None is omitted, and text is escaped.
        **attributes: The attributes, with `_` in place of `-`. Those that are None are omitted.
    """
    element, *classes = selector.split(".")
    attributes["class"] = " ".join(filter(None, classes)) or None
    attribute_text = "".join(
        f' {name.replace("_", "-")}="{escape(escape_terminal_text(str(value)))}"'
        for name, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{element}{attribute_text}>{''.join(map(_render_child, children))}</{element}>")


def _render_child(child: object) -> str:
    if child is None or isinstance(child, Markup):
        return child or ""
    if isinstance(child, list | tuple):
        return "".join(map(_render_child, child))
    return escape(escape_terminal_text(str(child)))


def show_html(*children: object) -> None:
    """Write `children` to the page, inside the `.tg` element that scopes the style sheet."""
    st.html(render_tag("div.tg", *children))


def show_title(text: object, subtitle: object = None) -> None:
    """Write the page's `<h1>`, with an optional subtitle."""
    show_html(render_tag("h1", text), subtitle and render_tag("p.muted", subtitle))


def show_notice(headline: str, *details: object, tone: Tone = "neutral") -> None:
    """Write a boxed status message, such as an empty state or an error."""
    paragraph = render_tag("p", *details) if details else None
    show_html(render_tag(f"div.notice.{tone}", render_tag("strong", headline), paragraph, role="status"))


def render_heading(text: object, subtitle: object = None) -> Markup:
    """Return a section's `<h2>`, with an optional subtitle."""
    return render_tag("header", render_tag("h2", text), subtitle and render_tag("p.muted", subtitle))


def render_note(*children: object) -> Markup:
    """Return a paragraph of small, muted text."""
    return render_tag("p.muted.small", *children)


def render_link(href: str, *children: object, css_class: str = "") -> Markup:
    """Return a link. With the class `keep-scroll`, following it keeps the scroll position."""
    return render_tag(f"a.{css_class}", *children, href=href)


def render_card(label: str, value: object, *footer: object) -> Markup:
    """Return a card that displays one value."""
    return render_tag("div.card", render_tag("div.label", label), render_tag("div.value", value), *footer)


def render_card_grid(cards: Sequence[Markup]) -> Markup:
    """Return `cards` in a row that wraps."""
    return render_tag("div.cards", list(cards))


def render_bar(fraction: float, tone: Tone = "accent") -> Markup:
    """Return a horizontal bar that fills `fraction`, from 0 to 1, of its container."""
    return render_tag("span.bar", render_tag(f"i.{tone}", style=f"width:{fraction:.1%}"))


def render_definition_list(items: Iterable[tuple[str, object]]) -> Markup:
    """Return a `<dl>` of (term, value) pairs, without those whose value is None."""
    entries = [
        render_tag("div", render_tag("dt", term), render_tag("dd", value))
        for term, value in items
        if value is not None
    ]
    return render_tag("dl", entries)
