"""The read token that protects the dashboard, and the signed cookie of a user who has signed in with it."""

import hashlib
import os

from itsdangerous import TimestampSigner

SESSION_MAX_AGE_SECONDS = 7 * 24 * 3600


def get_read_token() -> str:
    """Return the token that users sign in with, or "" if the dashboard requires none."""
    return os.environ.get("TOOLGAUGE_DASHBOARD_TOKEN", "")


def create_session_cookie() -> str:
    """Return a cookie value that is timestamped and signed with the read token."""
    return _create_signer().sign("read").decode()


def is_valid_session_cookie(cookie: str) -> bool:
    """Return whether `cookie` was signed with the read token within `SESSION_MAX_AGE_SECONDS`."""
    return _create_signer().validate(cookie, max_age=SESSION_MAX_AGE_SECONDS)


def _create_signer() -> TimestampSigner:
    return TimestampSigner(get_read_token(), salt="toolgauge dashboard", digest_method=hashlib.sha256)
