"""An operator's view of the store: listing the writes with an unknown outcome, and settling one."""

from toolgauge._gateway.idempotency.records import Write, format_write_label_prefix
from toolgauge._gateway.idempotency.replay import serialize_result
from toolgauge._gateway.idempotency.repository import IdempotencyRepository
from toolgauge._gateway.idempotency.scopes import KeyScope
from toolgauge._gateway.idempotency.stores.record_names import format_write_name
from toolgauge._gateway.result import Result


def list_unknown_writes(repository: IdempotencyRepository, scope: KeyScope) -> list[Write]:
    """Return the writes of `scope` whose outcome is unknown, oldest first."""
    writes = [
        write
        for scope_id in _list_equivalent_scope_ids(repository, scope)
        for write in repository.list_unsettled(format_write_label_prefix(scope_id))
        if write.is_unknown
    ]
    return sorted(writes, key=lambda write: write.claimed_at)


def settle_key(
    repository: IdempotencyRepository,
    scope: KeyScope,
    *,
    tenant: str | None,
    tool_name: str,
    key: str,
    result: Result | None,
    settled_by: str,
    force: bool,
) -> None:
    """Settle `key` with `result`, or release it if `result` is None. See `Gateway.settle`."""
    scope_ids = _list_equivalent_scope_ids(repository, scope)
    names = [format_write_name(scope_id, tenant, tool_name, key) for scope_id in scope_ids]
    serialized_result = None if result is None else serialize_result(result)
    while True:
        records = filter(None, map(repository.read, names))
        record = next((record for record in records if record.state != "freed"), None)
        if record is None or (record.state == "done" and not record.is_failure):
            raise LookupError(
                f"{tool_name} has no unsettled or failed write under this key for tenant {tenant!r}"
            )
        if result is None and not force:
            if record.has_invalid_output:
                raise RuntimeError(
                    f"this write of {tool_name} took effect and only its output was invalid; "
                    "pass force=True to release its key anyway"
                )
            if record.is_running:
                raise RuntimeError(
                    f"this write of {tool_name} is still running and may take effect; "
                    "pass force=True to release its key anyway"
                )
        if repository.settle(record, serialized_result, settled_by):
            return


def _list_equivalent_scope_ids(repository: IdempotencyRepository, scope: KeyScope) -> list[str]:
    """Return the id of `scope`, then those of the scopes whose keys unambiguously belong to it."""
    overlaps = repository.scopes.find_overlaps(scope).scopes
    return [scope.id, *(scope_id for scope_id, is_ambiguous in overlaps.items() if not is_ambiguous)]
