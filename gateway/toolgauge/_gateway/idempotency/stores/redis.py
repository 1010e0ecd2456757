"""A key-value store on a Redis server, which any number of hosts can share."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Final, TypeVar
from urllib.parse import parse_qsl, urlencode

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from toolgauge._core.internal_errors import log_warning
from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._gateway.idempotency.stores.protocol import (
    FORMAT_VERSION,
    STORE_TIMEOUT_SECONDS,
    Precondition,
    StoreError,
)
from toolgauge._gateway.idempotency.stores.redis_migrations import (
    FORMAT_KEY,
    LABELS_KEY,
    RECORD_PREFIX,
    apply_migrations,
)

T = TypeVar("T")

# A URL parameter that declares the policy of a server whose INFO doesn't report it.
_POLICY_PARAMETER: Final = "maxmemory_policy"
_RECHECK_ERROR: Final = "TOOLGAUGE_RECHECK"

# KEYS: the record, the labels, the format, the precondition's records, the extra records.
# ARGV: seven parameters, a value for each key after the third, the unused labels.
# An absent value is an empty string. The script is idempotent, so the client may retry it.
_COMPARE_AND_SWAP_SCRIPT: Final = f"""
local old, new, ttl, label, format, check_eviction, expected_count = unpack(ARGV, 1, 7)
if redis.call('GET', KEYS[3]) ~= format then return redis.error_reply('{_RECHECK_ERROR} format') end
local current = redis.call('HMGET', KEYS[1], 'value', 'label')
if (current[1] or '') ~= old then return current[1] or '' end
local first_extra = 4 + tonumber(expected_count)
for index = 4, first_extra - 1 do
  if (redis.call('HGET', KEYS[index], 'value') or '') ~= ARGV[index + 4] then return old end
end
for index = #KEYS + 5, #ARGV do
  if redis.call('ZLEXCOUNT', KEYS[2], '[' .. ARGV[index] .. ' ', '(' .. ARGV[index] .. '!') > 0 then
    return old
  end
end
if check_eviction ~= '' then
  local info = redis.pcall('INFO', 'memory')
  local is_safe = type(info) == 'string'
    and (info:find('\\nmaxmemory_policy:noeviction', 1, true) or info:find('\\nmaxmemory:0\\r', 1, true))
  if not is_safe then return redis.error_reply('{_RECHECK_ERROR} eviction') end
end
local function set_expiry(key)
  if ttl ~= '' then redis.call('PEXPIRE', key, ttl) else redis.call('PERSIST', key) end
end
-- Redis tests its memory limit only at a script's first write, which must not be a deletion.
if new ~= '' then redis.call('HSET', KEYS[1], 'value', new, 'label', label)
else redis.call('DEL', KEYS[1]) end
if current[2] and current[2] ~= '' then redis.call('ZREM', KEYS[2], current[2] .. ' ' .. KEYS[1]) end
if new ~= '' and label ~= '' then redis.call('ZADD', KEYS[2], 0, label .. ' ' .. KEYS[1]) end
set_expiry(KEYS[1])
for index = first_extra, #KEYS do
  redis.call('HSET', KEYS[index], 'value', ARGV[index + 4])
  set_expiry(KEYS[index])
