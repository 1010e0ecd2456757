"""Parsing the times that options such as `--since` and `--before` accept."""

import re
from datetime import UTC, datetime, timedelta

from toolgauge_collector.errors import ToolgaugeError

_AGE_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def default_to_utc(timestamp: datetime) -> datetime:
    """Return `timestamp` with UTC as its time zone if it has none, and otherwise unchanged."""
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def parse_time(value: datetime | str, option: str) -> datetime:
    """Convert an option's value to a time in UTC.

    Args:
        value: A datetime, an ISO 8601 time, or an age such as `7d`. A time without a zone is in UTC.
        option: The option's name, for the error message.

    Returns:
        A timezone-aware datetime in UTC.

    Raises:
        ToolgaugeError: `value` is in none of these forms, or is out of range.
    """
    try:
        if isinstance(value, str):
            if age := re.fullmatch(r"(\d+)([mhdw])", value):
                return datetime.now(UTC) - timedelta(**{_AGE_UNITS[age[2]]: int(age[1])})
            value = datetime.fromisoformat(value)
        return default_to_utc(value).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ToolgaugeError(
            f"Can't read {option} {value!r}. Give a time such as 2027-01-02 or 2027-01-02T09:30:00Z, "
            "or an age such as 90m, 24h, 7d or 2w."
        ) from None
