"""Exceptions whose message is meant to be shown to the user."""


class ToolgaugeError(Exception):
    """Invalid usage or input. The command prints the message and exits with code 2."""


class QueryError(ToolgaugeError):
    """A SQL statement was rejected, failed or timed out."""


class OutdatedSchemaError(ToolgaugeError):
    """A database that was opened read-only needs migrations."""


class VersionMismatchError(ToolgaugeError):
    """A client and a collector have different schema versions."""


class UnavailableError(ToolgaugeError):
    """The database or its collector is temporarily unavailable. The operation can be retried."""


class LockedError(UnavailableError):
    """Another process holds the lock on the database file."""


class CollectorGoneError(UnavailableError):
    """The collector at a URL has stopped or restarted, or another server now has its address."""
