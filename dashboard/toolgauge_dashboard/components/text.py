"""Displays names, sentences and timestamps. Names come from the data and can have any length."""

import re
from datetime import datetime

from markupsafe import Markup

from toolgauge_analytics.metrics.registry import METRICS
from toolgauge_analytics.rendering.escaping import escape_terminal_text
from toolgauge_analytics.rendering.formatting import NO_VALUE, capitalize_sentence
from toolgauge_dashboard.components.html import render_tag

_MAX_NAME_LENGTH = 90
_TRUNCATED_WORD_LENGTH = 60
_LINE_BREAK_OPPORTUNITY = re.compile(r"(?<=[_./])(?=[^\W\d_])")
_LONG_WORD = re.compile(r"[!-~]{90,}")


def truncate_middle(text: str, max_length: int = _MAX_NAME_LENGTH) -> str:
    """Replace the middle of a `text` over `max_length` with an ellipsis: long names differ at the ends."""
    if len(text) <= max_length:
        return text
    return f"{text[: max_length * 2 // 3]}…{text[-(max_length // 3) + 1 :]}"


def render_name(name: str | None, max_length: int = _MAX_NAME_LENGTH) -> Markup:
    """Return a name that can wrap after `_`, `.` and `/`. If truncated, its tooltip has the full text."""
    name = name or NO_VALUE
    segments = _LINE_BREAK_OPPORTUNITY.split(escape_terminal_text(truncate_middle(name, max_length)))
    tooltip = name if len(name) > max_length else None
    return render_tag("span.name", Markup("<wbr>").join(segments), title=tooltip)


def render_sentence(text: str) -> Markup:
    """Return `text` with its very long words truncated, and then with the full text as its tooltip."""
    truncated = _LONG_WORD.sub(lambda match: truncate_middle(match[0], _TRUNCATED_WORD_LENGTH), text)
    return render_tag("span", truncated, title=text if truncated != text else None)


def render_inline_code(text: str) -> list[object]:
    """Return `text` with each span between backticks as a `<code>` element."""
    return [render_tag("code", part) if index % 2 else part for index, part in enumerate(text.split("`"))]


def format_metric_title(metric: str) -> str:
    """Return the capitalized title of the metric named `metric`."""
    return capitalize_sentence(METRICS[metric].title)


def format_timestamp(timestamp: datetime | None) -> str:
    """Return `timestamp` to the second and without its time zone, or a dash for None."""
    return f"{timestamp:%Y-%m-%d %H:%M:%S}" if timestamp else NO_VALUE
