"""`Gateway`: direct calls of a decorated function, `check`, and `execute` with a handler."""

import asyncio
import inspect
import re
import subprocess
import sys

import pytest

import toolgauge
from toolgauge import Proposal


def test_direct_call_is_governed(gateway, events):
    @gateway.tool(scopes=["math"])
    @toolgauge.observe
    def halve(n: int, by: int = 2) -> float:
        """Halve it."""
        return n / by

    assert (str(inspect.signature(halve)), halve.__doc__) == ("(n: int, by: int = 2) -> float", "Halve it.")
    with pytest.raises(toolgauge.CallFailed, match="permission_denied"):
        halve(4)
    with toolgauge.run(scopes=["math"]):
        assert halve("4") == 2
        with pytest.raises(toolgauge.CallFailed) as exception_info:
            halve(1, by=0)
    assert isinstance(exception_info.value.__cause__, ZeroDivisionError)
    assert [event["result_status"] for event in events.calls] == ["rejected", "success", "error"]


def test_decorated_function_keeps_its_static_types(tmp_path):
    (tmp_path / "use.py").write_text("""
import toolgauge
gateway = toolgauge.Gateway()
@gateway.tool(timeout=3, scopes=["a"])
def halve(n: int, tenant: str = toolgauge.injected()) -> float: return n / 2
reveal_type(halve(4))
halve("4")
""")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "use.py"]
    mypy_output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    findings = re.findall('Revealed type is "(?:builtins\\.)?(\\w+)"|\\[([\\w-]+)\\]$', mypy_output, re.M)
    assert findings == [("float", ""), ("", "arg-type")]


def test_execute_runs_the_handler_instead_of_the_function(gateway):
    gateway.tool(lambda n: pytest.fail("must not be called"), name="tool")
    assert gateway.execute(toolgauge.Proposal("tool", {"n": 2}), handler=lambda n: n * 2).value == 4


@pytest.fixture(params=["check", "acheck"])
def check(request, gateway):
    if request.param == "check":
        return gateway.check
    return lambda proposal: asyncio.run(gateway.acheck(proposal))


def test_check_validates_a_proposal_without_running_it(gateway, check, events):
    executions = []
    gateway.tool(lambda n: executions.append(n), name="tool", side_effect="write_low")
    gateway.tool(lambda n: executions.append(n), name="high", side_effect="write_high")
    assert check(Proposal("tool", {"n": 1}, idempotency_key="k")).status == "success"
    assert check(Proposal("high", {"n": 1}, idempotency_key="k")).status == "interrupted"
    assert check(Proposal("tool")).error_code == "invalid_arguments"
    assert (executions, events.calls + events.pauses, gateway.pending()) == ([], [], [])
    assert gateway.execute(Proposal("tool", {"n": 2}, idempotency_key="k")).idempotency_outcome == "new"
    assert check(Proposal("tool", {"n": 1}, idempotency_key="k")).error_code == "idempotency_mismatch"
