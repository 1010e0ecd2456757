"""The idempotency steps of one write: claim its key or replay an earlier result, then record the outcome."""

import os
import time
from contextlib import suppress
from functools import partial
from typing import Final

from toolgauge._core.internal_errors import log_warning
from toolgauge._gateway.concurrency import thread_pool
from toolgauge._gateway.concurrency.clock import Clock
from toolgauge._gateway.concurrency.runtime import Runtime
from toolgauge._gateway.execution.attempt import AttemptOutcome, WriteEffect
from toolgauge._gateway.execution.executor import CallExecutor
from toolgauge._gateway.execution.hints import build_result
from toolgauge._gateway.execution.write_progress import mark_effect
from toolgauge._gateway.idempotency.confirmation import call_confirm_function
from toolgauge._gateway.idempotency.lease import KeyClaim, LeaseRenewer
from toolgauge._gateway.idempotency.records import Write
from toolgauge._gateway.idempotency.rejections import (
    create_ambiguous_scope_rejection,
    create_in_flight_rejection,
    create_mismatch_rejection,
    create_missing_key_rejection,
)
from toolgauge._gateway.idempotency.replay import build_replayed_result, serialize_result
from toolgauge._gateway.idempotency.repository import IdempotencyRepository, KeyConflict
from toolgauge._gateway.idempotency.scopes import KeyScope
from toolgauge._gateway.idempotency.stores.protocol import StoreError
from toolgauge._gateway.request import CallRequest
from toolgauge._gateway.result import Result

_MIN_POLL_INTERVAL_SECONDS: Final = 0.005
_MAX_POLL_INTERVAL_SECONDS: Final = 0.2


