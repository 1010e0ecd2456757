"""The key layout of a Redis store, and its numbered migrations.

Redis has no rollback, and one long script would block the server. So a migration is a series of atomic,
idempotent steps. `MIGRATION_KEY` marks it as unfinished, and every opener completes it before any other use.
"""

import json
from collections.abc import Callable
from typing import Any, Final

from toolgauge._gateway.idempotency.stores.format_2 import derive_records
from toolgauge._gateway.idempotency.stores.protocol import StoreError, check_format_version

FORMAT_KEY: Final = "toolgauge:format"
MIGRATION_KEY: Final = "toolgauge:migration"
# A record is a hash with the fields `value` and `label`.
RECORD_PREFIX: Final = "toolgauge:record:"
# A sorted set of "<label> <key>", which is read by prefix.
LABELS_KEY: Final = "toolgauge:record-labels"

_FORMAT_1_PREFIX: Final = "toolgauge:"
_FORMAT_1_LABELS_KEY: Final = "toolgauge:labels"
_SAVED_LABELS_KEY: Final = "toolgauge:migration-labels"
_SCAN_BATCH_SIZE: Final = 500

_BEGIN_MIGRATION_SCRIPT: Final = """
if (redis.call('GET', KEYS[1]) or '') == ARGV[1] and redis.call('EXISTS', KEYS[2]) == 0 then
  redis.call('MSET', KEYS[1], ARGV[2], KEYS[2], ARGV[2])
end
"""
_FINISH_MIGRATION_SCRIPT: Final = (
    "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"
)

# A format 1 process checks the format only when it connects, and its claims would bypass the index.
# Each of its claims adds to its sorted set of labels, so a string under that key makes them all fail.
_BLOCK_FORMAT_1_SCRIPT: Final = """
local key_type = redis.call('TYPE', KEYS[1]).ok
if key_type == 'zset' then redis.call('RENAME', KEYS[1], KEYS[2]) end
if key_type ~= 'string' then redis.call('SET', KEYS[1], 'format 2: upgrade toolgauge') end
"""
_READ_RECORDS_SCRIPT: Final = """
local records = {}
for index, key in ipairs(KEYS) do records[index] = redis.call('HMGET', key, 'value', 'label') end
return records
"""
# KEYS: migration marker, saved labels, new labels, then the format 1 records.
_MOVE_RECORDS_SCRIPT: Final = """
if redis.call('GET', KEYS[1]) ~= '2' then return end
local function add_label(label, key)
  if label ~= '' then redis.call('ZADD', KEYS[3], 0, label .. ' ' .. key) end
end
for index, move in ipairs(cjson.decode(ARGV[1])) do
  local source = KEYS[index + 3]
  local value, label = unpack(redis.call('HMGET', source, 'value', 'label'))
  -- A claim that the saved labels lack was blocked, so its tool never ran.
  local is_blocked = label and label ~= '' and value:find('"state": "running"', 1, true)
    and not redis.call('ZSCORE', KEYS[2], label .. ' ' .. source)
  if is_blocked or redis.call('EXISTS', move.destination) == 1 then
    redis.call('DEL', source)
  elseif label then
    local ttl = redis.call('PTTL', source)
    for _, derived in ipairs(move.derived) do
      if derived.priority > tonumber(redis.call('HGET', derived.key, 'priority') or -1) then
        redis.call('HSET', derived.key, 'value', derived.value, 'label', derived.label,
          'priority', derived.priority)
        add_label(derived.label, derived.key)
        if derived.expires and ttl >= 0 then redis.call('PEXPIRE', derived.key, ttl)
        else redis.call('PERSIST', derived.key) end
      end
    end
    add_label(label, move.destination)
    redis.call('RENAME', source, move.destination)
  end
end
"""


def _migrate_to_format_2(client: Any) -> None:
    client.eval(_BLOCK_FORMAT_1_SCRIPT, 2, _FORMAT_1_LABELS_KEY, _SAVED_LABELS_KEY)
    prefixes = (f"{_FORMAT_1_PREFIX}key:", f"{_FORMAT_1_PREFIX}approval:")
    cursor = None
    while cursor != 0:
        cursor, keys = client.scan(cursor or 0, match=f"{_FORMAT_1_PREFIX}[ka]*", count=_SCAN_BATCH_SIZE)
        if keys := [key for key in keys if key.startswith(prefixes)]:
            _move_records(client, keys)
    client.delete(_SAVED_LABELS_KEY)


def _move_records(client: Any, keys: list[str]) -> None:
    moves = []
    for key, (value, label) in zip(keys, client.eval(_READ_RECORDS_SCRIPT, len(keys), *keys), strict=True):
        name = key.removeprefix(_FORMAT_1_PREFIX)
        derived = [
            {
                "key": RECORD_PREFIX + record.name,
                "value": record.value,
                "label": record.label or "",
                "expires": record.expires_with_source,
                "priority": record.priority,
            }
            for record in derive_records(name, value or "", label)
        ]
        moves.append({"destination": RECORD_PREFIX + name, "derived": derived})
    script_keys = [MIGRATION_KEY, _SAVED_LABELS_KEY, LABELS_KEY, *keys]
    client.eval(_MOVE_RECORDS_SCRIPT, len(script_keys), *script_keys, json.dumps(moves))


# By the format that each produces. A released migration never changes.
MIGRATIONS: dict[int, Callable[[Any], None]] = {2: _migrate_to_format_2}


def apply_migrations(client: Any) -> None:
    """Run or resume the pending migrations. Raise `StoreError`, and write nothing, for a newer format."""
    while True:
        format_text, unfinished_version = client.mget(FORMAT_KEY, MIGRATION_KEY)
        try:
            current_format = max(1, int(format_text or 1))  # An empty store needs no format 1 setup.
        except ValueError:
            raise StoreError(f"the Redis key {FORMAT_KEY} must hold a format number") from None
        check_format_version(current_format)
        if unfinished_version is not None:
            MIGRATIONS[int(unfinished_version)](client)
            client.eval(_FINISH_MIGRATION_SCRIPT, 1, MIGRATION_KEY, unfinished_version)
        elif current_format + 1 in MIGRATIONS:
            client.eval(
                _BEGIN_MIGRATION_SCRIPT, 2, FORMAT_KEY, MIGRATION_KEY, format_text or "", current_format + 1
            )
        else:
            return
