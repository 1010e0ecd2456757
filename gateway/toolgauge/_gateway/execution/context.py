"""The part of a gateway's configuration that executing a call depends on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from toolgauge._gateway.concurrency.clock import Clock
from toolgauge._gateway.policy.authorization import AllowList
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.registry import ToolRegistry

# Given a tool and its function, returns the function that one attempt runs.
Interceptor = Callable[[Tool, Callable[..., Any]], Callable[..., Any]]


@dataclass(kw_only=True, slots=True, eq=False)
class ExecutionContext:
    tools: ToolRegistry
    allow: AllowList | None
    clock: Clock = field(default_factory=Clock)
    interceptor: Interceptor | None = None  # Set by the test sandbox, to inject faults.
