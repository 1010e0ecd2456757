"""Recognition of argument and field names that hold a secret."""

from toolgauge._core.redaction.secret_names import is_secret_name


def test_is_secret_name_matches_only_credential_field_names():
    secret_names = [
        "pin",
        "newPIN",
        "otp_code",
        "cvv2",
        "db_password",
        "user_ssn",
        "cardNumber",
        "X-Api-Key",
        "basic_auth",
        "token",
    ]
    public_names = [
        "page_token",
        "nextPageToken",
        "max_tokens",
        "token_count",
        "shipping",
        "zip_code",
        "order_id",
        "author",
    ]
    assert [name for name in secret_names + public_names if is_secret_name(name)] == secret_names
