"""The names and labels of the records in a store. Stored data depends on them, so they never change."""

import json
from functools import lru_cache
from hashlib import sha256
from typing import Final

SCOPE_LABEL: Final = "scope"


@lru_cache(maxsize=256)  # One write computes the same few hashes several times.
def hash_key_parts(*parts: str | None) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()[:40]


def format_write_name(scope_id: str, tenant: str | None, tool: str, key: str) -> str:
    """Return the name of the `Write` record for one idempotency key."""
    return f"key:{hash_key_parts(scope_id, tenant, tool, key)}"


def format_index_name(
    scope_id: str, tenant: str | None, tool: str, business_key: str, fingerprint: str
) -> str:
    """Return the name of the `IndexEntry` for one business key and one set of arguments."""
    return f"index:{hash_key_parts(scope_id, tenant, tool, business_key, fingerprint)}"


def format_scope_name(scope_id: str) -> str:
    return f"scope:{scope_id}"
