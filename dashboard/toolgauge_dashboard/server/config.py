"""Streamlit's options. They are set in code, which overrides the user's config files and environment."""

from toolgauge_dashboard.theme import PALETTE, SERIES_COLORS

# The `PALETTE` entry for each of Streamlit's theme options.
_THEME_COLORS = {
    "backgroundColor": "page",
    "secondaryBackgroundColor": "card",
    "textColor": "text",
    "linkColor": "accent",
    "borderColor": "border",
    "codeBackgroundColor": "inset",
    "sidebar.backgroundColor": "sidebar",
}

STREAMLIT_OPTIONS: dict[str, object] = {
    "server.headless": True,
    "server.baseUrlPath": "",
    "server.fileWatcherType": "none",
    "server.enableCORS": True,
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "browser.gatherUsageStats": False,
    # To print its welcome message, Streamlit requests this machine's IP address from an external host.
    "logger.hideWelcomeMessage": True,
    "logger.level": "error",
    "logger.enableRich": False,  # rich prints errors to stdout, which the launcher discards.
    "client.toolbarMode": "minimal",
    "client.showErrorDetails": "full",
    "client.showErrorLinks": False,
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,
    "theme.font": "sans-serif",
    "theme.baseFontSize": 15,
    "theme.baseRadius": "0.45rem",
    "theme.codeFontSize": "0.85rem",
    "theme.showWidgetBorder": True,
    "theme.showSidebarBorder": True,
    "theme.primaryColor": "#3569cc",
    "theme.chartCategoricalColors": SERIES_COLORS,
    **{
        f"theme.{theme}.{option}": PALETTE[color][index]
        for index, theme in enumerate(("light", "dark"))
        for option, color in _THEME_COLORS.items()
    },
}
