"""`contracts.diff` on chosen changes of schema and policy."""

from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, create_model

import toolgauge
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


def list_breaking_changes(old, new):
    return [
        f"{change.path} {change.change}".strip() for change in contracts.diff(old, new) if change.breaking
    ]


@pytest.mark.parametrize(
    ("wide", "narrow", "message"),
    [
        ({"type": "number"}, INTEGER, "x no longer accepts fractions"),
        ({"anyOf": [STRING, NULL]}, STRING, "x no longer accepts null"),
        ({"enum": ["a", "b", 1, True]}, {"enum": ["a", 1]}, 'x no longer accepts true, "b"'),
        (STRING, {"type": "string", "enum": ["a"]}, 'x now accepts only "a"'),
        (INTEGER | {"maximum": 9}, INTEGER | {"exclusiveMaximum": 9}, "x must now be below 9"),
        ({"type": "number"}, {"type": "number", "minimum": 0.5}, "x must now be at least 0.5"),
        (INTEGER | {"multipleOf": 2}, INTEGER | {"multipleOf": 6}, "x must now be a multiple of 6"),
        (STRING, STRING | {"maxLength": 5}, "x must now have 5 or fewer characters"),
        (STRING, STRING | {"format": "date"}, "x must now fit the format date"),
        (STRING, STRING | {"pattern": r"^\p{L}+$"}, r"x must now fit the pattern ^\p{L}+$"),
        (
            build_array(build_object(a=STRING)),
            build_array(build_object(["a"], a=STRING)),
            "x[].a is now required",
        ),
        (build_array(STRING), build_array(STRING, uniqueItems=True), "x must now have unique items"),
        (build_array([STRING, {}]), build_array([STRING, {"not": NULL}]), "x[1] no longer accepts null"),
        (build_closed_object(a=STRING, b=STRING), build_closed_object(a=STRING), "x.b is no longer accepted"),
        (build_object(a=STRING), build_closed_object(a=STRING), "x no longer accepts unlisted fields"),
        (
            {"additionalProperties": {"type": ["string", "null"]}},
            {"additionalProperties": STRING},
            "x.* no longer accepts null",
        ),
        (
            {"additionalProperties": INTEGER},
            {"additionalProperties": INTEGER, "properties": {"a": INTEGER | {"minimum": 1}}},
            "x.a must now be at least 1",
        ),
        (
            {"oneOf": [build_object(["a"], a=STRING), build_closed_object("b", b=STRING)]},
            {"oneOf": [build_object(["a"], a=STRING)]},
            "x.a is new and required",
        ),
    ],
)
def test_diff_reports_narrowing_as_breaking_and_widening_as_compatible(wide, narrow, message):
    wide, narrow = (build_tool_list(build_object(x=schema)) for schema in (wide, narrow))
    assert list_breaking_changes(wide, narrow) == [message]
    assert list_breaking_changes(narrow, wide) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (build_object(a=STRING), build_object(a=STRING, b=INTEGER)),
        ({"type": "object"}, build_object(a=STRING)),
        (
            build_object(a={"type": ["string", "null"]}),
            build_object(a={"anyOf": [NULL, STRING], "title": "A"}),
        ),
        (
            build_object(a=STRING),
            build_object(a={"$ref": "#/definitions/a~1b"}) | {"definitions": {"a/b": STRING}},
        ),
        (
            build_object(a=INTEGER | {"minimum": 1}),
            build_object(a=INTEGER | {"minimum": 0, "exclusiveMinimum": True}),
        ),
        (build_object(a=INTEGER | {"minimum": 1, "maximum": 2}), build_object(a={"enum": [1, 2]})),
        (
            build_object(a=INTEGER),
            build_object(a={"oneOf": [INTEGER | {"maximum": 0}, INTEGER | {"minimum": 1}]}),
        ),
        (
            build_object(["a", "b"], a=STRING, b=STRING),
            {"allOf": [build_object(["a"], a=STRING), build_object(["b"], b=STRING)]},
        ),
        (
            build_closed_object("k", k={"enum": [1, 2]}),
            {"oneOf": [build_closed_object("k", k={"const": 1}), build_closed_object("k", k={"const": 2})]},
        ),
    ],
)
def test_diff_reports_no_break_between_equivalent_schemas(first, second):
    assert (
        list_breaking_changes(build_tool_list(first), build_tool_list(second))
        == list_breaking_changes(build_tool_list(second), build_tool_list(first))
        == []
    )


def test_diff_finds_break_in_recursive_discriminated_union():
    def build_tree_tool_list(max_size, name):
        leaf = create_model(
            name, kind=(Literal["leaf"], "leaf"), size=(Annotated[int, Field(le=max_size)], ...)
        )

        class Branch(BaseModel):
            kind: Literal["branch"] = "branch"
            children: list[Annotated["Branch | leaf", Field(discriminator="kind")]]

        return build_tool_list(Branch.model_json_schema())

    assert list_breaking_changes(build_tree_tool_list(9, "Leaf"), build_tree_tool_list(5, "Renamed")) == [
        "children[].size must now be at most 5"
    ]
    assert list_breaking_changes(build_tree_tool_list(5, "Leaf"), build_tree_tool_list(9, "Renamed")) == []


