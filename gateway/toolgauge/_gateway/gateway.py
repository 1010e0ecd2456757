"""`Gateway`: the public interface for registering tools and making governed calls."""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Final, TypedDict, TypeVar, Unpack, overload

from toolgauge._core.truncation import to_bounded_text
from toolgauge._gateway.approvals.records import Approval
from toolgauge._gateway.approvals.repository import ApprovalRepository
from toolgauge._gateway.concurrency.runtime import ASYNC_RUNTIME, SYNC_RUNTIME, run_coroutine_sync
from toolgauge._gateway.context import GatewayContext
from toolgauge._gateway.idempotency.lease import LeaseRenewer
from toolgauge._gateway.idempotency.records import Write
from toolgauge._gateway.idempotency.repository import IdempotencyRepository
from toolgauge._gateway.idempotency.settlement import list_unknown_writes, settle_key
from toolgauge._gateway.idempotency.stores.factory import open_store
from toolgauge._gateway.pipeline.runner import check_call, run_call
from toolgauge._gateway.pipeline.state import CallState
from toolgauge._gateway.policy.authorization import AllowList
from toolgauge._gateway.result import CallFailed, Proposal, Result
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.governed_tool import GovernedTool, get_wrapped_tool, mark_wrapper
from toolgauge._gateway.tools.json_definition import parse_json_definition
from toolgauge._gateway.tools.options import ApprovalLevel, ToolOptions, require_positive
from toolgauge._gateway.tools.registry import ToolRegistry
from toolgauge._tracing.observe import is_observe_wrapper

F = TypeVar("F", bound=Callable[..., Any])
RawArguments = Mapping[str, Any] | str | None

_DEFAULT_KEY_TTL_SECONDS: Final = 7 * 24 * 3600.0


class CallOptions(TypedDict, total=False):
    """The keyword arguments of `Gateway.call`. `Proposal` documents each one."""

    reason: str | None
    expected_outcome: str | None
    risk_level: str | None
    idempotency_key: str | None
    version: str | None
    call_id: str | None
    step_id: str | None
    priority: int


