"""The records that format 2 adds, derived from those of format 1. Both stores' migrations use this."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from toolgauge._gateway.idempotency.stores.record_names import (
    SCOPE_LABEL,
    format_index_name,
    format_scope_name,
)


class DerivedRecord(NamedTuple):
    name: str
    value: str
    label: str | None
    expires_with_source: bool
    # Format 1 let several keys share a business key and arguments. The highest priority is indexed.
    priority: float


def derive_records(name: str, value: str, label: str | None) -> Iterator[DerivedRecord]:
    """Yield the scope and the index entry of one format 1 record."""
    if name.startswith("approval:") and label:
        yield _derive_scope(label.removeprefix("approval/"))
    elif name.startswith("key:"):
        try:
            write = json.loads(value)
            records = [_derive_scope(write["scope"])]
            if write["business_key"] is not None and write["state"] != "freed":
                parts = [write[part] for part in ("scope", "tenant", "tool", "business_key", "fingerprint")]
                entry = json.dumps({"key": write["key"], "owner": write["owner"], "format": 2})
                answer = write["answer"]
                # A success, then an unsettled write, then a failure; within each, the latest.
                rank = 1 if answer is None else 2 if answer["status"] in ("success", "degraded") else 0
                priority = rank * 1e10 + write["claimed_at"]
                records.append(DerivedRecord(format_index_name(*parts), entry, None, True, priority))
        except (ValueError, TypeError, KeyError):
            return  # A corrupt record is left unchanged, and blocks only its own key.
        yield from records


def _derive_scope(scope_id: str) -> DerivedRecord:
    value = json.dumps({"id": scope_id, "format": 2})
    return DerivedRecord(format_scope_name(scope_id), value, SCOPE_LABEL, False, 0)
