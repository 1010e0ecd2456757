"""Executing an admitted call. From the outside in: fallbacks, circuit breaker, retries, limiter, timeout."""

import random
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Final, NamedTuple

from toolgauge._core.classification.failure import Failure
from toolgauge._gateway.concurrency.job import BackgroundJob, is_async_callable
from toolgauge._gateway.concurrency.runtime import Runtime
from toolgauge._gateway.execution.attempt import AttemptOutcome, WriteEffect, classify_attempt
from toolgauge._gateway.execution.context import ExecutionContext
from toolgauge._gateway.execution.fallbacks import create_fallback_request, is_tool_unavailable
from toolgauge._gateway.execution.tool_health import is_tool_failure
from toolgauge._gateway.execution.write_progress import WriteProgress, current_write_progress, mark_effect
from toolgauge._gateway.request import CallRequest
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.options import ApprovalLevel

_MAX_BACKOFF_SECONDS: Final = 5.0
# Agents often seed the `random` module, which would synchronize their retries.
_JITTER_SOURCE: Final = random.SystemRandom()
# Common result types, for which the check for an awaitable is skipped.
_JSON_TYPES: Final = frozenset({dict, list, str, int, float, bool, type(None)})

Handler = Callable[..., Any]


class RunningWrite(NamedTuple):
    """A write attempt that may outlive its caller's timeout or cancellation."""

    job: BackgroundJob
    tool: Tool
    progress: WriteProgress

    def classify_outcome(self) -> AttemptOutcome:
        """Wait for the job, and return its outcome."""
        return classify_attempt(self.tool, *self.job.future.result(), self.progress)


