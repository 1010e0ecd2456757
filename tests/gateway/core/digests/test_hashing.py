"""`digest`: equal values have equal digests, and different values have different ones."""

import dataclasses
import datetime
import decimal
import enum
import json
import os
import subprocess
import sys

import pydantic
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.digests import hash_text
from toolgauge._core.digests.hashing import compute_digest

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.floats(0.1, 0.9),
    lambda children: st.lists(children, max_size=4) | st.dictionaries(st.text(), children, max_size=4),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, database=None)
@given(JSON_VALUES)
def test_digest_is_sha256_of_canonical_json(value):
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    assert compute_digest(value) == hash_text(text)


def test_digest_ignores_key_order_and_the_type_of_an_integral_number():
    assert compute_digest({}) == "44136fa355b3678a"
    assert compute_digest({"a": [5], "b": 1}) == compute_digest({"b": 1.0, "a": (5.0,)})


@dataclasses.dataclass
class Cat:
    name: str


@dataclasses.dataclass
class Dog:
    name: str


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr
    hidden: int = pydantic.Field(0, exclude=True)


def test_different_values_have_different_digests():
    color_enum = enum.Enum("Colour", ["RED", "BLUE"])
    values = [
        1,
        "1",
        True,
        None,
        "null",
        {1: 2},
        {"1": 2},
        {1: 2, "1": 2},
        [1],
        {1},
        b"1",
        "\ud800",
        "\ud801",
    ]
    values += [
        Cat("a"),
        Dog("a"),
        Cat("b"),
        {"name": "a"},
        color_enum.RED,
        color_enum.BLUE,
        decimal.Decimal("1.5"),
    ]
    values += [Login(password="a"), Login(password="b"), Login(password="a", hidden=1), float("nan")]
    values += [datetime.date(2027, 1, 1), datetime.date(2027, 1, 2), 2**53, 2**53 + 1]
    digests = [compute_digest(value) for value in values]
    assert None not in digests
    assert len(set(digests)) == len(values)


def test_digest_is_none_for_an_opaque_value_and_consumes_no_iterator():
    iterator, circular_list = iter([1, 2]), []
    circular_list.append(circular_list)
    digests = [compute_digest({"a": iterator}), compute_digest(object()), compute_digest(circular_list)]
    assert digests == [None, None, None]
    assert list(iterator) == [1, 2]


def test_digest_is_independent_of_the_hash_seed():
    code = "from toolgauge._core.digests.hashing import compute_digest; print(compute_digest(set('abcde')))"
    for seed in "12":
        output = subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        assert output.decode().strip() == compute_digest(set("abcde"))
