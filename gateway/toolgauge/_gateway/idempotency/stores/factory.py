"""Creating the store that the `store` argument of `Gateway` names."""

import os

from toolgauge._gateway.idempotency.stores.protocol import KeyValueStore


def open_store(path_or_url: str | os.PathLike[str]) -> KeyValueStore:
    """Return a store that connects on first use, so that an agent can start and read while it is down."""
    location = os.fspath(path_or_url)
    scheme, separator, _ = location.partition("://")
    if separator and scheme in ("redis", "rediss", "unix"):
        try:
            from toolgauge._gateway.idempotency.stores.redis import RedisStore
        except ModuleNotFoundError as error:
            raise ImportError('A Redis store needs its client: pip install "toolgauge[redis]"') from error
        return RedisStore(location)
    if separator or not location.strip():
        # The rest of a URL may contain a password.
        description = f"a {scheme}:// URL" if separator else repr(location)
        raise ValueError(f"store must be the path of a SQLite file, or a redis:// URL, not {description}")

    from toolgauge._gateway.idempotency.stores.sqlite import SQLiteStore

    return SQLiteStore(location)
