"""Splits long lists into pages. The current page is a query parameter."""

import math
from collections.abc import Sequence
from typing import TypeVar

from markupsafe import Markup

from toolgauge_dashboard.components import query_params
from toolgauge_dashboard.components.html import render_link, render_tag

T = TypeVar("T")

_RELEASES_PER_PAGE = 8


def paginate(
    items: Sequence[T], plural_noun: str, page_size: int, param: str = "page", default_index: int = 0
) -> tuple[Sequence[T], Markup | None]:
    """Select the current page of `items`.

    Args:
        items: All items, in display order.
        plural_noun: What the pager calls the items.
        page_size: The number of items on a page.
        param: The query parameter that holds the page number, which starts at 1.
        default_index: The index of an item whose page is selected if the URL has no page number.

    Returns:
        The page's items, and links to the adjacent pages, or None if there is only one page.
    """
    page_count = math.ceil(len(items) / page_size)
    if page_count <= 1:
        return items, None
    page = min(max(query_params.get_integer(param) or default_index // page_size + 1, 1), page_count)
    start, end = (page - 1) * page_size, min(page * page_size, len(items))
    return items[start:end], render_pager(
        f"{start + 1:,}–{end:,} of {len(items):,} {plural_noun}",
        render_pager_link("← Previous", param, page - 1 if page > 1 else None),
        render_pager_link("Next →", param, page + 1 if page < page_count else None),
    )


def paginate_releases(releases: Sequence[str]) -> tuple[Sequence[str], Markup | None]:
    """Select the page of `releases`, oldest first, that ends at the URL's `through` or `release` parameter.

    Returns:
        The page's releases, by default the latest, and links to the adjacent pages, or None if all fit.
    """
    last_release = query_params.get_text("through") or query_params.get_text("release")
    end = releases.index(last_release) + 1 if last_release in releases else len(releases)
    end = max(end, min(_RELEASES_PER_PAGE, len(releases)))
    start = max(0, end - _RELEASES_PER_PAGE)
    if end - start == len(releases):
        return releases, None
    next_end = min(end + _RELEASES_PER_PAGE, len(releases))
    return releases[start:end], render_pager(
        f"{start + 1}–{end} of {len(releases)} releases",
        render_pager_link("← Earlier", "through", releases[start - 1] if start > 0 else None),
        render_pager_link("Later →", "through", releases[next_end - 1] if end < len(releases) else None),
    )


def render_pager(range_text: str, *links: object) -> Markup:
    """Return a line with the displayed range on the left and `links` on the right."""
    return render_tag("p.pager", render_tag("span", range_text), *links)


def render_pager_link(label: str, param: str, value: object) -> Markup:
    """Return a link that sets the query parameter `param` to `value`, or a disabled label for None."""
    if value is None:
        return render_tag("span.disabled", label)
    return render_link(query_params.build_current_url(**{param: value}), label, css_class="keep-scroll")
