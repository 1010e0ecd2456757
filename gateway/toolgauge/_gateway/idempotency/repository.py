"""Reading and updating `Write` records in a store, and finding the record that conflicts with a new write."""

from dataclasses import replace
from typing import Any, NamedTuple

from toolgauge._gateway.idempotency.records import FINAL_STATES, IndexEntry, Write, WriteState
from toolgauge._gateway.idempotency.scopes import REGISTRY_VERSION_NAME, KeyScope, ScopeRegistry
from toolgauge._gateway.idempotency.stores.protocol import KeyValueStore, Precondition


class KeyConflict(NamedTuple):
    """A record that prevents claiming a key."""

    record: Write
    # The record is from a scope that may belong to another application, so it must not be replayed.
    is_ambiguous: bool = False


class AvailableKey(NamedTuple):
    """A key that can be claimed, as long as `precondition` still holds."""

    released_record: Write | None
    precondition: Precondition


class IdempotencyRepository:
    """The `Write` records in `store`. Every method may raise `StoreError`."""

    def __init__(self, store: KeyValueStore, ttl_seconds: float) -> None:
        self.store = store
        self.ttl_seconds = ttl_seconds  # Of a record in a final state.
        self.scopes = ScopeRegistry(store)

    def read(self, name: str) -> Write | None:
        text = self.store.get(name)
        return None if text is None else Write.from_json(text)

    def list_unsettled(self, label_prefix: str) -> list[Write]:
        """Return the records under `label_prefix` that are not in a final state, oldest first."""
        records = map(Write.from_json, self.store.list_by_label_prefix(label_prefix))
        return sorted(records, key=lambda record: record.claimed_at)

    def find_conflict(
        self, scope: KeyScope, write: Write, *, dry_run: bool = False
    ) -> KeyConflict | AvailableKey:
        """Return the record that prevents claiming `write`, or else what the claim must require.

        It looks for the same key, then for the same business key, in `scope` and in every scope that
        overlaps it. Unless `dry_run` is set, it registers `scope` in the store.
        """
        existing_record = self.read(write.name)
        if existing_record is not None and existing_record.state != "freed":
            return KeyConflict(existing_record)
        overlaps = self.scopes.find_overlaps(scope) if dry_run else self.scopes.register(scope)
        expected_values = {REGISTRY_VERSION_NAME: overlaps.registry_version}
        unused_labels: list[str] = []
        for scope_id, is_ambiguous in {scope.id: False, **overlaps.scopes}.items():
            scoped_write, record = write, None
            if scope_id != scope.id:
                scoped_write = replace(write, scope=scope_id)
                record = self.read(scoped_write.name)
                expected_values[scoped_write.name] = record.stored_text if record else None
            if (record is None or record.state == "freed") and (index_name := scoped_write.index_name):
                index_text = expected_values[index_name] = self.store.get(index_name)
                unused_labels.append(scoped_write.label)
                record = self._find_by_business_key(scoped_write, index_text)
            if record is not None and record.state != "freed":
                return KeyConflict(record, is_ambiguous)
        return AvailableKey(existing_record, Precondition(expected_values, unused_labels))

    def _find_by_business_key(self, write: Write, index_text: str | None) -> Write | None:
        """Return the settled write with the same arguments, or else an unsettled one with any arguments."""
        if index_text is not None:
            record = self.read(replace(write, key=IndexEntry.from_json(index_text).key).name)
            # The key may have been released, and then reused for other arguments.
            if record is not None and record.state == "done" and record.index_name == write.index_name:
                return record
        return max(self.list_unsettled(write.label), key=lambda record: record.is_unknown, default=None)

    def replace_record(
        self,
        name: str,
        expected_text: str | None,
        write: Write | None,
        precondition: Precondition | None = None,
    ) -> tuple[bool, str | None]:
        """Store `write` under `name` if the current value is `expected_text`. None means no record.

        Returns:
            Whether the store now holds `write`, and the text that it holds.
        """
        new_text = None if write is None else write.to_json()
        if write is None or write.state in FINAL_STATES:
            index_records = {}
            if write is not None and write.state == "done" and (index_name := write.index_name):
                index_records[index_name] = IndexEntry(key=write.key, owner=write.owner).to_json()
            current_text = self.store.compare_and_swap(
                name, expected_text, new_text, ttl=self.ttl_seconds, extra_records=index_records
            )
        else:
            current_text = self.store.compare_and_swap(
                name, expected_text, new_text, label=write.label, precondition=precondition
            )
        return current_text == new_text, current_text

    def bind_key(self, write: Write, original: Write) -> None:
        """Settle the key of `write` with the result of `original`, so that other arguments cannot use it."""
        previous = self.read(write.name)
        if previous is None or previous.state == "freed":
            expected_text = previous.stored_text if previous else None
            new_text = replace(original, scope=write.scope, key=write.key).to_json()
            self.store.compare_and_swap(write.name, expected_text, new_text, ttl=self.ttl_seconds)

    def settle(self, record: Write, serialized_result: dict[str, Any] | None, settled_by: str) -> bool:
        """Settle the key of `record` with `serialized_result`, or release it if that is None.

        Returns:
            False if the stored record has changed in a way that invalidates the decision.
        """
        is_release = serialized_result is None
        state: WriteState = "freed" if is_release else "done"
        while True:
            has_proof = is_release and not (record.is_running or record.has_invalid_output)
            final_record = replace(
                record, state=state, answer=serialized_result, settled_by=settled_by, has_proof=has_proof
            )
            is_stored, current_text = self.replace_record(record.name, record.stored_text, final_record)
            # A lease renewal cannot undo a write that took effect, but it can invalidate a release.
            if is_stored or is_release or current_text is None:
                return is_stored
            current_record = Write.from_json(current_text)
            if current_record.owner != record.owner or current_record.state in FINAL_STATES:
                return False
            record = current_record
