"""Property tests of message and key redaction, on generated text."""

import json

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.redaction_cases import MARKED_MESSAGES, ORDINARY_KEYS, split_marked_message
from toolgauge import redact_key
from toolgauge._core.redaction.arguments import iter_argument_texts
from toolgauge._core.redaction.messages import redact_message
from toolgauge_collector.schema.sanitization import sanitize_observations

RAW_MESSAGES = [split_marked_message(marked_message)[0] for marked_message in MARKED_MESSAGES]
FRAGMENTS = [
    *RAW_MESSAGES,
    *ORDINARY_KEYS,
    *sorted({word for message in RAW_MESSAGES for word in message.split()}),
    *" \n'\"\\,:=/?&@-.+…[](){}",
    "password",
    "Token",
    "name",
    "value",
    "Bearer ",
    "basic ",
    "sk-abcdefgh12",
    "[redacted]",
    "1111",
    "x" * 140,
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=10).map("".join)


@settings(max_examples=400)
@given(TEXTS, TEXTS)
def test_redaction_is_idempotent_and_keeps_keys_distinct(text, other_text):
    message, key = redact_message(text, iter_argument_texts([other_text[:9]])), redact_key(text)
    assert redact_message(message) == message and len(message) <= 300
    assert redact_key(key) == key and len(key) <= 512
    assert (key == redact_key(other_text)) == (text == other_text)


@settings(max_examples=40)
@given(st.lists(TEXTS, min_size=20, max_size=40))
def test_collector_redaction_equals_sdk_redaction(texts):
    labels = [json.dumps({"a": text or "b"}, ensure_ascii=False) for text in texts]
    sanitized_rows = sanitize_observations(
        pl.DataFrame({"error_message": texts, "business_key": texts, "labels": labels})
    )
    assert sanitized_rows["error_message"].to_list() == [redact_message(text) or None for text in texts]
    assert sanitized_rows["business_key"].to_list() == [redact_key(text) for text in texts]
    label_values = [json.loads(text)["a"] for text in sanitized_rows["labels"]]
    assert label_values == [redact_key(text or "b") for text in texts]
