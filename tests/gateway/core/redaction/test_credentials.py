"""Removal of passwords, tokens and keys from text."""

import json

import pytest

from toolgauge._core.redaction.credentials import mask_credentials
from toolgauge._core.redaction.shortening import shorten_message


@pytest.mark.parametrize(
    "text",
    [
        "Authorization: Bearer hunter2",
        "sent Bearer hunter2.abc to the API",
        "{'authorization': 'Token hunter2'}",
        "Basic dXNlhunter2cjpw==",
        "postgres://app:hunter2@db:5432/shop",
        "redis://:p@ss/hunter2@cache",
        "GET /v1?key=hunter2&q=1",
        "DB_PASSWORD=hunter2",
        '{"api_key": "a b hunter2"}',
        '{\\"accessToken\\": \\"a hunter2\\"}',
        "X-Api-Key: hunter2",
        '[["user", "ann"], ["password", "a hunter2"]]',
        '[\n  "password",\n  "hunter2"\n]',
        "('Authorization', 'Bearer hunter2')",
        "[(b'x-api-key', b'hunter2')]",
        "('token', ['hunter2'])",
        '{"name": "password", "value": "hunter2"}',
        '{"name": "Authorization", "value": "hunter2"}',
        "('Cookie', 'a=hunter2') password='hunter2'",
        '{"value": "hunter2", "name": "Authorization"}',
        '{"Name": "/prod/db/password", "Type": "SecureString", "Value": "hunter2"}',
        json.dumps(json.dumps({"key": "API key", "value": "hunter2"})),
        json.dumps(json.dumps(["secret", "hunter2"])),
        "Header(name='Cookie', value='a=hunter2')",
        "Cookie: a=1; b=hunter2",
        "Incorrect API key provided: sk-proj-hunter2hunter2",
        "AKIAHUNTER2HUNTER2AB",
        "ghp_hunter2hunter2hunter2",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.hunter2",
        "[type=int_parsing, input_value={'a': 'x, hunter2'}, input_type=dict]",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter2",
    ],
)
def test_credentials_are_masked_in_text(text):
    assert "hunter2" not in mask_credentials(text).lower()
    assert "hunter2" not in shorten_message("x " * 140 + text)


@pytest.mark.parametrize(
    "text",
    [
        "Basic authentication failed",
        "the bearer token has expired",
        "max_tokens=4096 is too many",
        "required: ['password', 'user', 'host'], given ('max_tokens', 5)",
        '[{"name": "password"}, {"name": "user", "value": "ann"}]',
        "http://localhost:8080/users/a@example.com timed out",
        "KeyError: 'order_id' in task-1234567890",
    ],
)
def test_text_without_credentials_is_unchanged(text):
    assert mask_credentials(text) == text


@pytest.mark.parametrize(
    "repeated_text",
    [
        "a",
        "://a:",
        "eyJ",
        "eyJaaaa-",
        "token='",
        "input_value=",
        "basic a",
        " ",
        "('pwd',",
        "('pwd',[",
        "value=",
        "value=[",
        "key='pwd',",
    ],
)
def test_credential_masking_is_not_quadratic_on_repetitive_input(repeated_text):
    """Quadratic time would exceed the suite's timeout."""
    assert mask_credentials(repeated_text * (300_000 // len(repeated_text)))


def test_lone_surrogates_are_replaced():
    assert mask_credentials("a\udc80b") == "a\ufffdb"
