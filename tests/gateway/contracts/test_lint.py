"""`contracts.lint` and each of its rules."""

import pytest

import toolgauge
from examples.regression_set.shop import gateway as shop
from tests.gateway.contracts.builders import (
    INTEGER,
    NULL,
    STRING,
    build_array,
    build_closed_object,
    build_object,
    build_tool_list,
)
from toolgauge import contracts


def find_violation_paths(tools, rule):
    return [finding.path for finding in contracts.lint(tools) if finding.rule == rule]


def test_lint_passes_complete_tools_and_applies_every_rule_unless_ignored():
    assert contracts.lint(shop) == []
    gateway = toolgauge.Gateway(":memory:")

    @gateway.tool(business_key="sql", timeout=None)
    def run_sql(sql: str):
        """Run the SQL."""

    assert [finding.rule for finding in contracts.lint(gateway)] == list(contracts.RULES)
    remaining_findings = contracts.lint(gateway, ignore=["scopes", "run_*:key", "other:output"])
    assert {*contracts.RULES} - {finding.rule for finding in remaining_findings} == {"scopes", "key"}
    with pytest.raises(contracts.ContractError, match="no rule 'scope'"):
        contracts.lint(gateway, ignore=["scope"])


def test_arguments_rule_finds_unconstrained_values_at_any_depth():
    line = build_closed_object(
        sku={"anyOf": [STRING, NULL]}, count=INTEGER | {"minimum": 1}, parts={"$ref": "#/properties/lines"}
    )
    schema = build_object(
        lines=build_array({"$ref": "#/$defs/line"}, maxItems=9),
        tags=build_array({"enum": ["a"]}),
        anything={},
        blob={"type": "object"},
        day=STRING | {"format": "date"},
        flag={"type": "boolean"},
    )
    paths = find_violation_paths(build_tool_list(schema | {"$defs": {"line": line}}), "arguments")
    assert sorted(paths) == ["anything", "blob", "lines[].count", "lines[].sku", "tags"]


@pytest.mark.parametrize(
    ("name", "description", "arguments", "expected_paths"),
    [
        ("query", "", {"sql": STRING | {"maxLength": 999}}, ["sql"]),
        ("read_query", "Execute a SELECT query on the SQLite database", {"query": STRING}, ["query"]),
        ("db.query", "", {"query": STRING}, ["query"]),
        ("bash", "", {"input": STRING}, ["input"]),
        ("spawn", "", {"command": build_array(STRING)}, ["command"]),
        ("executeCode", "", {"language": STRING, "code": STRING}, ["code"]),
        ("helper", "Runs a Python snippet.", {"source": STRING}, ["source"]),
        ("request", "", {"method": {"enum": ["GET", "POST"]}, "url": STRING}, ["url"]),
        ("search_docs", "Search the SQL and shell guides.", {"query": STRING}, []),
        ("apply_coupon", "", {"code": STRING}, []),
        ("run_report", "", {"zip_code": STRING}, []),
        ("find_gate", "", {"terminal": STRING}, []),
        ("player", "", {"command": {"enum": ["play", "stop"]}}, []),
    ],
)
def test_catch_all_rule_flags_arguments_executed_as_code(name, description, arguments, expected_paths):
    assert (
        find_violation_paths(
            build_tool_list(build_object(**arguments), name=name, description=description), "catch-all"
        )
        == expected_paths
    )


@pytest.mark.parametrize(
    ("description", "is_useful"),
    [
        ("Gets the order.", False),
        ("Look up an order's status by its id.", True),
        ("按订单号查询订单的当前状态", True),
    ],
)
def test_description_rule_requires_five_informative_words(description, is_useful):
    assert find_violation_paths(
        build_tool_list(name="get_order", description=description), "description"
    ) == [""] * (not is_useful)
