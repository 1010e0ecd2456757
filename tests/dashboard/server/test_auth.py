"""Authentication and origin checks, against the dashboard's real process."""

import socket
from urllib.parse import urlsplit

import httpx
import pytest

from tests.dashboard.dashboard_process import serve_dashboard

TOKEN = "rëad token+&"
# Blocks DNS lookups and connections to non-loopback hosts, and logs each attempt.
_LOOPBACK_ONLY_SITECUSTOMIZE = """
import os, sys

def block_external_hosts(event, args):
    if event in ("socket.connect", "socket.getaddrinfo"):
        host = args[1][0] if event == "socket.connect" else args[0]
        if host not in ("127.0.0.1", "localhost"):
            open(os.path.join(os.path.dirname(__file__), "blocked_hosts.log"), "a").write(f"{host}\\n")
            raise OSError("not on loopback")

sys.addaudithook(block_external_hosts)
open(os.path.join(os.path.dirname(__file__), "blocked_hosts.log"), "a").close()
"""


def request_websocket(url, **headers):
    """Send a handshake for Streamlit's WebSocket, and return the response's HTTP status."""
    url_parts = urlsplit(url)
    upgrade_headers = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": 13}
    headers = {"Host": url_parts.netloc, "Sec-WebSocket-Key": "A" * 22 + "==", **upgrade_headers, **headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection((url_parts.hostname, url_parts.port), timeout=60) as connection:
        connection.sendall(f"GET /_stcore/stream HTTP/1.1\r\n{lines}\r\n".encode())
        return int(connection.recv(4096).split()[1])


@pytest.fixture
def client():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


def test_without_token_only_same_origin_localhost_requests_are_accepted(
    get_dataset_path, client, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(_LOOPBACK_ONLY_SITECUSTOMIZE)
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit/config.toml").write_text('[server]\nenableCORS = false\nbaseUrlPath = "other"\n')
    database = get_dataset_path("one_release")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with serve_dashboard(database) as url:
        port = urlsplit(url).port
        assert request_websocket(url, Origin=url) == 101
        assert request_websocket(url, Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == 101
        for foreign_origin in ("http://127.0.0.1:1", "http://localhost:3000", "https://site.test", "null"):
            assert request_websocket(url, Origin=foreign_origin) == 403
            assert client.get(f"{url}/_stcore/health", headers={"Origin": foreign_origin}).status_code == 403
        rebound_host = f"site.test:{port}"
        assert request_websocket(url, Host=rebound_host, Origin=f"http://{rebound_host}") == 403
        assert client.get(url, headers={"Host": rebound_host}).status_code == 403
        assert "frame-ancestors 'none'" in client.get(url).headers["content-security-policy"]
    assert (tmp_path / "blocked_hosts.log").read_text() == ""


def test_with_token_every_request_requires_session_cookie(get_dataset_path, client):
    with serve_dashboard(get_dataset_path("one_release"), TOKEN) as url:
        cookie_name = f"toolgauge_{urlsplit(url).port}"
        for path in ("/", "/sql", "/media/x.csv", "/_stcore/metrics", f"/?token={TOKEN}"):
            assert client.get(url + path).status_code == 401
        assert request_websocket(url, Origin=url) == 403
        assert request_websocket(url, Origin=url, Cookie=f"{cookie_name}=read.AAAA.AAAA") == 403
        for wrong_token in ("", "x", TOKEN[:-1]):
            assert client.post(url, data={"token": wrong_token}).status_code == 401
        assert client.post(url, data={"token": "x" * 9000}).status_code == 413

        response = client.post(f"{url}/tool?tool=a%26b", data={"token": TOKEN})
        assert str(response.next_request.url) == f"{url}/tool?tool=a%26b"
        assert "httponly" in response.headers["set-cookie"].lower()
        assert client.get(url).status_code == 200
        cookie_header = f"{cookie_name}={client.cookies[cookie_name]}"
        assert (
            request_websocket(url, Host="proxy.test", Origin="https://proxy.test", Cookie=cookie_header)
            == 101
        )
        assert request_websocket(url, Origin="http://127.0.0.1:1", Cookie=cookie_header) == 403
