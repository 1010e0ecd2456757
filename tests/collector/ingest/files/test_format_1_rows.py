"""A row's key is part of the storage format. The expected values are those that 0.1.0 computes."""

from hashlib import sha256

import pytest

from tests.support.chat_transcripts import build_anthropic_transcript
from tests.support.file_imports import FAILED_CALL, import_rows
from tests.support.otlp_spans import read_observations
from toolgauge._core.redaction.credentials import CREDENTIAL_RULES
from toolgauge_collector.client.connection import Connection
from toolgauge_collector.ingest.files.format_1_rows import COLUMN_PREFIX, derive_call_columns, digest_json

FAILED_CALL_IN_RUN = {"run_id": "r"} | FAILED_CALL
ROWS = [
    FAILED_CALL_IN_RUN | {"error_message": "mysql -phunter2 token=abc jane@example.com " * 9},
    FAILED_CALL_IN_RUN
    | {"business_key": "jane@example.com", "reason": "r" * 600, "idempotency_key": "k" * 1100},
    FAILED_CALL_IN_RUN | {"arguments": {"pin": "4821", "amount": 5.0}},
    FAILED_CALL_IN_RUN | {"run_id": None, "started_at": "2027-01-08T12:00:00Z", "label.owner": "é" * 1100},
    build_anthropic_transcript({"to": "Jane Doe"}, "Error: no Jane Doe"),
    build_anthropic_transcript(
        {"otp": 123456}, [{"type": "text", "text": '{"error": {"code": "rate_limited"}}'}]
    ),
    build_anthropic_transcript({}, {"job": 1.0, "status": "error", "code": 504, "message": "token=abc"}),
    build_anthropic_transcript(None, {"resultType": "input_required"}),
]
EXPECTED_KEYS = [
    971695615196683381,
    5496280729617689169,
    10982466699691563989,
    17920907199975740991,
    11233206383658904082,
    15443641430917960189,
    2746831151753045416,
    15989941002299788913,
]


def test_rows_keep_their_format_1_keys(db):
    import_rows(db, *ROWS)
    calls = read_observations(Connection(db)).filter(kind="call").sort("id")
    assert calls["trace_key"].to_list() == EXPECTED_KEYS


def test_credential_rules_equal_those_of_format_1():
    """Before changing `CREDENTIAL_RULES`, copy the current rules to format_1_rows.py."""
    assert digest_json(CREDENTIAL_RULES) == "4c82df279e4113cf"


@pytest.mark.parametrize(
    ("text", "canonical_text"),
    [
        (
            '{"b": [true, null], "é": 1, "a": "\\u001f\\n\\u007f/"}',
            '{"a":"\\u001f\\n\x7f/","b":[true,null],"é":1}',
        ),
        ("[0.1, 0.0001, 1234567.25, 18446744073709551616]", "[0.1,0.0001,1234567.25,18446744073709551616]"),
        ("5.0", "5"),
        ('{"a": -0.0}', '{"a":0}'),
        ("[1e16]", "[10000000000000000]"),
        ("[0.00001]", "[1e-05]"),
        ("1.5e-7", "1.5e-07"),
        ("not JSON", '"not JSON"'),
    ],
)
def test_format_1_digests_hash_the_canonical_text(text, canonical_text):
    expected = sha256(canonical_text.encode()).hexdigest()[:16]
    columns = derive_call_columns(text, text, is_error=None)
    assert columns[COLUMN_PREFIX + "input_digest"] == columns[COLUMN_PREFIX + "output_digest"] == expected
