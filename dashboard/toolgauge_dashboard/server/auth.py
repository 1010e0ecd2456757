"""ASGI middleware that authenticates every request before Streamlit receives it."""

import hmac
from string import Template
from urllib.parse import parse_qs

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolgauge_collector.loopback import is_local_host_header
from toolgauge_dashboard import session, theme

_MAX_FORM_BYTES = 8192
_WEBSOCKET_POLICY_VIOLATION = 1008
_SECURITY_HEADERS = {
    # The browser then blocks resources from other hosts, and embedding the page in a frame.
    "Content-Security-Policy": (
        "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; "
        "frame-ancestors 'none'; form-action 'self'; base-uri 'self'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}


class AuthMiddleware:
    """Rejects cross-origin requests, requires a session cookie if a token is set, and adds security headers.

    Args:
        app: The Streamlit application.
        port: The dashboard's port. It is part of the cookie's name, because a host's ports share cookies.
    """

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        self._cookie_name = f"toolgauge_{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        connection = HTTPConnection(scope)
        rejection_reason = _find_rejection_reason(connection)
        if not rejection_reason and self._is_authenticated(connection):
            return await self._app(scope, receive, send_with_headers)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": _WEBSOCKET_POLICY_VIOLATION})
        response = (
            PlainTextResponse(rejection_reason, 403)
            if rejection_reason
            else await self._handle_sign_in(Request(scope, receive))
        )
        return await response(scope, receive, send_with_headers)

    def _is_authenticated(self, connection: HTTPConnection) -> bool:
        cookie = connection.cookies.get(self._cookie_name, "")
        return not session.get_read_token() or session.is_valid_session_cookie(cookie)

    async def _handle_sign_in(self, request: Request) -> Response:
        """Serve the sign-in form at the requested URL, or check the token that the form posts to it."""
        if request.method != "POST":
            return _build_sign_in_response(error_message="")
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_FORM_BYTES:
                return PlainTextResponse("That is too long to be the token.", 413)
        (submitted_token, *_) = parse_qs(body.decode(errors="replace")).get("token", [""])
        if not hmac.compare_digest(submitted_token.strip().encode(), session.get_read_token().encode()):
            return _build_sign_in_response(error_message="That is not the read token.")
        # The location has only a query, so that a path such as `//host` cannot redirect to another site.
        response = RedirectResponse("?" + request.scope["query_string"].decode("latin-1"), 303)
        response.set_cookie(
            self._cookie_name,
            session.create_session_cookie(),
            max_age=session.SESSION_MAX_AGE_SECONDS,
            httponly=True,
            secure=request.headers.get("origin", "").startswith("https:"),
        )
        return response


def _find_rejection_reason(connection: HTTPConnection) -> str | None:
    """Return why the request's Host or Origin header is not allowed, or None if both are."""
    host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
    if not session.get_read_token() and not is_local_host_header(host):
        return "A dashboard without a token answers only to localhost. Set $TOOLGAUGE_TOKEN to use a proxy."
    # Streamlit's own origin check accepts any local port, and looks up this machine's external IP address.
    if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
        return "Requests from other web pages are refused. A proxy must pass the Host header unchanged."
    return None


def _build_sign_in_response(error_message: str) -> Response:
    template = Template(theme.read_asset("sign_in.html"))
    html = template.substitute(color_variables=theme.build_color_variables(), error_message=error_message)
    return HTMLResponse(html, 401, {"Cache-Control": "no-store"})
