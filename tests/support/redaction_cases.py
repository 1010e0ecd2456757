"""Messages and keys with their expected stored forms. Numbers are the issuers' published test values."""

from tests.support.digests import hash_text

EMAIL = "jane.doe@example.com"
IBAN = "DE89370400440532013000"

# Each message, with the part that must be masked in «guillemets».
MARKED_MESSAGES = [
    "no account for «jane.doe@example.com».",
    "KeyError: '«sean.o'brien+shop@mail.example.co.uk»'",
    "«josé@example.es» and <«b@example.org»> bounced",
    "invalid literal for int() with base 10: '«4111 1111 1111 1111»'",
    "declined: «4242424242424242», «3782 822463 10005», «5555-5555-5555-4444»",
    "no transfer to «DE89370400440532013000» or «GB82 WEST 1234 5698 7654 32» EUR",
    "«078-05-1120» is on file",
    "cannot text «+44 20 7946 0958» or «(415) 555-0100»",
    "wrong PIN «4821» for {'cvv': «123», 'cardNumber': '«12345678»'}",
    "passport number «X1234567» has expired",
    'unique constraint "u" DETAIL: Key (name)=(«Jane (Doe)») already exists.',
    "DETAIL: Failing row contains («1, Jane, null»).",
    "(1062, \"Duplicate entry '«Jane Doe»' for key 'users.name'\")",
    "failed\n[SQL: INSERT INTO t VALUES (?)]\n[parameters: «('Jane',)»]",
    "404 Not Found for url: https://hooks.example.com/services/T000/B000/«XXsEcReTXX0123456789abcd»",
    "Max retries exceeded with url: /«bot123456:AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw»/sendMessage (X)",
    "GET https://api.example.com/v2/weather?appid=«0123abcd»&page=2&q=«Jane+Doe» failed",
    "could not connect to postgres://app:«hunter2»@db/prod",
    "Command '['mysql', '-uroot', '-p«hunter 2»']' returned non-zero exit status 1.",
    "Command '['curl', '-u', 'admin:«hunter2»', 'http://host/']' timed out after 5 seconds",
    "Command '['deploy', '--db-password', '«hunter 2»', '--fast']' died",
    "Command 'sshpass -p «hunter2» ssh -p 22 host' failed",
    "Command 'docker login -u ann -p «hunter2»' failed",
    "redis-cli -h cache -a «hunter2» ping failed",
    "tool --token «hunter2» --verbose failed",
    f'body "declined:\\n«4111111111111111»\\t«{IBAN}»"',
    "declined: «4111.1111.1111.1111», «4111\u00a01111\u00a01111\u00a01111»",
    "cannot call «415.555.0100»",
    "no transfer to «DE89-3704-0044-0532-0130-00»",
    '<wsse:Password Type="text">«hunter 2»</wsse:Password><Pin>«4821»</Pin><Code>5001</Code>',
    f"key «SG.{'a' * 22}.{'B' * 43}» is revoked",
    f"«npm_{'a1' * 18}» or «shpat_{'0f' * 16}» has expired",
]
ORDINARY_MESSAGES = [
    "npm_config_cache is not writable on 192.168.100.200",
    "<Error><Code>ExpiredToken</Code><Shipping>1250</Shipping></Error>",
    "order ORD-2027-000123 not found",
    "order 112-1234567-1234567 shipped at 1799412000000 (2027-01-08T12:00:00+01:00)",
    "request 3f2a9c1e-7712-4111-9111-012345678912 failed with 503 after 30000 ms",
    "expected 0.4111111111111111, got 1234567890123456",
    "404 Client Error: Not Found for url: https://api.example.com/v1/GetCustomerOrderHistory/42?page=2",
    "see https://docs.example.com/guides/rate-limits-and-quotas-2027#retries",
    "HTTPConnectionPool(host='10.0.0.12', port=8080): Read timed out. (read timeout=5)",
    "Command '['mkdir', '-p', '/srv/data']' returned non-zero exit status 1.",
    "Command 'git push -u origin main' returned non-zero exit status 128.",
    "--password is required",
    "cannot install left-pad@1.3.0",
    "KeyError: 'order_id'",
    "Error: payment amount does not add up, total price is 305, but paid 255",
]
ORDINARY_KEYS = [
    "ORD-2027-000123",
    "112-1234567-1234567",
    "1799412000000",
    "20270108125434",
    "4111111111111112",  # fails the Luhn check
    "PO2027000012345678",
    "3f2a9c1e-7712-4111-9111-012345678912",
    "reset_password:42",
    "task-1234567890",
    '["A1","25"]',
    "https://shop.example.com/orders?id=A1001",
]


def split_marked_message(marked_message):
    """Return the raw message and its expected stored form."""
    parts = marked_message.replace("»", "«").split("«")
    return "".join(parts), "[redacted]".join(parts[::2])


def format_digest(text):
    """Return the documented placeholder, computed without the code under test."""
    return f"[redacted:{hash_text(text)}]"