def test_diff_compares_shared_definitions_once():
    def build_nested_tool_list(leaf):
        levels = {
            str(depth): build_closed_object(**{name: {"$ref": f"#/$defs/{depth + 1}"} for name in "ab"})
            for depth in range(40)
        }
        return build_tool_list({"$ref": "#/$defs/0", "$defs": levels | {"40": leaf}})

    assert (
        list_breaking_changes(build_nested_tool_list(INTEGER), build_nested_tool_list({"type": "number"}))
        == []
    )
    assert (
        list_breaking_changes(build_nested_tool_list({"type": "number"}), build_nested_tool_list(INTEGER))[0]
        == f"{'a.' * 39}a no longer accepts fractions"
    )


def test_diff_reports_too_complex_schema_as_breaking():
    exponential_schema = {
        "allOf": [
            {"anyOf": [{"required": [f"a{index}"]}, {"required": [f"b{index}"]}]} for index in range(40)
        ]
    }
    for schema in (exponential_schema, {"$ref": "#"}):
        assert list_breaking_changes(build_tool_list(), build_tool_list(schema)) == [
            "its arguments changed, and are too complex to compare"
        ]
        assert contracts.diff(build_tool_list(schema), build_tool_list(schema)) == []


@pytest.mark.parametrize(
    ("permissive", "restrictive", "message"),
    [
        (
            {},
            {"side_effect": "write_low", "idempotency_key": "a"},
            "its side effect rose from read to write_low",
        ),
        ({"scopes": ["a"]}, {"scopes": ["a", "b"]}, "now needs the scope b"),
        ({"approval": "user"}, {"approval": "admin"}, "its approval went from user to admin"),
        ({}, {"field_rules": {"a": "admin"}}, "a now needs the scope admin"),
        ({"field_rules": {"a": {1, 2}}}, {"field_rules": {"a": {1}}}, "a permits fewer values"),
    ],
)
def test_diff_reports_stricter_policy_as_breaking(permissive, restrictive, message):
    permissive, restrictive = create_gateway(**permissive), create_gateway(**restrictive)
    assert (
        list_breaking_changes(permissive, restrictive),
        list_breaking_changes(restrictive, permissive),
    ) == ([message], [])


def create_gateway(**options):
    gateway = toolgauge.Gateway(":memory:")
    gateway.tool(lambda a: None, name="tool", **options)
    return gateway


def test_diff_allows_adding_key_rule_but_not_removing_it():
    with_key_argument, with_key_rule = (
        create_gateway(side_effect="write_low"),
        create_gateway(idempotency_key="a"),
    )
    assert with_key_rule.call("tool", {"a": 1, "idempotency_key": "k"}).ok
    assert list_breaking_changes(with_key_argument, with_key_rule) == []
    assert list_breaking_changes(with_key_rule, with_key_argument) == ["idempotency_key is new and required"]


def test_diff_reports_field_removed_from_open_object():
    before, after = (
        build_object(a=STRING | {"default": "x"}, b=STRING),
        build_object(a=STRING | {"default": "y"}, c=STRING),
    )
    assert [change[1:] for change in contracts.diff(build_tool_list(before), build_tool_list(after))] == [
        (False, "c", "is new and optional"),
        (False, "a", "has another default"),
        (False, "b", "is no longer listed, and may be ignored"),
    ]
    old, new = toolgauge.Gateway(), toolgauge.Gateway()
    old.tool(lambda a, b=0: None, name="tool", input_schema=before)
    new.tool(lambda a, c=0: None, name="tool", input_schema=after)
    assert [gateway.call("tool", {"b": "x"}).ok for gateway in (old, new)] == [True, False]
    assert list_breaking_changes(old, new) == ["b is no longer accepted"]


def test_diff_reads_third_party_mcp_tool_lists():
    read_only, additive = (
        build_tool_list(annotations=hints) for hints in ({"readOnlyHint": True}, {"destructiveHint": False})
    )
    assert list_breaking_changes(read_only, additive) == ["its side effect rose from read to write_low"]
    assert list_breaking_changes(additive, build_tool_list()) == [
        "its side effect rose from write_low to write_high"
    ]
    assert list_breaking_changes({"jsonrpc": "2.0", "result": read_only}, []) == ["was removed"]
    assert contracts.diff([], read_only) == [("tool", False, "", "was added")]


@pytest.mark.parametrize(
    ("invalid_list", "message"),
    [
        ({}, "not a list of tools"),
        ([3], "tool 1 of the new list has no name"),
        ([{"name": "tool"}], "has no inputSchema"),
        (build_tool_list()["tools"] * 2, "two tools named tool"),
        (build_tool_list() | {"nextCursor": "2"}, "one page"),
        (build_tool_list(scopes=[1]), "list of strings"),
        (build_tool_list(sideEffect="big"), "must be one of"),
        (build_tool_list({"type": "text"}), "not a valid JSON Schema"),
        (build_tool_list({"$schema": 4}), "not a valid JSON Schema"),
        (build_tool_list({"$ref": "#/$defs/gone"}), "not inside it"),
        (build_tool_list({"$ref": "other.json"}), "not inside it"),
    ],
)
def test_diff_rejects_invalid_tool_list(invalid_list, message):
    with pytest.raises(contracts.ContractError, match=message):
        contracts.diff(build_tool_list(), invalid_list)
