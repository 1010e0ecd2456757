"""The records in an idempotency store. Their field names are the stored format, and never change.

The states of a `Write`, with the key's status in parentheses:

    absent or freed -> running -> done      (settled)   the tool's result is final
                               -> freed     (released)  there is proof that nothing was written
                               -> unknown   (held)      the attempt ended, and may have taken effect
                               -> overdue   (held)      the caller stopped waiting; any of the above follows

`Gateway.settle` can also move a `done` record whose result is a failure to `freed`.

`running` and `overdue` records have a lease, which their process renews. An expired lease shows that the
process has died, and does not release the key. Only `done` and `freed` records expire.
"""

import json
import time
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Final, Literal, Self

from toolgauge._gateway.execution.attempt import INVALID_OUTPUT_CODE
from toolgauge._gateway.idempotency.stores.protocol import FORMAT_VERSION, StoreError, check_format_version
from toolgauge._gateway.idempotency.stores.record_names import (
    format_index_name,
    format_write_name,
    hash_key_parts,
)
from toolgauge._gateway.result import OK_STATUSES

WriteState = Literal["running", "overdue", "unknown", "done", "freed"]
LEASED_STATES: Final = ("running", "overdue")
FINAL_STATES: Final = ("done", "freed")


@dataclass(frozen=True, kw_only=True)
class StoredRecord:
    """A dataclass that is stored as a JSON object of its fields."""

    # The JSON that this record was read from, which is the expected value of a compare-and-swap.
    stored_text: str = field(default="", compare=False, repr=False)

    def to_json(self) -> str:
        """Return the record as the JSON text that a store holds."""
        data = {name: value for name, value in vars(self).items() if name != "stored_text"}
        return json.dumps({**data, "format": FORMAT_VERSION})

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Return the record in `text`. Raise `StoreError` if it is corrupt or has a newer format."""
        try:
            data = json.loads(text)
            check_format_version(data["format"])
            values = {member.name: data[member.name] for member in fields(cls) if member.name in data}
            return cls(stored_text=text, **values)
        except (ValueError, TypeError, KeyError) as error:
            raise StoreError(f"cannot deserialize {cls.__name__} record: {type(error).__name__}") from error


@dataclass(frozen=True, kw_only=True)
class IndexEntry(StoredRecord):
    """Maps a business key and arguments to the key whose result they replay."""

    key: str
    owner: str  # Unique to each claim, so a precondition on this entry detects a reuse of `key`.


@dataclass(frozen=True, kw_only=True)
class Write(StoredRecord):
    """The record of one idempotency key, as `Gateway.unsettled` returns it.

    Attributes:
        scope: The hash of the service and the environment.
        tenant: The run's tenant.
        tool: The tool's name.
        key: The idempotency key.
        business_key: The call's business key, if the tool declares one.
        run_id: The id of the run that made the call.
        fingerprint: The hash of the arguments.
        owner: The random id of the call that claimed the key.
        state: `running`, `overdue`, `unknown`, `done` or `freed`.
        claimed_at: The Unix time at which the key was claimed.
        active_until: The Unix time at which the lease expires, or at which the attempt ended.
        answer: The serialized result that repeats receive, once the key is settled.
        settled_by: Who or what resolved an unknown outcome.
        may_be_fallback: Whether a fallback may have made the write, which `confirm` would not find.
        has_proof: Whether the key was released on proof that nothing was written.
        timed_out: Whether an attempt under this key timed out, in this call or an earlier one.
    """

    scope: str
    tenant: str | None
    tool: str
    key: str
    business_key: str | None
    run_id: str | None
    fingerprint: str = field(repr=False)
    owner: str = field(repr=False)
    state: WriteState
    claimed_at: float
    active_until: float
    answer: dict[str, Any] | None = field(default=None, repr=False)
    settled_by: str | None = None
    may_be_fallback: bool = False
    has_proof: bool = False
    timed_out: bool = False

    @property
    def name(self) -> str:
        """The record's name in the store."""
        return format_write_name(self.scope, self.tenant, self.tool, self.key)

    @property
    def label(self) -> str:
        """The label that lists the record, with others of its business key, until it is final."""
        return format_write_label_prefix(self.scope) + hash_key_parts(
            self.tenant, self.tool, self.business_key
        )

    @property
    def index_name(self) -> str | None:
        """The name of the record's `IndexEntry`, or None if it has no business key."""
        if self.business_key is None:
            return None
        return format_index_name(self.scope, self.tenant, self.tool, self.business_key, self.fingerprint)

    @property
    def started_at(self) -> datetime:
        """`claimed_at` as a UTC datetime."""
        return datetime.fromtimestamp(self.claimed_at, UTC)

    @property
    def is_failure(self) -> bool:
        """Whether the key is settled with a failure as its result."""
        return self.answer is not None and self.answer["status"] not in OK_STATUSES

    @property
    def has_invalid_output(self) -> bool:
        """Whether the write took effect, and failed only the validation of its output."""
        return self.answer is not None and self.answer["error_code"] == INVALID_OUTPUT_CODE

    @property
    def is_running(self) -> bool:
        """Whether a live process is still executing the tool."""
        return self.state in LEASED_STATES and time.time() < self.active_until

    @property
    def is_unknown(self) -> bool:
        """Whether the write may have taken effect, and no caller is waiting for its result."""
        return self.state in ("overdue", "unknown") or (self.state == "running" and not self.is_running)


def format_write_label_prefix(scope_id: str) -> str:
    """Return the prefix of the labels of all writes in a scope."""
    return f"write/{scope_id}/"