class IdempotencyHandler:
    """Manages the key of one write. Raises `CallRejectedError` if `request` has no key."""

    def __init__(
        self,
        repository: IdempotencyRepository,
        renewer: LeaseRenewer,
        scope: KeyScope,
        request: CallRequest,
        runtime: Runtime,
        clock: Clock,
    ) -> None:
        if request.key is None:
            raise create_missing_key_rejection(request.tool)
        self._repository, self._scope, self._request = repository, scope, request
        self._runtime, self._clock = runtime, clock
        self.record = Write(
            scope=scope.id,
            tenant=request.tenant,
            tool=request.tool.name,
            key=request.key,
            business_key=request.business_key,
            run_id=request.run.id if request.run else None,
            fingerprint=request.compute_fingerprint(),
            owner=os.urandom(16).hex(),
            state="running",
            claimed_at=0.0,
            active_until=0.0,
            may_be_fallback=bool(request.tool.fallbacks),
        )
        self.claim = KeyClaim(repository, renewer, scope, self.record)

    async def check_key(self, *, should_confirm: bool) -> Result | None:
        """Like `acquire_key`, without claiming the key or waiting for it."""
        find_conflict = partial(self._repository.find_conflict, self._scope, self.record, dry_run=True)
        conflict = await self._runtime.run_blocking(find_conflict)
        if not isinstance(conflict, KeyConflict):
            return None
        if should_confirm and await self._confirm_conflicting_write(conflict):
            return await self.check_key(should_confirm=False)
        if (result := self._replay_result(conflict)) is None:
            raise create_in_flight_rejection(conflict.record, self.record.key)
        return result

    async def acquire_key(self) -> Result | None:
        """Claim the key and return None, or return the replayed result of an earlier call.

        Raises:
            CallRejectedError: The key was used with other arguments, or a conflicting write is unsettled.
            StoreError: The store is unavailable.
        """
        tool, started_at = self._request.tool, self._clock.now()
        poll_interval_seconds = _MIN_POLL_INTERVAL_SECONDS
        has_tried_confirm = False
        while (conflict := await self._runtime.run_blocking(self.claim.acquire)) is not None:
            existing = conflict.record
            if (result := self._replay_result(conflict)) is not None:
                if existing.name != self.record.name and not existing.is_failure:
                    with suppress(StoreError):  # The replay is correct without it.
                        await self._runtime.run_blocking(self._repository.bind_key, self.record, existing)
                return result
            if existing.is_unknown and not has_tried_confirm:
                has_tried_confirm = True
                if await self._confirm_conflicting_write(conflict):
                    continue
            # Wait for a write with the same business key, since its process may have just died.
            is_running_under_other_key = existing.key != self.record.key and not existing.is_unknown
            timeout_seconds = tool.max_wait if is_running_under_other_key else tool.wait_in_flight
            remaining_seconds = started_at + timeout_seconds - self._clock.now()
            if remaining_seconds <= 0 or not existing.is_running:
                raise create_in_flight_rejection(existing, self.record.key)
            wait_seconds = min(poll_interval_seconds, remaining_seconds)
            await self._clock.wait_for_other_calls(self._runtime, wait_seconds)
            poll_interval_seconds = min(2 * poll_interval_seconds, _MAX_POLL_INTERVAL_SECONDS)
        return None

    def _replay_result(self, conflict: KeyConflict) -> Result | None:
        """Return the conflicting write's result, or None if it has none yet."""
        existing = conflict.record
        if existing.key == self.record.key and existing.fingerprint != self.record.fingerprint:
            raise create_mismatch_rejection(self._request.tool)
        if existing.answer is None:
            return None
        if conflict.is_ambiguous:
            raise create_ambiguous_scope_rejection(existing.tool)
        if existing.is_failure:
            self._request.key = existing.key  # The result must name the key that an operator can release.
        mark_effect()
        return build_replayed_result(self._request.tool, existing.answer)

    def record_outcome(self, executor: CallExecutor, result: Result | None) -> None:
        """Store how the call ended. `result` is None if an exception, such as a cancellation, aborted it."""
        if (running_write := executor.running_write) is not None:
            self.claim.transition_to(
                "overdue", may_be_fallback=executor.degrade_reason is not None, timed_out=executor.timed_out
            )

            def record_late_outcome() -> None:
                self._record_late_outcome(executor, running_write.classify_outcome())

            # The job may finish on an event loop, which must not block on the store.
            running_write.job.future.add_done_callback(lambda _: thread_pool.submit(record_late_outcome))
        elif not executor.has_run:
            self.claim.withdraw()
        else:
            self._end_claim(executor, executor.effect, result)

    def _record_late_outcome(self, executor: CallExecutor, outcome: AttemptOutcome) -> None:
        result = build_result(self._request.tool, outcome, outcome.effect, executor.degrade_reason)
        self._end_claim(executor, outcome.effect, result)

    def _end_claim(self, executor: CallExecutor, effect: WriteEffect, result: Result | None) -> None:
        # A fallback that is not declared a write may be one, so its successful result is stored too.
        if result is not None and effect != "unknown" and (effect == "done" or result.ok):
            self.claim.transition_to("done", answer=serialize_result(result))
        else:
            self.claim.transition_to(
                "freed" if effect == "none" else "unknown",
                may_be_fallback=executor.degrade_reason is not None,
                has_proof=effect == "none",
                timed_out=self._has_timed_out(executor),
            )

    def _has_timed_out(self, executor: CallExecutor) -> bool:
        released_record = self.claim.released_record
        return executor.timed_out or (released_record is not None and released_record.timed_out)

    def is_retry_safe(self, executor: CallExecutor) -> bool:
        """Return whether this call ran the write again, and that could not duplicate its effect."""
        released_record = self.claim.released_record
        # The executor retries only where that is safe, but a key may have been released without proof.
        if not (released_record.has_proof if released_record else executor.retry_count > 0):
            return False
        if self.record.business_key is not None or self._request.tool.key_rule is not None:
            return True
        # The same write may have timed out under another key, and proof about this key must not hide that.
        was_settled = released_record is not None and released_record.settled_by is not None
        return self._has_timed_out(executor) or was_settled

    async def confirm_outcome(self) -> Result | None:
        """Resolve this call's unknown outcome. Return its result if `confirm` finds that it took effect."""
        runtime = self._runtime
        result = await call_confirm_function(self._request, self.record.key, runtime, self._clock)
        if not isinstance(result, Result):
            return None
        try:
            record = await runtime.run_blocking(self._repository.read, self.record.name)
            if record is not None and record.owner == self.record.owner and record.is_unknown:
                await runtime.run_blocking(
                    self._repository.settle, record, serialize_result(result), "confirm"
                )
        except StoreError as error:
            log_warning("a confirmed write could not be recorded, and its key stays held: %s", error)
        return result

    async def _confirm_conflicting_write(self, conflict: KeyConflict) -> bool:
        """Try to resolve an earlier call's unknown outcome. Return whether its record has changed."""
        existing = conflict.record
        if (
            conflict.is_ambiguous
            or existing.fingerprint != self.record.fingerprint
            or not existing.is_unknown
        ):
            return False
        # Until `confirm_after` has elapsed, the request may still be in transit or in progress.
        may_still_take_effect = time.time() < existing.active_until + self._request.tool.confirm_after
        result = await call_confirm_function(self._request, existing.key, self._runtime, self._clock)
        if result is None or (result is False and (existing.may_be_fallback or may_still_take_effect)):
            return False
        serialized_result = None if result is False else serialize_result(result)
        await self._runtime.run_blocking(self._repository.settle, existing, serialized_result, "confirm")
        return True
