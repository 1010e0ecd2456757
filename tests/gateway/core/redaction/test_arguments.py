"""Masking of a call's argument values where its error message quotes them."""

import dataclasses
import json
from decimal import Decimal

import pydantic
import pytest

from tests.support.redaction_cases import EMAIL, split_marked_message
from toolgauge._core.redaction.arguments import iter_argument_texts
from toolgauge._core.redaction.messages import redact_message


@dataclasses.dataclass
class Address:
    street: str


class Customer(pydantic.BaseModel):
    name: str
    answer: pydantic.SecretStr


@pytest.mark.parametrize(
    ("arguments", "marked_message"),
    [
        ({"name": "Jane Doe"}, "no customer '«Jane Doe»' or «JANE DOE»"),
        ({"name": "Bob", "code": "xy", "limit": 404}, "«Bob» got 404 for «'xy'» in xylem"),
        ({"to": [{"address": Address("12 High St")}]}, "no route to «12 High St», via «12+High+St»"),
        ({"c": Customer(name="Zoë\nDoe", answer="rosebud")}, "'«Zoë\\nDoe»' said «rosebud»"),
        ({"amount": Decimal("1250.50"), "id": 77123}, "«1250.50» for «77123», not 771234"),
        ({"cvv": 123}, "«123» is wrong"),
        ({"query": "order"}, "cannot reorder: «order» is empty"),
        ({"body": "Dear Jane, your results " * 9}, "rejected '«Dear Jane, your res»...'"),
        ({"to": f"Jane Doe <{EMAIL}>"}, f"cannot send to «Jane Doe <{EMAIL}>»"),
        ({"user": "jane", "word": "redacted"}, f"«{EMAIL}» exists"),
        (json.dumps({"city": "Zürich"}), "no flights to «Zürich»"),
        ({"name": "Müller"}, "bad b'«M\\xc3\\xbcller»' or '«M\\xfcller»'"),
        ({"name": "O'Brien"}, "<p>no «O&#x27;Brien»</p>"),
        ({"names": ["张伟", "김민준"]}, "找不到«张伟»的订单, «김민준»"),
        ({"shares": {"Jane Doe": 5, "total": 5}}, "«Jane Doe» exceeds the total"),
        (
            {"ids": ["customer-1", "customer-12", "customer-1-b"]},
            "«customer-1»-a, «customer-12», customer-13",
        ),
    ],
)
def test_argument_values_are_masked_in_error_message(arguments, marked_message):
    raw_message, expected = split_marked_message(marked_message)
    assert redact_message(raw_message, iter_argument_texts(arguments)) == expected


def test_iter_argument_texts_consumes_no_iterator_and_handles_a_cycle():
    arguments = {"rows": (rows := (row for row in ["first"])), "name": "Jane"}
    arguments["self"] = arguments
    assert redact_message("no Jane", iter_argument_texts(arguments)) == "no [redacted]"
    assert list(rows) == ["first"]


def test_masking_many_ids_with_a_common_prefix_is_not_quadratic():
    """Comparing each id with each occurrence of their common prefix would exceed the suite's timeout."""
    ids = [f"customer{index:06}" for index in range(300_000)]
    message = redact_message(" ".join(ids[:260]), iter_argument_texts({"ids": ids}))
    assert message.startswith("[redacted] [redacted] ") and "customer" not in message
