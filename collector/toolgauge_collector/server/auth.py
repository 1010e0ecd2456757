"""Authorizing requests by bearer token, and rejecting browser requests when no token is required."""

import hmac
import json
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from toolgauge_collector.errors import ToolgaugeError
from toolgauge_collector.loopback import is_local_host_header, is_loopback
from toolgauge_collector.server.request_error import RequestError
from toolgauge_collector.storage.permissions import write_private_file
from toolgauge_collector.storage.sidecar_paths import get_token_file

Permission = Literal["ingest", "read"]
_PERMISSIONS: tuple[Permission, ...] = ("ingest", "read")


@dataclass(frozen=True)
class Authorizer:
    """The tokens that a collector accepts.

    Attributes:
        tokens: The token for each permission. Empty if requests need no token.
        token_file: The file with the generated tokens, or None if none was generated.
        owner_token: Grants every permission. Local clients read it from the owner file.
    """

    tokens: dict[Permission, str]
    token_file: Path | None = None
    owner_token: str = field(default_factory=lambda: secrets.token_urlsafe(32))

    def check_token(
        self, authorization: str | None, *required_permissions: Permission, owner_only: bool = False
    ) -> None:
        """Raise `RequestError` unless the `Authorization` header grants all `required_permissions`.

        With `owner_only`, only `owner_token` is accepted.
        """
        scheme, _, credentials = (authorization or "").partition(" ")
        request_token = credentials.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
        if hmac.compare_digest(request_token, self.owner_token.encode()):
            return
        if owner_only:
            raise RequestError(401, "this collector holds another database")
        granted_permissions = {
            permission
            for permission, expected_token in self.tokens.items()
            if hmac.compare_digest(request_token, expected_token.encode())
        }
        if not self.tokens or granted_permissions >= set(required_permissions):
            return
        if not granted_permissions:
            raise RequestError(
                401, "the token is missing or wrong: set $TOOLGAUGE_TOKEN, or send it as a Bearer token"
            )
        if len(required_permissions) > 1:
            raise RequestError(403, "this needs the database's path as --db, on the collector's own machine")
        raise RequestError(
            403,
            f"this needs the {required_permissions[0]} token, "
            f"and the {granted_permissions.pop()} token was given",
        )

    def check_origin(self, host_header: str, origin_header: str | None) -> None:
        """If no token is required, raise `RequestError` for a cross-origin or DNS-rebinding request."""
        if self.tokens:
            return
        if origin_header is not None:
            raise RequestError(403, "requests from web pages are refused")
        if host_header and not is_local_host_header(host_header):
            raise RequestError(
                403,
                "a collector without tokens answers only to localhost: set $TOOLGAUGE_TOKEN to use a proxy",
            )


def create_authorizer(host: str, database_path: Path) -> Authorizer:
    """Take the tokens from the environment, and the missing ones from the database's token file.

    That file is generated if it does not exist. No token is required if `host` is a loopback address and the
    environment sets none.

    Raises:
        ToolgaugeError: The token file is unreadable or invalid.
    """
    configured_tokens = {
        permission: token for permission in _PERMISSIONS if (token := _read_token_variable(permission))
    }
    if len(configured_tokens) == len(_PERMISSIONS) or (not configured_tokens and is_loopback(host)):
        return Authorizer(configured_tokens)
    path = get_token_file(database_path)
    if not path.exists():
        new_tokens = {permission: secrets.token_urlsafe(24) for permission in _PERMISSIONS}
        write_private_file(path, json.dumps(new_tokens, indent=2))
    try:
        stored_tokens = msgspec.json.decode(
            path.read_bytes(), type=dict[Permission, Annotated[str, msgspec.Meta(min_length=1)]]
        )
        tokens = stored_tokens | configured_tokens
        return Authorizer({permission: tokens[permission] for permission in _PERMISSIONS}, path)
    except (OSError, msgspec.DecodeError, KeyError) as error:
        raise ToolgaugeError(f"Can't read the tokens in {path}. Delete it to generate new ones.") from error


def _read_token_variable(permission: Permission) -> str:
    token = os.environ.get(f"TOOLGAUGE_{permission.upper()}_TOKEN") or os.environ.get("TOOLGAUGE_TOKEN", "")
    return token.strip()
