"""Export settings from the arguments of `setup` and from environment variables."""

import subprocess

import pytest

import toolgauge
from tests.support.observed_tools import tool


def test_otel_environment_variables_apply(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.version=9,deployment.environment=qa,team=a%20b")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", receiver.url + "/custom")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    monkeypatch.setenv("TOOLGAUGE_TOKEN", "t1")
    toolgauge.setup()
    tool()
    assert toolgauge.flush()
    expected_resource = {
        "service.name": "shop",
        "service.version": "9",
        "deployment.environment.name": "qa",
        "team": "a b",
    }
    expected_headers = {"x-team": "blue", "content-encoding": "gzip", "authorization": "Bearer t1"}
    assert receiver.calls[0].resource.items() >= expected_resource.items()
    assert receiver.headers.items() >= expected_headers.items()
    assert receiver.paths == {"/custom"}


def test_headers_for_another_otlp_endpoint_are_not_sent_to_the_collector(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-vendor-key=secret")
    toolgauge.setup("shop", "1", receiver.url)
    tool()
    assert toolgauge.flush()
    assert "x-vendor-key" not in receiver.headers


def test_release_defaults_to_the_git_commit(receiver, run_script, tmp_path):
    code = f"toolgauge.setup('shop', endpoint={receiver.url!r}); tool()"
    run_script(code, GIT_CEILING_DIRECTORIES=str(tmp_path.parent))
    git_command = ["git", "-C", str(tmp_path), "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git_command, "init", "-q"], check=True)
    subprocess.run(
        [*git_command, "commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "first"], check=True
    )
    commit = subprocess.check_output([*git_command, "rev-parse", "HEAD"], text=True)
    run_script(code)
    assert [call.resource["service.version"] for call in receiver.calls] == ["unversioned", commit[:12]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"endpoint": "localhost:4318"}, "must be a URL"),
        ({"protocol": "udp"}, "protocol"),
        ({"spool_bytes": 10}, "at least"),
        ({"token": "a\nb"}, "ASCII"),
    ],
)
def test_invalid_settings_raise_value_error(options, message):
    with pytest.raises(ValueError, match=message):
        toolgauge.setup("shop", "1", **options)