end
return new
"""
_READ_LABELED_VALUE_SCRIPT: Final = """
local value = redis.call('HGET', KEYS[1], 'value')
if not value then redis.call('ZREM', KEYS[2], ARGV[1]) end
return value or ''
"""


class RedisStore:
    """A `KeyValueStore` on the Redis server at `url`, which must not evict keys."""

    def __init__(self, url: str) -> None:
        base_url, _, query = url.partition("?")
        parameters = dict(parse_qsl(query))
        self._declared_policy = parameters.pop(_POLICY_PARAMETER, None)
        if self._declared_policy not in (None, "noeviction"):
            raise ValueError(f"{_POLICY_PARAMETER} must be 'noeviction', got {self._declared_policy!r}")
        self._url = f"{base_url}?{urlencode(parameters)}" if parameters else base_url
        self._client = self._create_client()
        self._compare_and_swap_script = self._client.register_script(_COMPARE_AND_SWAP_SCRIPT)
        self._read_labeled_value_script = self._client.register_script(_READ_LABELED_VALUE_SCRIPT)
        self._validated_client: Any = None
        self._reports_policy = True

    def _create_client(self) -> Any:
        pool = redis.BlockingConnectionPool.from_url(
            self._url,
            decode_responses=True,
            timeout=STORE_TIMEOUT_SECONDS,
            socket_timeout=STORE_TIMEOUT_SECONDS,
            socket_connect_timeout=STORE_TIMEOUT_SECONDS,
            # Once, for a connection that went stale in the pool.
            retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
        )
        return redis.Redis.from_pool(pool)  # The client closes the pool when it is collected.

    def get(self, name: str) -> str | None:
        return self._run_operation(lambda client: client.hget(RECORD_PREFIX + name, "value") or None)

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
        expected_values, unused_labels = precondition or Precondition({}, ())
        records = [*expected_values.items(), *(extra_records or {}).items()]
        keys = [RECORD_PREFIX + name, LABELS_KEY, FORMAT_KEY, *(RECORD_PREFIX + key for key, _ in records)]
        ttl_ms = "" if ttl is None else math.ceil(ttl * 1000)

        def run_script(client: Any, check_eviction: bool) -> str | None:
            arguments = [
                old or "",
                new or "",
                ttl_ms,
                label or "",
                FORMAT_VERSION,
                "1" if check_eviction else "",
            ]
            arguments += [len(expected_values), *(value or "" for _, value in records), *unused_labels]
            return self._compare_and_swap_script(keys, arguments, client) or None

        def run_with_validation(client: Any) -> str | None:
            try:
                # Each claim checks the server that it runs on, which covers reconnects and CONFIG SET.
                return run_script(client, precondition is not None and self._reports_policy)
            except redis.ResponseError as error:
                if _RECHECK_ERROR not in str(error):
                    raise
            # This raises the exact error, or passes where only scripts are denied INFO.
            self._validate_server(client)
            return run_script(client, False)

        return self._run_operation(run_with_validation)

    def list_by_label_prefix(self, prefix: str) -> list[str]:
        def read_values(client: Any) -> list[str]:
            entries = client.zrangebylex(LABELS_KEY, f"[{prefix}", f"({prefix}\x7f")
            return [
                self._read_labeled_value_script([entry.partition(" ")[2], LABELS_KEY], [entry], client)
                for entry in entries
            ]

        return [value for value in self._run_operation(read_values) if value]

    def _run_operation(self, operation: Callable[[Any], T], *, retry_on_replica: bool = True) -> T:
        client = self._client
        try:
            if self._validated_client is not client:
                self._validate_server(client)
            return operation(client)
        except (redis.RedisError, OSError) as error:
            # After a failover, pooled connections still reach the old primary; new ones resolve the
            # address again. The pool is replaced, not closed, because other threads may be using it.
            if self._client is client:
                self._client = self._create_client()
            # Redis 6 wraps the error of a script's command in a generic one.
            is_replica = isinstance(error, redis.ReadOnlyError) or "READONLY" in str(error)
            if not (is_replica and retry_on_replica):
                raise StoreError(f"Redis: {shorten_message(str(error))}") from error
        return self._run_operation(operation, retry_on_replica=False)

    def _validate_server(self, client: Any) -> None:
        try:
            info = client.info()
        except redis.ResponseError:
            info = {}
        policy = info.get("maxmemory_policy", self._declared_policy)
        if policy is None:
            raise StoreError(
                "Redis may evict keys: INFO is denied or omits the policy. Grant +info, or verify the "
                f"policy and add ?{_POLICY_PARAMETER}=noeviction to the URL"
            )
        if policy != "noeviction" and info.get("maxmemory") != 0:
            raise StoreError(
                f"Redis may evict keys (maxmemory-policy {policy}), and a forgotten key writes twice. "
                "Set maxmemory-policy to noeviction"
            )
        if info.get("aof_enabled") == 0:
            log_warning("Redis has appendonly off, so a restart forgets its latest idempotency keys")
        apply_migrations(client)
        self._reports_policy, self._validated_client = "maxmemory_policy" in info, client
