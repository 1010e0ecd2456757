"""The canonical text of large, circular, shared and deep values is stable and uses bounded memory."""

import json
import tracemalloc
from dataclasses import dataclass
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.digests import hash_text
from toolgauge._core.digests.call_digests import compute_output_digest
from toolgauge._core.digests.canonical_text import CanonicalEncoder, encode_small_json
from toolgauge._core.digests.hashing import compute_digest, to_canonical_text
from toolgauge._tracing.call_identity import compute_call_identity

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.just(0.25),
    lambda children: st.lists(children, max_size=4) | st.dictionaries(st.text('ab"é', max_size=3), children),
    max_leaves=12,
)


@dataclass
class Node:
    left: object
    right: object


def dump_json(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def nest_value(leaf, wrap, depth):
    for _ in range(depth):
        leaf = wrap(leaf)
    return leaf


def create_cycle():
    value = {"body": "x" * 1_000_000, "children": []}
    value["children"].append({"parent": value})
    return value


@given(JSON_VALUES)
def test_both_encoders_write_compact_sorted_json(value):
    value_with_shared_references = [value, {"again": value}, value]
    assert (
        encode_small_json(value_with_shared_references)
        == CanonicalEncoder().encode(value_with_shared_references)
        == dump_json(value_with_shared_references)
    )


@pytest.mark.parametrize(
    "create_value",
    [
        lambda: [{"id": index, "text": "x" * 300} for index in range(5000)],
        lambda: [{"id": 1, "tags": ["a", "b"]}] * 100_000,
        lambda: dict.fromkeys(["content", "raw", "text", "copy"], "x" * 5_000_000),
        lambda: nest_value("x" * 100_000, lambda child: {"child": child}, 500),
    ],
    ids=["large", "repeated_row", "repeated_text", "deep"],
)
def test_large_value_has_the_digest_of_its_json_text(create_value):
    value = create_value()
    assert compute_digest(value) == hash_text(dump_json(value))


def test_non_string_keys_are_sorted_by_their_text():
    assert to_canonical_text({10: "a", 9: "b", 1: "c", "1": "d"}) == '{"1":"d",10:"a",1:"c",9:"b"}'
    assert to_canonical_text({float("nan"): 2, float("nan"): 1}) == "{nan:1,nan:2}"
    assert to_canonical_text(nest_value(0, lambda child: {1: child}, 100)) == "{1:" * 100 + "0" + "}" * 100


@pytest.mark.parametrize(
    "create_value",
    [
        create_cycle,
        lambda: nest_value("x" * 100, lambda child: [child, child], 60),
        lambda: nest_value(Decimal("5.0"), lambda child: {"a": child, "b": child}, 60),
        lambda: nest_value(1, lambda child: Node(child, child), 60),
        lambda: nest_value(1, lambda child: frozenset([child]), 60),
        lambda: ["x" * 100_000] * 100_000,
        lambda: nest_value("x", lambda child: [child], 20_000),
    ],
    ids=["cycle", "list_dag", "dict_dag", "dataclass_dag", "nested_sets", "repeated_text", "too_deep"],
)
def test_value_with_unbounded_expansion_has_no_digest_and_uses_bounded_memory(create_value):
    value = create_value()
    tracemalloc.start()
    try:
        identity = compute_call_identity({"value": value, "order_id": "A1"}, "order_id")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (identity.input_digest, identity.business_key) == (None, "A1")
    assert peak_bytes < 50_000_000


@given(JSON_VALUES)
def test_long_json_text_has_the_digest_of_its_value(value):
    result = {"value": value, "padding": "x" * 2000}
    expected = hash_text(dump_json(result))
    assert compute_output_digest(json.dumps(result, indent=1), has_secret=False) == expected


@pytest.mark.parametrize(
    ("member", "canonical_member"),
    [
        ('"a": [5.0, -0.0, 1e16, 1.5e-7]', '"a":[5,0,10000000000000000,1.5e-07]'),
        ('"a": [NaN, 1e999]', '"a":[nan,inf]'),
        ('"password": null', '"password":null'),
        ('"a": [{"password": "hunter2"}]', None),
    ],
)
def test_long_json_text_normalizes_numbers_and_detects_secrets(member, canonical_member):
    padding = "x" * 2000
    expected = canonical_member and hash_text(f'{{{canonical_member},"z":"{padding}"}}')
    assert compute_output_digest(f'{{"z": "{padding}", {member}}}', has_secret=False) == expected
