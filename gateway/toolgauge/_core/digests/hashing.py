"""Computing the digest of a value: the first 16 hex digits of the SHA-256 of its canonical text."""

from hashlib import sha256

from toolgauge._core.digests.canonical_text import CanonicalEncoder, encode_small_json


def compute_digest(value: object) -> str | None:
    """Return the digest of `value`, or None if its content can't be read without side effects.

    Equal digests count as duplicate writes, so an iterator or an opaque object has none.
    """
    text = to_canonical_text(value)
    return None if text is None else hash_text(text)


def hash_text(text: str) -> str:
    """Return the digest of the value whose canonical text is `text`."""
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]


def to_canonical_text(value: object) -> str | None:
    """Return the canonical text of `value`, or None if it has none."""
    try:
        return encode_small_json(value) or CanonicalEncoder().encode(value)
    except Exception:  # Opaque, circular, too deep, or modified by another thread during the iteration.
        return None