class CallExecutor:
    """Executes one call. The attributes are always current, so they also describe a cancelled call.

    Args:
        priority: The call's priority in the tool's queue.
        handler: Runs in place of the tool's function, but not in place of a fallback's.

    Attributes:
        has_run: Whether any attempt has started.
        effect: The combined effect of a write's attempts.
        running_write: The write attempt that has started and not finished, if it has a timeout.
        approved_level: The level at which the call was approved, which a fallback must not exceed.
    """

    def __init__(
        self, context: ExecutionContext, runtime: Runtime, priority: int, handler: Handler | None
    ) -> None:
        self._context, self._runtime, self._priority, self._handler = context, runtime, priority, handler
        self.retry_count = 0
        self.timed_out = False
        self.has_run = False
        self.effect: WriteEffect = "none"
        self.degrade_reason: str | None = None
        self.running_write: RunningWrite | None = None
        self.approved_level: ApprovalLevel | None = None
        self._is_write_fallback = False

    def execute(self, request: CallRequest) -> Awaitable[AttemptOutcome]:
        """Execute `request`. The outcome is that of the last attempt of the tool, or of a fallback."""
        if request.governed_tool.fallbacks:
            return self._execute_with_fallbacks(request)
        return self._execute_with_breaker(request, self._handler)

    async def _execute_with_fallbacks(self, request: CallRequest) -> AttemptOutcome:
        tool = request.tool
        outcome = await self._execute_with_breaker(request, self._handler)
        if outcome.failure is None or self.effect != "none" or not is_tool_unavailable(tool, outcome):
            return outcome
        retry_count = self.retry_count
        self._is_write_fallback = tool.is_write
        for fallback in request.governed_tool.fallbacks:
            fallback_request = await create_fallback_request(
                self._context, self._runtime, request, fallback, self.approved_level
            )
            if fallback_request is None:
                continue
            fallback_name = fallback_request.tool.name
            self.degrade_reason = f"{tool.name} failed ({outcome.failure.code}); used {fallback_name}"
            fallback_outcome = await self._execute_with_breaker(fallback_request, None)
            self.retry_count = retry_count
            if fallback_outcome.failure is None or self.effect != "none" or fallback_outcome.should_propagate:
                return fallback_outcome
        self.degrade_reason = None
        return outcome

    async def _execute_with_breaker(self, request: CallRequest, handler: Handler | None) -> AttemptOutcome:
        tool, breaker, clock = request.tool, request.governed_tool.state.breaker, self._context.clock
        holds_probe = breaker.is_open
        if holds_probe and (wait_seconds := breaker.acquire_probe(clock.now())):
            failure = Failure("rejected", "circuit_open", "It keeps failing.", retry_after=wait_seconds)
            return AttemptOutcome(None, failure)
        try:
            outcome = await self._execute_with_retries(request, handler, 0 if holds_probe else tool.retries)
            if outcome.failure is None:
                breaker.record_success()
                holds_probe = False
            elif is_tool_failure(tool, outcome):
                breaker.record_failure(clock.now())
                holds_probe = False
            return outcome
        finally:
            if holds_probe:
                breaker.release_probe()

    async def _execute_with_retries(
        self, request: CallRequest, handler: Handler | None, max_retries: int
    ) -> AttemptOutcome:
        tool, clock, runtime = request.tool, self._context.clock, self._runtime
        limiter = request.governed_tool.state.limiter
        remaining_wait_seconds = tool.max_wait
        outcome = None
        for retry_count in range(max_retries + 1):
            if not limiter.try_acquire_slot(queued_at := clock.now()):
                rejection = await limiter.acquire_slot(runtime, clock, self._priority, remaining_wait_seconds)
                if rejection is not None:
                    return outcome or AttemptOutcome(None, rejection)
                remaining_wait_seconds -= clock.now() - queued_at
            self.retry_count = retry_count
            outcome = await self._start_attempt(request, handler)
            if (failure := outcome.failure) is None:
                break
            self.timed_out |= failure.status == "timeout"
            delay_seconds = max(_compute_backoff_seconds(tool, retry_count), failure.retry_after or 0.0)
            if is_rate_limited := failure.status == "rate_limited":
                limiter.pause(clock.now(), delay_seconds)
                if failure.retry_after is None:
                    outcome.failure = failure._replace(retry_after=max(delay_seconds, 1.0))
            is_exhausted = retry_count == max_retries or delay_seconds > remaining_wait_seconds
            if is_exhausted or not self._is_retryable(tool, failure):
                break
            # After a rate limit the call waits in the limiter's queue, where its priority applies.
            if not is_rate_limited:
                remaining_wait_seconds -= delay_seconds
                await clock.sleep(runtime, delay_seconds)
        assert outcome is not None
        return outcome

    def _is_retryable(self, tool: Tool, failure: Failure) -> bool:
        if not failure.transient or self.running_write is not None:
            return False
        return self.effect == "none" or (self.effect == "unknown" and tool.idempotent)

    def _start_attempt(self, request: CallRequest, handler: Handler | None) -> Awaitable[AttemptOutcome]:
        """Run the tool once. The caller has acquired a limiter slot, which the attempt releases."""
        tool = request.tool
        function = handler or tool.function
        if (interceptor := self._context.interceptor) is not None:
            function = interceptor(tool, function)
        self.has_run = True
        # An undeclared tool that replaces a write is presumably a write too, and needs the same proof.
        if tool.is_write or (self._is_write_fallback and tool.declared_side_effect is None):
            return self._invoke_write(request, function)
        return self._invoke_function(request, function, None)

    async def _invoke_write(self, request: CallRequest, function: Handler) -> AttemptOutcome:
        enclosing_progress = current_write_progress.get()
        # After an attempt that may have taken effect, a later one without effect proves nothing.
        progress = WriteProgress(has_effect=self.effect == "unknown")
        self.effect = "unknown"
        current_write_progress.set(progress)
        try:
            outcome = await self._invoke_function(request, function, progress)
            self.effect = outcome.effect
            return outcome
        finally:
            if current_write_progress.get() is progress:
                current_write_progress.set(enclosing_progress)
                if self.effect != "none":
                    mark_effect()  # A nested write is an effect of the write that encloses it.

    async def _invoke_function(
        self, request: CallRequest, function: Handler, progress: WriteProgress | None
    ) -> AttemptOutcome:
        """Call `function` directly or, if the tool has a timeout, as a background job."""
        tool, runtime, job = request.tool, self._runtime, None
        try:
            if tool.timeout is None:
                try:
                    value = function(**request.kwargs)
                    if type(value) not in _JSON_TYPES:
                        value = await runtime.resolve_awaitable(value)
                except Exception as error:
                    return classify_attempt(tool, None, error, progress)
                return classify_attempt(tool, value, None, progress)

            job = BackgroundJob(partial(function, **request.kwargs))
            if progress is not None:
                self.running_write = RunningWrite(job, tool, progress)
            try:
                is_async = tool.is_async if function is tool.function else is_async_callable(function)
                runtime.start_job(job, is_async)
            except RuntimeError as error:
                job = self.running_write = None
                failure = Failure("error", "no_thread", str(error), no_effect=True)
                effect: WriteEffect = "unknown" if progress and progress.has_effect else "none"
                return AttemptOutcome(None, failure, None, effect)
            await runtime.wait_for_future(job.future, tool.timeout)
            if job.future.done():
                self.running_write = None
                return classify_attempt(tool, *job.future.result(), progress)
            failure = Failure("timeout", "timeout", f"No answer in {tool.timeout:g} s.", transient=True)
            return AttemptOutcome(None, failure, None, "none" if progress is None else "unknown")
        finally:
            # A write is not cancelled, so that its late result can be recorded.
            if job is not None and progress is None and not job.future.done():
                job.cancel()
            request.governed_tool.state.limiter.release_slot(job)


def _compute_backoff_seconds(tool: Tool, retry_count: int) -> float:
    """Return an exponential backoff with jitter. The exponent is capped to avoid a float overflow."""
    backoff_seconds = min(tool.backoff * 2.0 ** min(retry_count, 30), _MAX_BACKOFF_SECONDS)
    return backoff_seconds * _JITTER_SOURCE.uniform(0.5, 1)
