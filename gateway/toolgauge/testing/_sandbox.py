"""`Sandbox`: isolating an application's own gateway for one test, and injecting faults into its tools."""

import threading
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from inspect import isawaitable
from typing import Any, NamedTuple, Self, Unpack

from toolgauge._gateway.approvals.repository import ApprovalRepository
from toolgauge._gateway.concurrency.job import is_async_callable
from toolgauge._gateway.concurrency.runtime import ASYNC_RUNTIME, SYNC_RUNTIME, Runtime, run_coroutine_sync
from toolgauge._gateway.gateway import CallOptions, Gateway, RawArguments
from toolgauge._gateway.idempotency.repository import IdempotencyRepository
from toolgauge._gateway.idempotency.stores.factory import open_store
from toolgauge._gateway.pipeline.runner import run_call
from toolgauge._gateway.pipeline.state import CallState
from toolgauge._gateway.result import Proposal, Result
from toolgauge._gateway.tools.definition import Tool
from toolgauge.testing._capture import Events, capture
from toolgauge.testing._clock import SandboxClock
from toolgauge.testing._faults import Fault


class _QueuedFault(NamedTuple):
    fault: Fault
    is_permanent: bool


class Sandbox:
    """A context manager that isolates a gateway for a test, and restores it on exit.

    Inside the block the gateway has an empty in-memory store, reset circuit breakers and rate limiters,
    and a clock that skips its waits. The tools' functions still run, so point them at fake services.

    Args:
        gateway: The application's gateway.

    Attributes:
        events: The events captured inside the block.
        executions: How often each tool's function ran. An attempt that a fault replaced is not counted.
    """

    events: Events

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.executions: Counter[str] = Counter()
        self._clock = SandboxClock()
        self._faults_by_tool: dict[str, deque[_QueuedFault]] = {}
        self._lock = threading.Lock()
        self._exit_stack: ExitStack | None = None

    def __enter__(self) -> Self:
        context, exit_stack = self.gateway.context, ExitStack()
        store, ttl_seconds = open_store(":memory:"), context.repository.ttl_seconds
        replacements = {
            "repository": IdempotencyRepository(store, ttl_seconds),
            "approvals": ApprovalRepository(store, ttl_seconds),
            "clock": self._clock,
            "interceptor": self._intercept_attempt,
        }
        for name, replacement in replacements.items():
            exit_stack.callback(setattr, context, name, getattr(context, name))
            setattr(context, name, replacement)
        exit_stack.callback(self._reset_tool_states)
        self._reset_tool_states()
        self.events = exit_stack.enter_context(capture())
        self._exit_stack = exit_stack
        return self

    def __exit__(self, *_: object) -> None:
        if self._exit_stack is not None:
            self._exit_stack.close()
            self._exit_stack = None

    def _reset_tool_states(self) -> None:
        for tool in self.gateway.tools.iter_governed():
            tool.state.clear_history()

    @property
    def waits(self) -> list[float]:
        """The seconds of each skipped wait: for backoff, Retry-After or a rate limit."""
        return self._clock.skipped_sleeps

    def advance(self, seconds: float) -> None:
        """Advance the clock of the circuit breakers and rate limiters.

        Args:
            seconds: The time to add.
        """
        self._clock.offset_seconds += seconds

    def inject(self, tool: str, fault: Fault, *, times: int | None = 1) -> None:
        """Inject a fault into a tool's next attempts, after any faults that are already queued for it.

        Args:
            tool: The name of a registered tool, or of a fallback function.
            fault: The fault, such as `timeout()`.
            times: The number of attempts, or None for every attempt.

        Raises:
            RuntimeError: The sandbox is not active.
            LookupError: The gateway has no such tool.
            TypeError: `fault` is not a `Fault`.
            ValueError: `times` is less than 1.
        """
        self._require_active()
        if not any(candidate.definition.name == tool for candidate in self.gateway.tools.iter_governed()):
            raise LookupError(f"the gateway has no tool {tool!r}")
        if not isinstance(fault, Fault):
            raise TypeError(f"fault must be a Fault, such as toolgauge.testing.timeout(), not {fault!r}")
        if times is not None and times < 1:
            raise ValueError(f"times must be at least 1, or None, not {times}")
        queued_faults = [_QueuedFault(fault, is_permanent=times is None)] * (times or 1)
        with self._lock:
            self._faults_by_tool.setdefault(tool, deque()).extend(queued_faults)

    def _intercept_attempt(self, tool: Tool, function: Callable[..., Any]) -> Callable[..., Any]:
        """Count the attempt, and return `function` with the tool's next fault applied."""
        fault = None
        with self._lock:
            if queue := self._faults_by_tool.get(tool.name):
                fault, is_permanent = queue[0]
                if not is_permanent:
                    queue.popleft()
            if fault is not None and not fault.landed:
                return lambda **_: fault.act()
            self.executions[tool.name] += 1
        return function if fault is None else _append_fault(function, fault)

    def assert_writes_once(
        self,
        tool: str,
        arguments: RawArguments = None,
        *,
        effects: Callable[[], int] | None = None,
        repeats: int = 2,
        **options: Unpack[CallOptions],
    ) -> list[Result]:
        """Make a call and repeat it, as a retrying agent would, and assert that it took effect exactly once.

        Args:
            tool: The tool's name.
            arguments: The arguments, as for `Gateway.call`.
            effects: Returns the number of writes in your fake service. By default the executions of the
                tool and its fallbacks are counted, which misses a retry inside the tool.
            repeats: The number of calls after the first.
            **options: The options of `Gateway.call`.

        Returns:
            The result of each call.

        Raises:
            AssertionError: The write did not take effect exactly once.
            RuntimeError: The sandbox is not active.
            ValueError: `repeats` is less than 1.
        """
        __tracebackhide__ = True
        proposal = Proposal(tool, arguments, **options)
        return run_coroutine_sync(self._assert_single_effect(SYNC_RUNTIME, proposal, effects, repeats))

    async def aassert_writes_once(
        self,
        tool: str,
        arguments: RawArguments = None,
        *,
        effects: Callable[[], int] | None = None,
        repeats: int = 2,
        **options: Unpack[CallOptions],
    ) -> list[Result]:
        """The asyncio form of `assert_writes_once`, with the same arguments, result and exceptions."""
        __tracebackhide__ = True
        proposal = Proposal(tool, arguments, **options)
        return await self._assert_single_effect(ASYNC_RUNTIME, proposal, effects, repeats)

    async def _assert_single_effect(
        self, runtime: Runtime, proposal: Proposal, effects: Callable[[], int] | None, repeats: int
    ) -> list[Result]:
        __tracebackhide__ = True
        self._require_active()
        if repeats < 1:
            raise ValueError(f"repeats must be at least 1, not {repeats}")
        count_effects = effects or (lambda: self._count_executions(proposal))
        initial_count = count_effects()
        context = self.gateway.context
        results = [await run_call(CallState(context, runtime, proposal)) for _ in range(1 + repeats)]
        if (effect_count := count_effects() - initial_count) != 1:
            details = "".join(f"\n  {result!r}" for result in results)
            raise AssertionError(
                f"{proposal.tool} took effect {effect_count} times in {len(results)} calls:{details}"
            )
        return results

    def _count_executions(self, proposal: Proposal) -> int:
        """Return the executions of the proposal's tool and of its fallbacks, which write on its behalf."""
        tool = self.gateway.tools.find_governed(proposal.tool, proposal.version)
        names = {proposal.tool}
        for fallback in tool.fallbacks if tool else ():
            names.add(fallback if isinstance(fallback, str) else fallback.definition.name)
        return sum(self.executions[name] for name in names)

    def _require_active(self) -> None:
        if self._exit_stack is None:
            raise RuntimeError("use the sandbox in a `with` block, or through the tool_sandbox fixture")


def _append_fault(function: Callable[..., Any], fault: Fault) -> Callable[..., Any]:
    """Return a function that runs `function` to completion, discards its result and triggers `fault`."""

    async def await_then_trigger(awaitable: Awaitable[Any]) -> Any:
        await awaitable
        return fault.act()

    async def run_async(**arguments: Any) -> Any:
        return await await_then_trigger(function(**arguments))

    def run_sync(**arguments: Any) -> Any:
        value = function(**arguments)
        return await_then_trigger(value) if isawaitable(value) else fault.act()

    return run_async if is_async_callable(function) else run_sync
