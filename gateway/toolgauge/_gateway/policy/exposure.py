"""Which of a gateway's tools a provider toolset or an MCP server exposes to a model."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from toolgauge._gateway.tools.definition import Tool


class ExposureFilter:
    """Selects tools by name. The gateway's allow-list is a separate check, made for each run.

    Args:
        patterns: Tool names or glob patterns. None selects every tool.
        write_high: Whether to expose `write_high` tools that `patterns` does not list by exact name.
    """

    def __init__(self, patterns: str | Iterable[str] | None, write_high: bool) -> None:
        if patterns is not None:
            patterns = (patterns,) if isinstance(patterns, str) else tuple(patterns)
        self._patterns = patterns
        self._write_high = write_high

    def is_exposed(self, tool: Tool) -> bool:
        if tool.side_effect == "write_high" and not self._write_high:
            return tool.name in (self._patterns or ())
        return self._patterns is None or any(_is_match(tool.name, pattern) for pattern in self._patterns)

    def find_unmatched_pattern(self, tool_names: Iterable[str]) -> str | None:
        """Return the first pattern that matches none of `tool_names`, or None."""
        tool_names = list(tool_names)
        for pattern in self._patterns or ():
            if not any(_is_match(name, pattern) for name in tool_names):
                return pattern
        return None


def _is_match(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)
