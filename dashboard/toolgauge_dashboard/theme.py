"""The color palette and the static assets: style sheet, icon, script and sign-in form."""

from functools import cache
from importlib.resources import files
from urllib.parse import quote

# Each color in the light theme and in the dark theme. The style sheet reads them as `var(--name)`.
PALETTE = {
    "page": ("#fbfbfa", "#13161b"),
    "card": ("#ffffff", "#191d24"),
    "sidebar": ("#f3f4f4", "#0f1216"),
    "inset": ("#f0f1f2", "#222730"),
    "border": ("#e0e2e5", "#2c323c"),
    "text": ("#1c2128", "#e4e7ec"),
    "muted": ("#5c6571", "#9aa4b2"),
    "accent": ("#2b5fc0", "#7ea8f5"),
    "error": ("#b9312b", "#f58f86"),
    "success": ("#1c7549", "#6ccb99"),
    "warning": ("#8a5e00", "#dcb35c"),
}
SERIES_COLORS = ["#4a7fdb", "#dd8a2e", "#2f9e8f", "#9a6fd0", "#cf5f8c", "#8a94a3", "#a3a032", "#4fb0d6"]


def read_asset(file_name: str) -> str:
    """Return the text of a file in the package's `assets` directory."""
    return files("toolgauge_dashboard").joinpath("assets", file_name).read_text(encoding="utf-8")


def build_color_variables() -> str:
    """Return a CSS rule that defines `PALETTE` as custom properties.

    Streamlit sets `color-scheme` with its theme, so `light-dark()` follows a theme change without a rerun.
    """
    properties = (f"--{name}: light-dark({light}, {dark});" for name, (light, dark) in PALETTE.items())
    return f":root {{ {' '.join(properties)} }}"


@cache
def build_style_sheet() -> str:
    """Return the `<style>` element that every page includes."""
    icon_rule = f':root {{ --icon: url("data:image/svg+xml,{quote(read_asset("icon.svg"))}"); }}'
    return f"<style>{build_color_variables()}{icon_rule}{read_asset('style.css')}</style>"
