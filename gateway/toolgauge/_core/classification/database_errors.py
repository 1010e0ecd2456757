"""Classifying a database driver's exception, by its SQLSTATE, error number or message."""

import re
from typing import Final, NamedTuple

from toolgauge._core.classification.failure import get_class_names, get_package_name


class DatabaseErrorInfo(NamedTuple):
    """The fields of `Failure` that a database error determines."""

    transient: bool
    request_refused: bool


# The statement was never sent, or its transaction was rolled back.
_UNAVAILABLE: Final = DatabaseErrorInfo(transient=True, request_refused=True)
_REJECTED: Final = DatabaseErrorInfo(transient=False, request_refused=True)
# The statement may have committed, or its transaction may still be open.
_INTERRUPTED: Final = DatabaseErrorInfo(transient=True, request_refused=False)

# Keyed by SQLSTATE or by its two-character class.
_SQLSTATE_ERRORS: Final = {
    **dict.fromkeys(("08001", "08004", "40001", "40P01", "53300", "55P03", "57P03"), _UNAVAILABLE),
    **dict.fromkeys(("08", "40003", "57P01", "57P02", "57P05"), _INTERRUPTED),
    **dict.fromkeys(("22", "23", "28", "42"), _REJECTED),
}
_MYSQL_PACKAGES: Final = {"pymysql", "MySQLdb", "mysql", "asyncmy"}
_MYSQL_ERRORS: Final = {
    **dict.fromkeys((1040, 1213, 2002, 2003, 2005), _UNAVAILABLE),
    **dict.fromkeys((1053, 1205, 2006, 2013, 2055, 4031), _INTERRUPTED),
    **dict.fromkeys((1044, 1045, 1049), _REJECTED),
}
# A COMMIT that fails with SQLITE_BUSY leaves its transaction open, so a later COMMIT may still apply it.
_SQLITE_ERRORS: Final = {"BUSY": _INTERRUPTED, "LOCKED": _INTERRUPTED, "CANTOPEN": _REJECTED}

# libpq gives no SQLSTATE for a failure to connect, and redis-py uses one class for every connection error.
_POSTGRES_CONNECT_ERROR_PATTERN: Final = re.compile(
    r"connection (?:failed|is bad|timeout expired|to server (?:at|on) )"
    r"|failed to resolve host|could not (?:connect to server|translate host name)"
)
_POSTGRES_LOGIN_ERROR_PATTERN: Final = re.compile(
    r"authentication failed|does not exist|pg_hba\.conf|no password"
)
_REDIS_CONNECT_ERROR_PATTERN: Final = re.compile(r"(?:Error(?: \S+)?|Timeout) connecting to ")


def classify_database_error(error: BaseException) -> DatabaseErrorInfo | None:
    """Return None if `error` is not from a database driver, or has no known meaning."""
    class_names, package = get_class_names(error), get_package_name(error)
    if {"IntegrityError", "DatabaseError"} <= class_names:
        return _REJECTED
    if package in _MYSQL_PACKAGES:
        error_number = error.args[0] if error.args else None
        return _MYSQL_ERRORS.get(error_number) if isinstance(error_number, int) else None
    if isinstance(sqlstate := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None), str):
        return _SQLSTATE_ERRORS.get(sqlstate) or _SQLSTATE_ERRORS.get(sqlstate[:2])
    if package in ("psycopg", "psycopg2") and "OperationalError" in class_names:
        if not _POSTGRES_CONNECT_ERROR_PATTERN.match(message := str(error)):
            return _INTERRUPTED
        return _REJECTED if _POSTGRES_LOGIN_ERROR_PATTERN.search(message) else _UNAVAILABLE
    if isinstance(error_name := getattr(error, "sqlite_errorname", None), str):
        return _SQLITE_ERRORS.get(error_name.removeprefix("SQLITE_").partition("_")[0])
    if package == "redis" and _REDIS_CONNECT_ERROR_PATTERN.match(str(error)):
        return _UNAVAILABLE
    if package == "sqlalchemy" and "TimeoutError" in class_names:  # The pool had no free connection.
        return _UNAVAILABLE
    return _INTERRUPTED if getattr(error, "connection_invalidated", None) is True else None


def is_invalid_data_error(error: BaseException) -> bool:
    """Return whether `error` is a constraint violation or a data exception, which the values caused."""
    class_names = get_class_names(error)
    if "DatabaseError" in class_names and not class_names.isdisjoint(("IntegrityError", "DataError")):
        return True
    try:
        return str(getattr(error, "sqlstate", "")).startswith(("22", "23"))
    except Exception:  # Its `__getattr__` raises something other than AttributeError.
        return False
