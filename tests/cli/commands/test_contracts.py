"""The `toolgauge tools export`, `diff` and `lint` commands."""

import json
import shlex

import pytest

from tests.support.commands import REPOSITORY_ROOT, run_toolgauge, run_toolgauge_json
from tests.support.docs import read_command_lines

SHOP_SOURCE = (REPOSITORY_ROOT / "examples/regression_set/shop.py").read_text() + '\nprint("loading")\n'


def test_documented_commands_pass_until_schema_narrows(tmp_path):
    (tmp_path / "agent.py").write_text(SHOP_SOURCE)
    command_lines = read_command_lines("docs/contracts.md")
    outputs = [run_toolgauge(*shlex.split(line)[1:], cwd=tmp_path).stdout for line in command_lines]
    assert outputs == ["", "No changes.\n", "No findings.\n"]
    tools = json.loads((tmp_path / "tools.json").read_text())["tools"]
    assert [(tool["name"], tool["sideEffect"], tool["scopes"]) for tool in tools] == [
        ("order.get", "read", ["order:read"]),
        ("order.refund", "write_high", ["order:refund"]),
        ("ticket.create", "write_low", ["ticket:write"]),
    ]

    (tmp_path / "later.py").write_text(
        SHOP_SOURCE.replace("le=1000", "le=500").replace('scopes=["order:read"],', "")
    )
    (tmp_path / "new.json").write_text(run_toolgauge("tools", "export", "later:gateway", cwd=tmp_path).stdout)
    assert run_toolgauge_json(
        "tools", "diff", "tools.json", "new.json", cwd=tmp_path, expected_exit_code=1
    ) == [
        {"tool": "order.refund", "breaking": True, "path": "amount", "change": "must now be at most 500"},
        {
            "tool": "order.get",
            "breaking": False,
            "path": "",
            "change": "no longer needs the scope order:read",
        },
    ]
    assert run_toolgauge("tools", "lint", "new.json", cwd=tmp_path, expected_exit_code=1).stdout.endswith(
        "1 finding in 1 tool.\n"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export agent.py", "Expected MODULE:GATEWAY"),
        ("export agent:gateway", "Can't load agent:gateway: SystemExit"),
        ("export json:loads", "not a toolgauge.Gateway"),
        ("diff gone.json gone.json", "Can't read gone.json"),
        ("lint agent.py", "agent.py is not valid JSON"),
    ],
)
def test_commands_exit_with_2_on_invalid_input(tmp_path, arguments, message):
    (tmp_path / "agent.py").write_text("raise SystemExit(1)")
    assert message in run_toolgauge("tools", *arguments.split(), cwd=tmp_path, expected_exit_code=2).stderr
