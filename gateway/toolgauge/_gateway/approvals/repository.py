"""Storing approvals and their decisions, so that any process that shares the store can decide or resume."""

from dataclasses import replace
from typing import Final

from toolgauge._gateway.approvals.records import Approval
from toolgauge._gateway.idempotency.scopes import KeyScope, ScopeRegistry
from toolgauge._gateway.idempotency.stores.protocol import KeyValueStore
from toolgauge._gateway.tools.options import APPROVAL_LEVELS, ApprovalLevel

_MAX_TTL_SECONDS: Final = 24 * 3600.0


class ApprovalRepository:
    """The `Approval` records in `store`. Every method may raise `StoreError`."""

    def __init__(self, store: KeyValueStore, key_ttl_seconds: float) -> None:
        self._store, self._scopes = store, ScopeRegistry(store)
        # An approval that outlived its idempotency key would approve a second write.
        self._ttl_seconds = min(_MAX_TTL_SECONDS, key_ttl_seconds)

    def find(self, approval_id: str) -> Approval | None:
        text = self._store.get(_format_record_name(approval_id))
        return None if text is None else Approval.from_json(text)

    def get(self, approval_id: str) -> Approval:
        """Like `find`, but raise `LookupError` if there is no such approval."""
        if (approval := self.find(approval_id)) is None:
            raise LookupError(f"there is no approval with the id {approval_id!r}; it may have expired")
        return approval

    def add_pending(self, scope: KeyScope, approval: Approval) -> None:
        """Store `approval`, unless one with its id exists."""
        self._scopes.register(scope)
        name, label = _format_record_name(approval.id), _format_pending_label(scope)
        self._store.compare_and_swap(name, None, approval.to_json(), ttl=self._ttl_seconds, label=label)

    def list_pending(self, scope: KeyScope) -> list[Approval]:
        """Return the undecided approvals in `scope`, oldest first."""
        approvals = map(Approval.from_json, self._store.list_by_label_prefix(_format_pending_label(scope)))
        return sorted(approvals, key=lambda approval: approval.requested_at)

    def approve(self, approval_id: str, by: str, level: ApprovalLevel) -> None:
        """See `Gateway.approve`."""
        _validate_approver(by)
        if level not in APPROVAL_LEVELS[1:]:
            raise ValueError(f"level must be 'user' or 'admin', not {level!r}")
        while True:
            approval = self.get(approval_id)
            if APPROVAL_LEVELS.index(level) < APPROVAL_LEVELS.index(approval.level):
                raise PermissionError(f"{approval.tool} requires level={approval.level!r}, not {level!r}")
            if approval.state == "denied":
                raise PermissionError(f"{approval.decided_by} has already denied this call")
            if approval.state == "approved":
                return
            if self._try_update(replace(approval, state="approved", decided_by=str(by), note=None)):
                return

    def deny(self, approval_id: str, by: str, reason: str | None) -> None:
        """See `Gateway.deny`."""
        _validate_approver(by)
        while True:
            approval = self.get(approval_id)
            if self._try_update(replace(approval, state="denied", decided_by=str(by), note=reason)):
                return

    def _try_update(self, approval: Approval) -> bool:
        """Store `approval`, or return False if its record has changed since it was read."""
        name, new_text = _format_record_name(approval.id), approval.to_json()
        current_text = self._store.compare_and_swap(
            name, approval.stored_text, new_text, ttl=self._ttl_seconds
        )
        return current_text == new_text


def _validate_approver(by: str) -> None:
    if not by:
        raise ValueError(f"by must be a non-empty approver name, not {by!r}")


def _format_record_name(approval_id: str) -> str:
    return f"approval:{approval_id}"


def _format_pending_label(scope: KeyScope) -> str:
    return f"approval/{scope.id}"
