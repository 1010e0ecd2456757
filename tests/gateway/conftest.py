"""Fixtures shared by all tests of the SDK."""

import asyncio
import os
import subprocess
import sys
import textwrap

import pytest

import toolgauge
from examples.double_refund.payments import PaymentService
from tests.support.fake_clock import FakeClock
from tests.support.otlp_receiver import OtlpReceiver
from toolgauge import _setup
from toolgauge._core import internal_errors
from toolgauge._tracing import dispatch
from toolgauge.testing import capture

SCRIPT_PRELUDE = """\
import os, sys, time
import toolgauge

@toolgauge.observe
def tool(n=0):
    return n

"""
# The SDK logs its internal errors and does not raise them, so only the log shows them.
CHECKED_LOGGERS = ("toolgauge", "opentelemetry")


@pytest.fixture(autouse=True)
def isolated_sdk(monkeypatch, tmp_path, caplog):
    """Give the test its own spool and settings. Fail it on a logged exception or a run left current.

    A test that expects a logged exception calls `caplog.clear()` after checking it.
    """
    for name in list(os.environ):
        if name.startswith(("OTEL_", "TOOLGAUGE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TOOLGAUGE_SPOOL_DIR", str(tmp_path / "spool"))
    monkeypatch.setattr(internal_errors, "_last_logged", {})
    _setup.reset_setup()
    yield
    _setup.reset_setup()
    records = [record for record in caplog.get_records("call") if record.name.startswith(CHECKED_LOGGERS)]
    assert [record.exc_text for record in records if record.exc_info] == []
    assert toolgauge.current_run() is None


@pytest.fixture
def events():
    """The test's events as rows, in `calls`, `pauses` and `runs`. They are not exported."""
    with capture() as captured_events:
        yield captured_events


@pytest.fixture
def spans():
    """The test's finished spans, for what a row lacks: name, parent and raw attributes. Export continues."""
    finished_spans = []
    dispatch.listeners.append(finished_spans.append)
    yield finished_spans
    dispatch.listeners.remove(finished_spans.append)


@pytest.fixture
def stopped_receiver():
    """An OTLP receiver that refuses connections until its `start()` is called."""
    receiver = OtlpReceiver()
    yield receiver
    receiver.stop()


@pytest.fixture
def receiver(stopped_receiver):
    """A running OTLP/HTTP receiver."""
    return stopped_receiver.start()


@pytest.fixture
def run_script(tmp_path):
    """A function that runs `code` in a new process, after `SCRIPT_PRELUDE`, and checks its exit code."""

    def run_script(code, *, exit_code=0, **environment):
        script_path = tmp_path / "agent.py"
        script_path.write_text(SCRIPT_PRELUDE + textwrap.dedent(code))
        process = subprocess.run(
            [sys.executable, str(script_path)],
            env=os.environ | environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert process.returncode == exit_code, process.stderr
        assert "Traceback" not in process.stderr, process.stderr
        return process

    return run_script


@pytest.fixture
def redis_server(tmp_path):
    # Imported here because the adapters' tests also run without the `redis` extra.
    from tests.support.redis_server import RedisServer

    server = RedisServer(tmp_path).start()
    yield server
    server.stop()


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    """The `store` argument of a `Gateway`, once for each backend."""
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    return str(tmp_path / "keys.db")


@pytest.fixture
def gateway(tmp_path):
    return toolgauge.Gateway(tmp_path / "keys.db")


@pytest.fixture
def clock(gateway):
    """A fake clock, installed in `gateway`."""
    gateway.context.clock = FakeClock()
    return gateway.context.clock


@pytest.fixture(params=["call", "acall"])
def call(request, gateway):
    """`gateway.call`, and then `gateway.acall` behind the same synchronous signature."""
    if request.param == "call":
        return gateway.call
    return lambda *args, **options: asyncio.run(gateway.acall(*args, **options))


@pytest.fixture
def payments():
    """The simulated payment service of the double-refund example."""
    with PaymentService() as service:
        yield service