class Gateway:
    """Governs tool calls: checks each call, runs a write at most once per key, and emits one event.

    Args:
        store: Where idempotency keys and approvals are stored: the path of a SQLite file (one host), a
            `redis://` URL (several hosts) or `":memory:"` (tests). Write tools require it.
        allow: Glob patterns of the tools that may be called, or a function that returns them for a run.
            Defaults to every tool.
        max_steps: The maximum number of calls in one run, or None for no limit.
        max_repeats: The maximum number of recent identical calls in one run, or None for no limit.
        keep_keys_for: The seconds for which a settled key is kept. Defaults to 7 days.
        lease: The seconds without a lease renewal after which a running write's outcome is unknown.
        service: The service that keys belong to. Defaults to the one passed to `setup`.
        environment: The environment that keys belong to. Defaults to the one passed to `setup`.

    Attributes:
        tools: A read-only mapping from each tool's name to its latest `Tool` definition.

    Raises:
        ValueError: `store` is neither a path nor a Redis URL, or a limit is not positive.
        ImportError: `store` is a Redis URL, and the `redis` extra is not installed.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        allow: AllowList | None = None,
        max_steps: int | None = 1000,
        max_repeats: int | None = 5,
        keep_keys_for: float = _DEFAULT_KEY_TTL_SECONDS,
        lease: float = 10.0,
        service: str | None = None,
        environment: str | None = None,
    ) -> None:
        require_positive(
            max_steps=max_steps, max_repeats=max_repeats, keep_keys_for=keep_keys_for, lease=lease
        )
        self.tools = ToolRegistry(has_store=store is not None)
        # Without a store there are no writes, but a read may still need an approval.
        key_value_store = open_store(":memory:" if store is None else store)
        # For toolgauge's own packages. It is not part of the public API.
        self.context = GatewayContext(
            tools=self.tools,
            allow=allow if allow is None or callable(allow) or isinstance(allow, str) else tuple(allow),
            repository=IdempotencyRepository(key_value_store, keep_keys_for),
            lease_renewer=LeaseRenewer(lease),
            approvals=ApprovalRepository(key_value_store, keep_keys_for),
            max_steps=max_steps,
            max_repeats=max_repeats,
            service=service,
            environment=environment,
        )

    @property
    def allow(self) -> AllowList | None:
        """The allow-list, or None if every tool may be called."""
        return self.context.allow

    @allow.setter
    def allow(self, allow: AllowList | None) -> None:
        self.context.allow = allow

    @property
    def max_steps(self) -> int | None:
        """The `max_steps` argument. A new value applies to the runs that have made no call yet."""
        return self.context.max_steps

    @max_steps.setter
    def max_steps(self, max_steps: int | None) -> None:
        self.context.max_steps = max_steps

    @property
    def max_repeats(self) -> int | None:
        """The `max_repeats` argument. A new value applies to the runs that have made no call yet."""
        return self.context.max_repeats

    @max_repeats.setter
    def max_repeats(self, max_repeats: int | None) -> None:
        self.context.max_repeats = max_repeats

    @overload
    def tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, function: str | None = None, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Register a function as a tool. Use it as a decorator, with or without arguments.

        Args:
            function: The function. In the decorator form, this may be the tool's name.
            **options: The tool's options, which `Tool` documents.

        Returns:
            A wrapper with the function's signature. Calling it makes a governed call, and returns the
            value or raises `CallFailed`. Without a function, a decorator that returns the wrapper.

        Raises:
            TypeError: `function` cannot be a tool, or an option is unknown or has the wrong type.
            ValueError: An option is invalid, this version is already registered, or the tool is a write
                and the gateway has no store.
        """
        if isinstance(function, str):
            function, options["name"] = None, function
        if function is None:
            return lambda function: self.tool(function, **options)
        return self._create_wrapper(self.tools.register(Tool(_unwrap_instrumented(function), **options)))

    def register(
        self, definition: Mapping[str, Any] | str, function: F, /, **options: Unpack[ToolOptions]
    ) -> F:
        """Register a function as a tool that is defined in JSON.

        Args:
            definition: A JSON object, as a mapping or as text, with at least `name` and `sideEffect`.
            function: The tool's function.
            **options: Options, as for `tool`, that add to or override `definition`.

        Returns:
            The same wrapper as `tool`.

        Raises:
            TypeError: As for `tool`.
            ValueError: As for `tool`, or `definition` is invalid.
        """
        return self.tool(function, **parse_json_definition(definition, options))

    def _create_wrapper(self, governed_tool: GovernedTool) -> Callable[..., Any]:
        context, tool, signature = self.context, governed_tool.definition, governed_tool.definition.signature
        positional_names = [
            name for name in signature.parameters.positional_names if name not in signature.injected
        ]

        def build_proposal(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Proposal:
            arguments = dict(zip(positional_names, args, strict=False))
            if len(arguments) < len(args) or not arguments.keys().isdisjoint(kwargs):
                raise TypeError(f"{tool.name}() got too many arguments, or multiple values for one")
            arguments |= kwargs
            if signature.aliases:
                arguments = {signature.aliases.get(name, name): value for name, value in arguments.items()}
            return Proposal(tool.name, arguments)

        def call_sync(*args: Any, **kwargs: Any) -> Any:
            state = CallState(context, SYNC_RUNTIME, build_proposal(args, kwargs), governed_tool)
            return _get_value_or_raise(run_coroutine_sync(run_call(state)))

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            state = CallState(context, ASYNC_RUNTIME, build_proposal(args, kwargs), governed_tool)
            return _get_value_or_raise(await run_call(state))

        wrapper = wraps(tool.function)(call_async if tool.is_async else call_sync)
        mark_wrapper(wrapper, governed_tool)
        return wrapper

    def call(self, tool: str, arguments: RawArguments = None, **options: Unpack[CallOptions]) -> Result:
        """Make a governed call of a sync or async tool.

        Args:
            tool: The tool's name.
            arguments: The arguments by name, as a mapping or as JSON text.
            **options: The other fields of `Proposal`, such as `idempotency_key` and `reason`.

        Returns:
            The result. A rejection or a failure of the tool is a result too, not an exception.

        Raises:
            BaseException: Only the caller's own control flow: cancellation, `KeyboardInterrupt`,
                `SystemExit`, or a framework's interrupt or handoff. The event is emitted first.
        """
        proposal = Proposal(tool, arguments, **options)
        return run_coroutine_sync(run_call(CallState(self.context, SYNC_RUNTIME, proposal)))

    async def acall(
        self, tool: str, arguments: RawArguments = None, **options: Unpack[CallOptions]
    ) -> Result:
        """The asyncio form of `call`, with the same arguments, result and exceptions."""
        return await run_call(CallState(self.context, ASYNC_RUNTIME, Proposal(tool, arguments, **options)))

    def execute(self, proposal: Proposal, *, handler: Callable[..., Any] | None = None) -> Result:
        """Make the governed call that a proposal describes.

        Args:
            proposal: The call.
            handler: A function to run in place of the tool's, with the same arguments.

        Returns:
            The result, as for `call`.

        Raises:
            BaseException: As for `call`.
        """
        return run_coroutine_sync(run_call(CallState(self.context, SYNC_RUNTIME, proposal, None, handler)))

    async def aexecute(self, proposal: Proposal, *, handler: Callable[..., Any] | None = None) -> Result:
        """The asyncio form of `execute`, with the same arguments, result and exceptions."""
        return await run_call(CallState(self.context, ASYNC_RUNTIME, proposal, None, handler))

    def check(self, proposal: Proposal) -> Result:
        """Run a call's checks, up to and including idempotency. No tool runs and no event is emitted.

        Args:
            proposal: The call.

        Returns:
            A `success` result if the call would run, and otherwise the result that the call would get.
        """
        return run_coroutine_sync(check_call(CallState(self.context, SYNC_RUNTIME, proposal)))

    async def acheck(self, proposal: Proposal) -> Result:
        """The asyncio form of `check`, with the same argument and result."""
        return await check_call(CallState(self.context, ASYNC_RUNTIME, proposal))

    def pending(self) -> list[Approval]:
        """List the calls that wait for a decision.

        Returns:
            The pending approvals of this service and environment, oldest first.

        Raises:
            StoreError: The store is unavailable.
        """
        return self.context.approvals.list_pending(self.context.get_scope())

    def approve(self, approval_id: str, *, by: str, level: ApprovalLevel = "user") -> None:
        """Approve one exact call. It runs when it is resumed or made again.

        Args:
            approval_id: `Approval.id` or `Result.approval_id`.
            by: The approver's name. The application must authenticate the approver.
            level: The approver's authority, `"user"` or `"admin"`. The application must verify it.

        Raises:
            ValueError: `by` is empty, or `level` is invalid.
            LookupError: The approval does not exist or has expired.
            PermissionError: The call needs a higher `level`, or has been denied.
            StoreError: The store is unavailable.
        """
        self.context.approvals.approve(approval_id, by, level)

    def deny(self, approval_id: str, *, by: str, reason: str | None = None) -> None:
        """Deny one exact call, even if it has been approved. A repeat is rejected with `approval_denied`.

        Args:
            approval_id: `Approval.id` or `Result.approval_id`.
            by: The name of the person who denies it.
            reason: The explanation, which the model sees.

        Raises:
            ValueError: `by` is empty.
            LookupError: The approval does not exist or has expired.
            StoreError: The store is unavailable.
        """
        self.context.approvals.deny(approval_id, by, reason)

    def resume(self, approval_id: str) -> Result:
        """Repeat a call that was interrupted for approval, in the current run and through every check.

        Args:
            approval_id: `Approval.id` or `Result.approval_id`.

        Returns:
            The result, as for `call`. It is `interrupted` again if the approval is still pending.

        Raises:
            LookupError: The approval does not exist or has expired.
            ValueError: An argument was a pydantic secret, and so was not stored.
            StoreError: The store is unavailable.
        """
        return self.execute(self.context.approvals.get(approval_id).to_proposal())

    async def aresume(self, approval_id: str) -> Result:
        """The asyncio form of `resume`, with the same argument, result and exceptions."""
        approval = await ASYNC_RUNTIME.run_blocking(self.context.approvals.get, approval_id)
        return await self.aexecute(approval.to_proposal())

    def unsettled(self) -> list[Write]:
        """List the writes whose outcome is unknown. Their keys are held until they are settled.

        Returns:
            The writes of this service and environment, oldest first.

        Raises:
            StoreError: The store is unavailable.
        """
        return list_unknown_writes(self.context.repository, self.context.get_scope())

    def settle(
        self,
        tool: str,
        key: str,
        *,
        landed: bool,
        by: str,
        value: object = None,
        tenant: object = None,
        force: bool = False,
    ) -> None:
        """Record the real outcome of a write whose key is held, or was settled with a failure.

        Args:
            tool: The tool's name.
            key: The write's idempotency key.
            landed: Whether the write took effect. If so, repeats get `value`. If not, the key is released.
            by: Who determined the outcome.
            value: The result of a write that took effect.
            tenant: The tenant of the run that made the call.
            force: Release the key even if the write is still running, or took effect and failed only the
                validation of its output.

        Raises:
            TypeError: `landed` is not a bool.
            LookupError: The key has no unsettled or failed write.
            RuntimeError: Releasing the key requires `force`.
            StoreError: The store is unavailable.
        """
        if not isinstance(landed, bool):
            raise TypeError(f"landed must be True or False, not {landed!r}")
        settle_key(
            self.context.repository,
            self.context.get_scope(),
            tenant=None if tenant is None else to_bounded_text(tenant),
            tool_name=tool,
            key=str(key),
            result=Result("success", value) if landed else None,
            settled_by=str(by),
            force=force,
        )


def _unwrap_instrumented(function: Any) -> Any:
    """Remove an `observe` or `Gateway.tool` wrapper, which would record each call a second time."""
    return function.__wrapped__ if is_observe_wrapper(function) or get_wrapped_tool(function) else function


def _get_value_or_raise(result: Result) -> Any:
    if result.ok:
        return result.value
    raise CallFailed(result) from result.exception
