"""The base class of the providers: select the tools to expose, and make the calls in a model's reply."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Final, NamedTuple

from toolgauge._core.internal_errors import log_warning
from toolgauge._gateway.batch import BatchBudget, BatchEntry, run_batch
from toolgauge._gateway.concurrency.runtime import ASYNC_RUNTIME, SYNC_RUNTIME, Runtime, run_coroutine_sync
from toolgauge._gateway.gateway import Gateway
from toolgauge._gateway.policy.authorization import is_tool_allowed
from toolgauge._gateway.policy.exposure import ExposureFilter
from toolgauge._gateway.policy.rejections import create_check_failed_rejection, create_unknown_tool_rejection
from toolgauge._gateway.result import CallRejectedError, Proposal, Result
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.model_schema import build_model_schema
from toolgauge._gateway.validation.arguments import parse_arguments
from toolgauge._gateway.validation.validators import SchemaValidationError
from toolgauge._tracing.run import current_run
from toolgauge.providers._names import DEFAULT_NAME_CONSTRAINTS, NameConstraints, build_provider_names
from toolgauge.providers._reply import ParsedCall, ParsedReply
from toolgauge.providers._strict import (
    StrictModeRules,
    StrictModeUnsupportedError,
    remove_null_placeholders,
    to_strict_schema,
)

JsonObject = dict[str, Any]

_CHOICE_MODES: Final = ("auto", "required", "none")
_CONTINUATION_COUNT_KEY: Final = "providers.continuation_count"
# A name with a separator that some provider forbids, such as `order.get`.
_QUALIFIED_NAME_PATTERN: Final = re.compile(r"[\w-]+(?:[.:/][\w-]+)+")


class ExposedTool(NamedTuple):
    """A tool with the name and input schema that the provider is given."""

    tool: Tool
    name: str
    schema: JsonObject
    is_strict: bool


@dataclass
class Turn:
    """The outcome of one model reply. It is truthy if the model needs another request to finish.

    Attributes:
        messages: The messages to append to the conversation, after the model's own message.
        results: The gateway's results, in the order of the calls.
        reason: Why several calls ran concurrently or sequentially.
        stop_reason: The provider's stop reason, finish reason or status.
        is_continuation: Whether the reply was paused or malformed, and the model is to continue.
        is_aborted: Whether the reply is unusable, or `max_continuations` was exceeded.
    """

    messages: list[Any]
    results: list[Result]
    reason: str | None = None
    _: KW_ONLY
    stop_reason: str | None = None
    is_continuation: bool = False
    is_aborted: bool = False

    @property
    def should_stop(self) -> bool:
        """Whether the agent loop must end: the turn is aborted, or the run is looping or out of steps."""
        return self.is_aborted or any(result.should_stop for result in self.results)

    @property
    def pending(self) -> list[str]:
        """The ids of the approvals that calls are waiting for."""
        return [result.approval_id for result in self.results if result.approval_id is not None]

    def __bool__(self) -> bool:
        return not self.is_aborted and (self.is_continuation or bool(self.results))


class Toolset(ABC):
    """A gateway's tools in one provider's format. Instantiate one of its subclasses.

    A call of a tool that is not exposed is rejected. The gateway's allow-list also applies.

    Args:
        gateway: The gateway that defines and governs the tools.
        only: The names or glob patterns of the tools to expose. None exposes every tool.
        write_high: Whether to expose the `write_high` tools that `only` does not list by exact name.
        strict: Whether to use the provider's strict mode, for each tool whose schema supports it.
        concurrency: The maximum number of reads of one turn that run concurrently.
        max_cost: The maximum total `cost` of the reads that run concurrently. None sets no limit.
        max_continuations: The maximum number of consecutive paused or malformed replies in a run.

    Raises:
        ValueError: If `concurrency` or `max_cost` is not positive, or `max_continuations` is negative.
    """

    _name_constraints: ClassVar[NameConstraints] = DEFAULT_NAME_CONSTRAINTS
    _strict_rules: ClassVar[StrictModeRules | None] = None

    def __init__(
        self,
        gateway: Gateway,
        *,
        only: str | Iterable[str] | None = None,
        write_high: bool = False,
        strict: bool = False,
        concurrency: int = 8,
        max_cost: float | None = None,
        max_continuations: int = 10,
    ) -> None:
        if not isinstance(max_continuations, int) or max_continuations < 0:
            raise ValueError(f"max_continuations must be a non-negative integer, got {max_continuations!r}")
        self._gateway = gateway
        self._exposure_filter = ExposureFilter(only, write_high)
        self._is_strict = strict
        self._budget = BatchBudget(concurrency, max_cost)
        self._max_continuations = max_continuations
        self._state_outside_run: dict[object, Any] = {}
        self._is_strict_by_tool: dict[Tool, bool] = {}

    @abstractmethod
    def _format_definition(self, exposed: ExposedTool) -> JsonObject: ...

    @abstractmethod
    def _format_request(
        self, definitions: list[JsonObject], mode: str, forced_name: str | None, parallel: bool | None
    ) -> JsonObject:
        """`forced_name` is the one tool that the model must call. If it is set, `mode` is `required`."""

    @abstractmethod
    def _parse_reply(self, reply: Any) -> ParsedReply: ...

    @abstractmethod
    def _format_results(self, call_results: list[tuple[ParsedCall, Result]]) -> list[JsonObject]: ...

    def _prepare_continuation(self, reply: Any, parsed_reply: ParsedReply) -> list[JsonObject]:
        """Return the messages that continue a paused or malformed `reply` that has no calls."""
        return []

    def definitions(self) -> list[Any]:
        """Build the definitions of the tools that are exposed in the current run.

        Returns:
            One definition for each tool, in the provider's format.

        Raises:
            ValueError: If a pattern in `only` matches no tool.
        """
        if (pattern := self._exposure_filter.find_unmatched_pattern(self._gateway.tools)) is not None:
            raise ValueError(f"only has the pattern {pattern!r}, which matches no tool")
        provider_names = self._get_provider_names()
        return [
            self._format_definition(ExposedTool(tool, provider_names[tool.name], *self._build_schema(tool)))
            for tool in self._list_exposed_tools()
        ]

    def request(self, choice: str = "auto", *, parallel: bool | None = None) -> JsonObject:
        """Build the tool-related keyword arguments for the provider's client.

        Args:
            choice: `auto`, `required`, `none`, or the name of the one tool that the model must call.
            parallel: Whether the model may make several calls in a reply. None keeps the provider's default.

        Returns:
            The definitions, the tool choice and the parallel-call setting. Empty if no tool is exposed.

        Raises:
            ValueError: If `choice` is invalid or requires a tool that is not exposed, the provider lacks
                the setting, or a pattern in `only` matches no tool.
        """
        definitions = self.definitions()
        if choice in _CHOICE_MODES:
            if not definitions and choice == "required":
                raise ValueError("choice is 'required', but no tool is exposed")
            # Providers reject a tool choice without tools.
            return self._format_request(definitions, choice, None, parallel) if definitions else {}
        tool = self._find_tool(choice)
        if tool is None or not self._is_exposed(tool):
            raise ValueError(f"choice must be {', '.join(_CHOICE_MODES)} or an exposed tool, got {choice!r}")
        return self._format_request(definitions, "required", self._get_provider_names()[tool.name], parallel)

    def run(self, reply: Any) -> Turn:
        """Make the tool calls in a model's reply through the gateway.

        Args:
            reply: A response, its message or a list of its calls, as the provider's objects or as dicts.
                Only a whole response has a stop reason. For a stream, pass the final response.

        Returns:
            The results and the messages to send next. A failed or rejected call is a result too.

        Raises:
            TypeError: If `reply` is not in this provider's format.
        """
        return run_coroutine_sync(self._run_turn(reply, SYNC_RUNTIME))

    async def arun(self, reply: Any) -> Turn:
        """The asyncio version of `run`, with the same argument, result and exceptions."""
        return await self._run_turn(reply, ASYNC_RUNTIME)

    async def _run_turn(self, reply: Any, runtime: Runtime) -> Turn:
        parsed_reply = self._parse_reply(reply)
        calls, state = parsed_reply.calls, parsed_reply.state
        turn = Turn([], [], stop_reason=parsed_reply.stop_reason)
        needs_continuation = state == "malformed" or (state == "paused" and not calls)
        continuation_count = self._count_continuations(needs_continuation)
        turn.is_aborted = state == "discarded" or continuation_count > self._max_continuations
        turn.is_continuation = needs_continuation and not turn.is_aborted
        if calls:
            entries = [self._build_batch_entry(call, parsed_reply) for call in calls]
            # `can_merge` holds because each result is returned under its call's id.
            turn.results, turn.reason = await run_batch(
                self._gateway, runtime, entries, self._budget, can_merge=True
            )
            call_results = zip(calls, map(self._translate_tool_names, turn.results), strict=True)
            turn.messages = self._format_results(list(call_results))
        elif turn.is_continuation:
            turn.messages = self._prepare_continuation(reply, parsed_reply)
        return turn

    def _count_continuations(self, needs_continuation: bool) -> int:
        """Return the number of consecutive replies, this one included, that needed a continuation."""
        run = current_run()
        state = self._state_outside_run if run is None else run.state
        count: int = state.pop(_CONTINUATION_COUNT_KEY, 0) + 1 if needs_continuation else 0
        # Exceeding the limit ends the loop, so the next loop starts from zero.
        state[_CONTINUATION_COUNT_KEY] = count if count <= self._max_continuations else 0
        return count

    def _get_provider_names(self) -> dict[str, str]:
        return build_provider_names(tuple(self._gateway.tools), self._name_constraints)

    def _find_tool(self, name: str) -> Tool | None:
        """Find a tool by its registered name or by its name in this provider's format."""
        if (tool := self._gateway.tools.find(name)) is not None:
            return tool
        for tool_name, provider_name in self._get_provider_names().items():
            if provider_name == name:
                return self._gateway.tools[tool_name]
        return None

    def _list_exposed_tools(self) -> list[Tool]:
        return [tool for tool in self._gateway.tools.values() if self._is_exposed(tool)]

    def _is_exposed(self, tool: Tool) -> bool:
        return self._exposure_filter.is_exposed(tool) and is_tool_allowed(
            self._gateway.allow, tool.name, current_run()
        )

    def _build_schema(self, tool: Tool) -> tuple[JsonObject, bool]:
        """Return the input schema for the provider, and whether it is strict."""
        schema = build_model_schema(tool)
        if self._is_strict and self._strict_rules is not None and self._is_strict_by_tool.get(tool, True):
            try:
                schema = to_strict_schema(schema, self._strict_rules)
                self._is_strict_by_tool[tool] = True
            except StrictModeUnsupportedError as error:
                self._is_strict_by_tool[tool] = False
                # Warnings are rate-limited by format string, so the tool's name is part of it.
                log_warning(f"{tool.name.replace('%', '%%')} is exposed without strict mode, since %s", error)
        return schema, self._is_strict_by_tool.get(tool, False)

    def _build_batch_entry(self, call: ParsedCall, reply: ParsedReply) -> BatchEntry:
        tool = self._find_tool(call.name)
        proposal = Proposal(tool.name if tool else call.name, call.arguments, call_id=call.id)
        try:
            tool = self._check_call(call, tool, reply)
        except CallRejectedError as rejection:
            return BatchEntry(proposal, rejection)
        except Exception as error:  # The allow-list is the application's code.
            return BatchEntry(proposal, create_check_failed_rejection(proposal.tool, error))
        if self._has_null_placeholders(tool):
            with suppress(SchemaValidationError, RecursionError):  # The gateway reports invalid arguments.
                schema = build_model_schema(tool)
                proposal.arguments = remove_null_placeholders(
                    parse_arguments(call.arguments), [schema], schema
                )
        return BatchEntry(proposal)

    def _check_call(self, call: ParsedCall, tool: Tool | None, reply: ParsedReply) -> Tool:
        """Return `tool` if the call may proceed to the gateway, and otherwise raise `CallRejectedError`."""
        if call.is_discarded or reply.state in ("malformed", "discarded"):
            cause = "fallback" if call.is_discarded else reply.stop_reason
            tool_name = tool.name if tool else call.name
            message = f"{tool_name} was not called: the provider discarded the reply ({cause})."
            advice = "Tell the user." if reply.state == "discarded" else "Call it again if it is needed."
            raise CallRejectedError("reply_discarded", message, advice)
        if tool is None:
            provider_names = self._get_provider_names()
            exposed_names = [provider_names[exposed.name] for exposed in self._list_exposed_tools()]
            raise create_unknown_tool_rejection(call.name, exposed_names)
        if not self._is_exposed(tool):
            message = f"{tool.name} is not offered here."
            raise CallRejectedError("permission_denied", message, "Do not try again; tell the user.")
        if call.is_truncated:  # Truncated arguments may be valid and still lack one that matters.
            message = f"The arguments for {tool.name} were cut off by the token limit."
            advice = "Call it again, with shorter ones if you can."
            raise CallRejectedError("invalid_arguments", message, advice)
        return tool

    def _has_null_placeholders(self, tool: Tool) -> bool:
        """Return whether strict mode makes the model send null for the omitted arguments of `tool`."""
        if not self._is_strict or self._strict_rules is None:
            return False
        return self._strict_rules.requires_all_properties and self._build_schema(tool)[1]

    def _translate_tool_names(self, result: Result) -> Result:
        """Return `result` with the provider's tool names in its hint and degrade reason."""
        if result.hint is None:
            return result
        provider_names = self._get_provider_names()

        def translate_text(text: str) -> str:
            return _QUALIFIED_NAME_PATTERN.sub(lambda match: provider_names.get(match[0], match[0]), text)

        degrade_reason = result.degrade_reason and translate_text(result.degrade_reason)
        return replace(result, hint=translate_text(result.hint), degrade_reason=degrade_reason)
