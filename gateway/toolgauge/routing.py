"""Choosing a tool call by ordered rules, without calling a model."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from toolgauge._core.internal_errors import log_warning
from toolgauge._gateway.gateway import Gateway
from toolgauge._gateway.result import Proposal, Result

__all__ = ["Router", "Rule"]

# What the application knows about a request, such as its text or its intent, by name.
Signals = Mapping[str, Any]


@dataclass(frozen=True)
class Rule:
    """A condition on the signals, and the tool call to make when it holds.

    Attributes:
        reason: Why the rule chooses its tool. It is recorded in the call's event.
        when: A predicate on the signals, or a mapping from signal names to conditions that must all hold.
            A condition is a value, a collection of values, a compiled pattern or a predicate. A pattern's
            named groups become signals.
        tool: The tool's name, or None to leave the choice to the model.
        arguments: The tool's arguments, or a function of the signals that returns them. Defaults to the
            signals that have the names of the tool's arguments.

    Raises:
        TypeError: `when` is neither a mapping nor callable, or one of the functions is async.
    """

    reason: str
    _: KW_ONLY
    when: Mapping[str, Any] | Callable[[Signals], object]
    tool: str | None
    arguments: Mapping[str, Any] | Callable[[Signals], Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.when, Mapping) and not callable(self.when):
            raise TypeError(f"when must be a dict of conditions or a function, not {self.when!r}")
        conditions = self.when.values() if isinstance(self.when, Mapping) else [self.when]
        # A coroutine object is always truthy.
        if any(map(inspect.iscoroutinefunction, [*conditions, self.arguments])):
            raise TypeError("when and arguments must not be async; await the values and pass them as signals")


class Router:
    """Chooses a tool call with the first rule that matches.

    Args:
        gateway: The gateway that has the tools and governs the calls.
        rules: The rules, in order of precedence.

    Raises:
        ValueError: A rule names a tool that `gateway` does not have.
    """

    def __init__(self, gateway: Gateway, rules: Iterable[Rule]) -> None:
        self._gateway, self._rules = gateway, tuple(rules)
        for rule in self._rules:
            if rule.tool is not None and rule.tool not in gateway.tools:
                raise ValueError(f"the rule {rule.reason!r} chooses the unknown tool {rule.tool!r}")

    def choose(self, signals: Signals) -> Proposal | None:
        """Choose a call without making it.

        Args:
            signals: The values that the rules test, by name.

        Returns:
            The call of the first matching rule. None means that the model should decide: no rule matches,
            the rule has `tool=None`, or a rule raised an exception, which is logged.

        Raises:
            TypeError: `signals` is not a mapping.
        """
        if not isinstance(signals, Mapping):
            raise TypeError(f"signals must be a dict, not {type(signals).__name__}")
        for rule in self._rules:
            try:
                if (matched_signals := _match_rule(rule, signals)) is not None:
                    return self._build_proposal(rule, matched_signals)
            except Exception:
                # Later rules are not tried, since they may assume that this one did not match.
                log_warning("the routing rule %r raised, so the model decides", rule.reason, exc_info=True)
                return None
        return None

    def run(self, signals: Signals) -> Result | None:
        """Choose a call, and make it through the gateway.

        Args:
            signals: The values that the rules test, by name.

        Returns:
            The call's result, or None if the model should decide.

        Raises:
            TypeError: `signals` is not a mapping.
        """
        proposal = self.choose(signals)
        return None if proposal is None else self._gateway.execute(proposal)

    async def arun(self, signals: Signals) -> Result | None:
        """The asyncio form of `run`, with the same argument, result and exceptions."""
        proposal = self.choose(signals)
        return None if proposal is None else await self._gateway.aexecute(proposal)

    def _build_proposal(self, rule: Rule, signals: Signals) -> Proposal | None:
        if rule.tool is None:
            return None
        arguments = rule.arguments(signals) if callable(rule.arguments) else rule.arguments
        if arguments is None:
            names = self._gateway.tools[rule.tool].signature.argument_names
            arguments = {name: signals[name] for name in names if signals.get(name) is not None}
        return Proposal(rule.tool, arguments, reason=f"route: {rule.reason}")


def _match_rule(rule: Rule, signals: Signals) -> Signals | None:
    """Return `signals` plus the patterns' named groups, or None if `rule` does not match."""
    if callable(rule.when):
        return signals if rule.when(signals) else None
    captured_groups: dict[str, str] = {}
    for name, condition in rule.when.items():
        value = signals.get(name)
        if isinstance(condition, re.Pattern):
            if not isinstance(value, str) or (match := condition.search(value)) is None:
                return None
            captured_groups |= {group: text for group, text in match.groupdict().items() if text is not None}
        elif not _satisfies_condition(value, condition):
            return None
    return {**signals, **captured_groups}


def _satisfies_condition(value: object, condition: object) -> bool:
    if isinstance(condition, set | frozenset | list | tuple):
        return any(value == expected for expected in condition)
    if callable(condition):
        return value is not None and bool(condition(value))
    return bool(value == condition)
