"""A tool as a gateway runs it: its definition, its runtime state and its resolved fallbacks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

from toolgauge._gateway.resilience.circuit_breaker import CircuitBreaker
from toolgauge._gateway.resilience.rate_limiter import RateLimiter
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.options import DEFAULT_THREAD_LIMIT

_WRAPPER_ATTRIBUTE: Final = "_toolgauge_governed"


class ToolState:
    """The state that a tool's calls share and change: its limiters and its circuit breaker."""

    def __init__(self, tool: Tool) -> None:
        self._rate_limit, self._concurrency = tool.rate_limit, tool.concurrency
        self._breaker_settings = tool.breaker or (math.inf, 0.0)
        self.clear_history()

    def clear_history(self) -> None:
        """Discard the history of earlier calls."""
        self.limiter = RateLimiter(self._rate_limit, self._concurrency)
        self.confirm_limiter = RateLimiter(None, DEFAULT_THREAD_LIMIT)
        self.breaker = CircuitBreaker(*self._breaker_settings)


@dataclass(frozen=True, slots=True, eq=False)
class GovernedTool:
    definition: Tool
    state: ToolState
    # A name is looked up at call time, so a fallback may be registered after the tool that uses it.
    fallbacks: tuple["GovernedTool | str", ...] = ()


def mark_wrapper(wrapper: Callable[..., Any], tool: GovernedTool) -> None:
    """Record that calling `wrapper` makes a governed call of `tool`."""
    setattr(wrapper, _WRAPPER_ATTRIBUTE, (wrapper, tool))


def is_governed_function(function: object) -> bool:
    """Return whether `function` is a gateway's wrapper, or wraps one through `functools.wraps`."""
    return hasattr(function, _WRAPPER_ATTRIBUTE)


def get_wrapped_tool(function: object) -> GovernedTool | None:
    """Return the tool that `mark_wrapper` recorded for `function`, or None."""
    # `functools.wraps` copies the attribute to outer wrappers, hence the identity check.
    wrapper, tool = getattr(function, _WRAPPER_ATTRIBUTE, (None, None))
    return tool if wrapper is function else None
