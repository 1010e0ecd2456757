"""The collector's documented size limits and timeouts."""

MAX_REQUEST_BYTES = 64 << 20  # Also applies after decompression, and to one line or value of a file.
MAX_RESULT_BYTES = 1 << 30
MAX_QUEUED_BYTES = 256 << 20  # The total of the requests that are being received or await their commit.
QUERY_TIMEOUT_SECONDS = 60.0
LOCK_TIMEOUT_SECONDS = 30.0  # For another process to release the database file.
BODY_TIMEOUT_SECONDS = 60.0  # For the whole body of an OTLP request to arrive.
