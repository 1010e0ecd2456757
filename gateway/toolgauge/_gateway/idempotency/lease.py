"""Claiming an idempotency key, and renewing the claim's lease until the write's outcome is stored."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Final

from toolgauge._core.fork_hooks import ProcessLocal
from toolgauge._core.internal_errors import log_warning, logger
from toolgauge._gateway.idempotency.records import FINAL_STATES, LEASED_STATES, Write, WriteState
from toolgauge._gateway.idempotency.repository import IdempotencyRepository, KeyConflict
from toolgauge._gateway.idempotency.scopes import KeyScope
from toolgauge._gateway.idempotency.stores.protocol import StoreError

_RENEWALS_PER_LEASE: Final = 4


class LeaseRenewer(ProcessLocal):
    """Calls each scheduled function periodically, from a thread that exits when none is left."""

    def __init__(self, lease_seconds: float) -> None:
        self.lease_seconds = lease_seconds
        super().__init__()

    def reset_process_state(self) -> None:
        self._lock = threading.Lock()
        self._renewals: set[Callable[[], None]] = set()
        self._is_thread_running = False

    def schedule_renewal(self, renew: Callable[[], None]) -> None:
        with self._lock:
            self._renewals.add(renew)
            if not self._is_thread_running:
                with suppress(RuntimeError):  # No thread can be started. The next claim tries again.
                    threading.Thread(target=self._run_renewals, name="toolgauge-leases", daemon=True).start()
                    self._is_thread_running = True

    def cancel_renewal(self, renew: Callable[[], None]) -> None:
        with self._lock:
            self._renewals.discard(renew)

    def _run_renewals(self) -> None:
        while True:
            time.sleep(self.lease_seconds / _RENEWALS_PER_LEASE)
            with self._lock:
                renewals = list(self._renewals)
                if not renewals:
                    self._is_thread_running = False
                    return
            for renew in renewals:
                renew()


class KeyClaim:
    """One call's claim on the key of `record`. Its methods may be called from any thread, in any order.

    Attributes:
        record: The record to claim the key with, before its timestamps are set.
        released_record: The record that the claim replaced, if the key had been used and released.
    """

    def __init__(
        self, repository: IdempotencyRepository, renewer: LeaseRenewer, scope: KeyScope, record: Write
    ) -> None:
        self._repository, self._renewer, self._scope = repository, renewer, scope
        self.record = record
        self.released_record: Write | None = None
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._target_record: Write | None = record  # What the store should hold.
        self._stored_text: str | None = None  # What the store was last known to hold.
        self._is_acquired = False  # True until the last transition has been stored.
        self._has_ended = False

    def acquire(self) -> KeyConflict | None:
        """Claim the key and return None, or return the conflicting record."""
        with self._lock:
            while not self._has_ended:  # The caller may have been cancelled before this method started.
                lookup = self._repository.find_conflict(self._scope, self.record)
                if isinstance(lookup, KeyConflict):
                    return lookup
                self.released_record = lookup.released_record
                now = time.time()
                lease_end = now + self._renewer.lease_seconds
                self._target_record = replace(self.record, claimed_at=now, active_until=lease_end)
                # Set first: if the store's response is lost, the claim may still have been stored.
                self._is_acquired, self._stored_text = True, self._target_record.to_json()
                expected_text = None if self.released_record is None else self.released_record.stored_text
                self._is_acquired, _ = self._repository.replace_record(
                    self.record.name, expected_text, self._target_record, lookup.precondition
                )
                if self._is_acquired:
                    self._renewer.schedule_renewal(self._renew_lease)
                    break
                self._repository.scopes.invalidate_if_changed(self._scope)
            return None

    def transition_to(self, state: WriteState, **changes: Any) -> None:
        """Store the record with `state` and the field `changes`. Never raises.

        A transition to a state without a lease ends the claim, and later ones are ignored. If the store
        is unavailable, each lease renewal retries the update.
        """
        self._update_target(state, changes)

    def withdraw(self) -> None:
        """End a claim whose tool never ran, and restore the previous record. Never raises."""
        self._update_target(None, {})

    def _update_target(self, state: WriteState | None, changes: dict[str, Any]) -> None:
        if os.getpid() != self._pid:
            return  # A forked child is unwinding its parent's stack.
        with self._lock:
            if self._has_ended or self._target_record is None:
                return
            self._has_ended = state not in LEASED_STATES
            if state is None:
                self._target_record = self.released_record
            else:
                self._target_record = replace(
                    self._target_record, state=state, active_until=time.time(), **changes
                )
            self._sync_to_store()

    def _renew_lease(self) -> None:
        with self._lock:
            self._sync_to_store()

    def _sync_to_store(self) -> None:
        if not self._is_acquired:
            return
        if self._target_record is not None and not self._has_ended:
            lease_end = time.time() + self._renewer.lease_seconds
            self._target_record = replace(self._target_record, active_until=lease_end)
        try:
            self._store_target_record()
            self._is_acquired = not self._has_ended
        except StoreError as error:
            log_warning("an idempotency key could not be updated, and stays held until it can: %s", error)
        if self._is_acquired:
            self._renewer.schedule_renewal(self._renew_lease)
        else:
            self._renewer.cancel_renewal(self._renew_lease)

    def _store_target_record(self) -> None:
        target, name, owner = self._target_record, self.record.name, self.record.owner
        while True:
            is_stored, current_text = self._repository.replace_record(name, self._stored_text, target)
            current = None if is_stored or current_text is None else Write.from_json(current_text)
            if current is not None and (current.owner != owner or current.state in FINAL_STATES):
                # The key was settled or released externally. Only this call's result overrides a release.
                if target is None or target.state != "done" or target.owner != owner:
                    return
                if current.state != "freed":
                    if current.owner != owner:
                        # The key may be personal data, so the run id identifies the write.
                        message = "%s took effect in run %s after its key had been freed and reused"
                        logger.error(message, target.tool, target.run_id)
                    return
            self._stored_text = current_text
            if is_stored:
                return
