"""`Approval`: the stored request for a person's decision on one exact call."""

import time
from dataclasses import dataclass, field
from typing import Any, Final, Literal

from toolgauge._core.digests.hashing import to_canonical_text
from toolgauge._core.truncation import to_bounded_text
from toolgauge._gateway.idempotency.records import StoredRecord
from toolgauge._gateway.idempotency.scopes import KeyScope
from toolgauge._gateway.idempotency.stores.record_names import hash_key_parts
from toolgauge._gateway.request import CallRequest
from toolgauge._gateway.result import Proposal
from toolgauge._gateway.serialization import to_jsonable
from toolgauge._gateway.tools.options import ApprovalLevel

# How pydantic serializes a `SecretStr`.
_PYDANTIC_MASK: Final = '"**********"'


@dataclass(frozen=True, kw_only=True)
class Approval(StoredRecord):
    """A call that needs a person's decision, as `Gateway.pending` returns it.

    Attributes:
        id: The id to pass to `Gateway.approve`, `Gateway.deny` and `Gateway.resume`.
        level: `"user"` or `"admin"`: the authority that the approver needs.
        tool: The tool's name.
        version: The tool's version.
        arguments: The validated arguments that the tool will receive, as JSON data. They are not masked.
        proposed: The arguments before validation, for `Gateway.resume`. None if one was a pydantic secret.
        idempotency_key: The key of a write.
        tenant: The run's tenant.
        user: The run's user.
        run_id: The id of the run that made the call.
        call_id: The id of the interrupted call.
        reason: The proposal's `reason`.
        expected_outcome: The proposal's `expected_outcome`.
        risk_level: The proposal's `risk_level`.
        requested_at: The Unix time of the request.
        state: `pending`, `approved` or `denied`.
        decided_by: Who approved or denied the call.
        note: The reason for a denial.
    """

    # The field names are the stored format, and never change.
    id: str
    level: ApprovalLevel
    tool: str
    version: str
    arguments: dict[str, Any]
    proposed: dict[str, Any] | None = field(repr=False)
    idempotency_key: str | None
    tenant: str | None
    user: str | None
    run_id: str | None
    call_id: str | None
    reason: str | None
    expected_outcome: str | None
    risk_level: str | None
    requested_at: float
    state: Literal["pending", "approved", "denied"] = "pending"
    decided_by: str | None = None
    note: str | None = None

    def to_proposal(self) -> Proposal:
        """Return the proposal that repeats the call.

        Raises:
            ValueError: An argument was a pydantic secret, and so was not stored.
        """
        if self.proposed is None:
            raise ValueError(f"{self.tool} was given a secret, which is not stored: make the same call again")
        return Proposal(
            self.tool,
            self.proposed,
            version=self.version,
            idempotency_key=self.idempotency_key,
            call_id=self.call_id,
            reason=self.reason,
            expected_outcome=self.expected_outcome,
            risk_level=self.risk_level,
        )


def create_approval(
    scope: KeyScope, request: CallRequest, proposal: Proposal, call_id: str | None, level: ApprovalLevel
) -> Approval:
    """Return a pending approval for `request`. Repeats of the same call get the same `id`."""
    tool, run = request.tool, request.run
    user = _to_optional_text(run.injected.get("user")) if run else None
    run_id = run.id if run else None
    fingerprint = request.compute_fingerprint()
    # An approval covers a write under one key, or a read within one run.
    key_or_run_id = request.key if tool.is_write else run_id
    return Approval(
        id=hash_key_parts(
            scope.id, request.tenant, user, tool.name, tool.version, level, fingerprint, key_or_run_id
        ),
        level=level,
        tool=tool.name,
        version=tool.version,
        arguments=to_jsonable(request.arguments),
        proposed=_serialize_raw_arguments(request.raw_arguments),
        idempotency_key=request.key,
        tenant=request.tenant,
        user=user,
        run_id=run_id,
        call_id=_to_optional_text(call_id),
        reason=_to_optional_text(proposal.reason),
        expected_outcome=_to_optional_text(proposal.expected_outcome),
        risk_level=_to_optional_text(proposal.risk_level),
        requested_at=time.time(),
    )


def _serialize_raw_arguments(raw_arguments: dict[str, Any]) -> dict[str, Any] | None:
    """Return None if serialization masks a pydantic secret, since a resumed call would send the mask."""
    data: dict[str, Any] = to_jsonable(raw_arguments)
    return data if _count_masks(data) <= _count_masks(raw_arguments) else None


def _count_masks(arguments: dict[str, Any]) -> int:
    return (to_canonical_text(arguments) or "").count(_PYDANTIC_MASK)


def _to_optional_text(value: object) -> str | None:
    return None if value is None else to_bounded_text(value)
