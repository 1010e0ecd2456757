"""Rate-limited logging of the SDK's own errors, which are never raised into the application."""

import logging
import time
from typing import Final

logger = logging.getLogger("toolgauge")

_MIN_LOG_INTERVAL_SECONDS: Final = 60
# Message template -> the monotonic time at which it was last logged.
_last_logged: dict[str, float] = {}


def log_warning(message: str, *args: object, exc_info: bool = False) -> None:
    """Log the template `message` at most once a minute, whatever its `args`."""
    now = time.monotonic()
    if message not in _last_logged or now - _last_logged[message] >= _MIN_LOG_INTERVAL_SECONDS:
        _last_logged[message] = now
        logger.warning(message, *args, exc_info=exc_info)


def log_internal_error() -> None:
    """Log the exception that is being handled."""
    log_warning("toolgauge could not record an event; the agent is unaffected", exc_info=True)
