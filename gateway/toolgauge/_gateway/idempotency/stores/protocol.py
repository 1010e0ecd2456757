"""The interface that every store implements, and the version of the stored format."""

from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple, Protocol

# Covers the stores' layouts and the records in them. Each store has one migration for each version.
FORMAT_VERSION: Final = 2
# A store that does not respond within this time counts as unavailable.
STORE_TIMEOUT_SECONDS: Final = 5.0


class StoreError(Exception):
    """The gateway's store is unavailable, corrupt, misconfigured, or in a newer format.

    The `Gateway` methods that manage keys and approvals raise it. A tool call does not: its result is
    `rejected`, with the code `store_unavailable`. An update that raised it may still have been applied.
    """


class Precondition(NamedTuple):
    """What a compare-and-swap requires of other records."""

    expected_values: Mapping[str, str | None]  # By record name. None means absent.
    unused_labels: Sequence[str]  # Labels that no record may have.


class KeyValueStore(Protocol):
    """Named text values, each with an optional label and expiry. Every method may raise `StoreError`."""

    def get(self, name: str) -> str | None:
        """Return the value of `name`, or None if it is absent or expired."""

    def compare_and_swap(
        self,
        name: str,
        old: str | None,
        new: str | None,
        *,
        ttl: float | None = None,
        label: str | None = None,
        precondition: Precondition | None = None,
        extra_records: Mapping[str, str] | None = None,
    ) -> str | None:
        """Atomically replace `old` with `new`, where None is no value. Return the value stored afterwards.

        `new` expires after `ttl` seconds, and until then is listed under `label`. Nothing changes unless
        `precondition` holds. `extra_records` are written in the same transaction, with `ttl` and no label.
        """

    def list_by_label_prefix(self, prefix: str) -> list[str]:
        """Return the values whose label, which is ASCII, starts with `prefix`."""


def check_format_version(version: int) -> None:
    """Raise `StoreError` if `version` is newer than `FORMAT_VERSION`."""
    if version > FORMAT_VERSION:
        raise StoreError(
            f"it has format {version}, from a newer toolgauge, and this version supports up to "
            f"{FORMAT_VERSION}. Run `pip install --upgrade toolgauge` and restart this process"
        )
