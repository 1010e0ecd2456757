"""The documented digest, computed without the code under test."""

from hashlib import sha256


def hash_text(text):
    """Return the first 16 hexadecimal digits of the SHA-256 of `text`."""
    return sha256(text.encode()).hexdigest()[:16]
