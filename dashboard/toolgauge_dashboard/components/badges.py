"""Colored badges for verdicts, call statuses and run outcomes."""

from markupsafe import Markup

from toolgauge_analytics.rendering.formatting import VERDICT_SYMBOLS
from toolgauge_dashboard.components.html import Tone, render_tag

# The verdicts that report a change, which the pages highlight.
SIGNIFICANT_VERDICTS = ("regressed", "improved")

_TONES: dict[str, Tone] = {
    "regressed": "error",
    "improved": "success",
    "unchanged": "neutral",
    "inconclusive": "warning",
    "success": "success",
    "degraded": "warning",
    "cancelled": "neutral",
}
_STATUS_SYMBOLS = {"success": "✓", "error": "✗"}


def get_tone(state: str | None) -> Tone:
    """Return the tone of a verdict, a call's status or a run's outcome. Unlisted states are failures."""
    return _TONES.get(state, "error") if state else "neutral"


def render_badge(text: object, tone: Tone = "neutral") -> Markup:
    """Return `text` as a badge."""
    return render_tag(f"span.badge.{tone}", text)


def format_verdict_label(verdict: str) -> str:
    """Return `verdict` with its symbol, such as `✗ Regressed`."""
    return f"{VERDICT_SYMBOLS[verdict]} {verdict.capitalize()}"


def render_verdict_badge(verdict: str | None) -> Markup | None:
    """Return a badge that is colored if `verdict` is significant, or None if there is no verdict."""
    if verdict is None:
        return None
    tone = get_tone(verdict) if verdict in SIGNIFICANT_VERDICTS else "plain"
    return render_badge(format_verdict_label(verdict), tone)


def render_status_badge(status: str | None) -> Markup:
    """Return a badge for a call's `result_status` or a run's `outcome`."""
    if status is None:
        return render_badge("? No outcome", "plain")
    tone = get_tone(status)
    label = "Failed" if status == "failure" else status.replace("_", " ").capitalize()
    return render_badge(f"{_STATUS_SYMBOLS.get(tone, '~')} {label}", "plain" if status == "success" else tone)
