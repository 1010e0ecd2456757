"""The services and environments that share a store, and which of them may be the same application.

A process that has not called `setup()` computes a default scope. Its writes must not repeat those of
the scope that it would have had, so each claim also checks the scopes that overlap its own.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Final, NamedTuple

from toolgauge._gateway.idempotency.records import StoredRecord
from toolgauge._gateway.idempotency.stores.protocol import KeyValueStore
from toolgauge._gateway.idempotency.stores.record_names import SCOPE_LABEL, format_scope_name, hash_key_parts

# Changes with every registration. A claim requires the value that its process last read.
REGISTRY_VERSION_NAME: Final = "scopes-version"
_DEFAULT_SERVICE: Final = "unknown_service"


@dataclass(frozen=True, kw_only=True)
class KeyScope(StoredRecord):
    """The service and environment that keys and approvals belong to. The field names are stored."""

    id: str
    service: str | None = None  # None for a scope from format 1, which stored only `id`.
    environment: str | None = None
    is_environment_from_setup: bool = False
    is_used_without_setup: bool = False
    is_used_with_setup: bool = False
    is_service_from_setup: bool = False
    # Pinned: passed to `Gateway`, so `setup()` does not change it.
    is_service_pinned: bool = False
    is_environment_pinned: bool = False

    def merge_flags(self, stored: "KeyScope") -> "KeyScope":
        """Return this scope with every flag that is set in `stored`, a record with the same `id`."""
        flags: dict[str, Any] = {name: value for name, value in vars(stored).items() if value is True}
        return replace(self, **flags)

    def may_be_overridden_by(self, other: "KeyScope") -> bool:
        """Return whether the `setup()` call of `other` would replace this scope's names from `OTEL_*`."""
        if self.is_used_with_setup or not self.is_used_without_setup:
            return False
        may_get_service = other.is_service_from_setup and not self.is_service_pinned
        may_get_environment = other.is_environment_from_setup and not self.is_environment_pinned
        return (may_get_service or self.service == other.service) and (
            may_get_environment or self.environment == other.environment
        )

    def may_belong_to(self, other: "KeyScope") -> bool:
        """Return whether a process in this scope may be a process of `other` that skipped `setup()`."""
        if self.id == other.id:
            return False
        default_ids = [
            hash_key_parts(_DEFAULT_SERVICE, environment) for environment in (None, other.environment)
        ]
        if self.id in default_ids:
            return True
        if other.service is None:
            return self.service == _DEFAULT_SERVICE
        lacks_environment = self.id == hash_key_parts(other.service, None)
        return lacks_environment and self.is_used_without_setup and other.is_environment_from_setup


@lru_cache(maxsize=64)
def create_scope(
    service: str,
    environment: str | None,
    has_setup: bool,
    is_service_pinned: bool,
    is_environment_pinned: bool,
) -> KeyScope:
    return KeyScope(
        id=hash_key_parts(service, environment),
        service=service,
        environment=environment,
        is_environment_from_setup=has_setup and environment is not None and not is_environment_pinned,
        is_used_without_setup=not has_setup,
        is_used_with_setup=has_setup,
        is_service_from_setup=has_setup and not is_service_pinned,
        is_service_pinned=is_service_pinned,
        is_environment_pinned=is_environment_pinned,
    )


class ScopeOverlaps(NamedTuple):
    registry_version: str | None
    # Scope id -> whether the match is ambiguous, because the default scope fits several named ones,
    # or because the two scopes have conflicting names.
    scopes: Mapping[str, bool]


class ScopeRegistry:
    """The scopes that have used `store`."""

    def __init__(self, store: KeyValueStore) -> None:
        self._store = store
        self._overlaps_by_scope: dict[KeyScope, ScopeOverlaps] = {}

    def list_scopes(self) -> list[KeyScope]:
        return [KeyScope.from_json(text) for text in self._store.list_by_label_prefix(SCOPE_LABEL)]

    def find_overlaps(self, scope: KeyScope) -> ScopeOverlaps:
        """Read the scopes that overlap `scope`, without registering it."""
        version = self._store.get(REGISTRY_VERSION_NAME)
        stored_scopes = {stored.id: stored for stored in self.list_scopes()}
        merged_scope = scope.merge_flags(stored_scopes.pop(scope.id, scope))
        other_scopes = list(stored_scopes.values())

        def is_ambiguous(default_scope: KeyScope) -> bool:
            return sum(map(default_scope.may_belong_to, [scope, *other_scopes])) > 1

        overlaps = dict.fromkeys(
            (other.id for other in filter(scope.may_belong_to, other_scopes)), is_ambiguous(scope)
        )
        overlaps |= {other.id: is_ambiguous(other) for other in other_scopes if other.may_belong_to(scope)}
        for other in other_scopes:
            if merged_scope.may_be_overridden_by(other) or other.may_be_overridden_by(merged_scope):
                overlaps.setdefault(other.id, True)
        return ScopeOverlaps(version, overlaps)

    def register(self, scope: KeyScope) -> ScopeOverlaps:
        """Store `scope` and return its overlaps, which are cached until `invalidate_if_changed`."""
        if (overlaps := self._overlaps_by_scope.get(scope)) is None:
            self._store_scope(scope)
            overlaps = self._overlaps_by_scope[scope] = self.find_overlaps(scope)
        return overlaps

    def invalidate_if_changed(self, scope: KeyScope) -> None:
        cached = self._overlaps_by_scope.get(scope)
        if cached is not None and cached.registry_version != self._store.get(REGISTRY_VERSION_NAME):
            self._overlaps_by_scope.pop(scope, None)

    def _store_scope(self, scope: KeyScope) -> None:
        name = format_scope_name(scope.id)
        text = self._store.get(name)
        while True:
            stored = None if text is None else KeyScope.from_json(text)
            if stored is not None:
                scope = scope.merge_flags(stored)
            if scope == stored:
                return
            version = {REGISTRY_VERSION_NAME: os.urandom(16).hex()}
            text = self._store.compare_and_swap(
                name, text, scope.to_json(), label=SCOPE_LABEL, extra_records=version
            )
