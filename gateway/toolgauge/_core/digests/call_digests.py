"""The digests of a tool call's arguments and result, computed identically by the SDK and the collector."""

from typing import Any, Final

from toolgauge._core.digests.canonical_text import CanonicalEncoder, encode_result_text, encode_small_json
from toolgauge._core.digests.hashing import hash_text
from toolgauge._core.digests.normalization import normalize_value
from toolgauge._core.digests.secret_values import has_embedded_secret
from toolgauge._core.result_unwrapping import unwrap_result

# The strings of a longer result are not searched for secrets: to confirm a guess of the secret from the
# digest, one would have to know the rest of the result.
_MAX_SEARCHED_RESULT_LENGTH: Final = 1024
# Below this length, creating the parser costs more than `encode_result_text` saves.
_MIN_BULK_TEXT_LENGTH: Final = 512


def compute_content_digest(arguments: Any) -> tuple[str | None, bool, Any]:
    """Return `(content_digest, has_secret, normalized_arguments)` for a call's `arguments`.

    `content_digest` is None if an argument can't be read without side effects. If `has_secret` is true it
    would confirm a guess of the secret, so pass it through `compute_keyed_digest` before storing it.
    """
    try:
        text = encode_small_json(arguments)
    except Exception:  # Another thread modified `arguments` during the iteration.
        text = None
    has_secret = False
    if text is None:
        arguments = normalize_value(arguments)
        text, has_secret = _encode_object(arguments)
        if text is None:
            return None, has_secret or _has_readable_secret(arguments), arguments
    return hash_text(text), has_secret or has_embedded_secret(text), arguments


def _has_readable_secret(arguments: object) -> bool:
    """Search each argument separately, since the encoder stops at the first one that it can't encode."""
    for name, value in arguments.items() if type(arguments) is dict else ():
        text, has_secret = _encode_object({name: value})
        if has_secret or (text is not None and has_embedded_secret(text)):
            return True
    return False


def compute_output_digest(value: object, has_secret: bool) -> str | None:
    """Return the digest of the result `value`, or None if it contains a secret or can't be encoded.

    `has_secret` is whether the call's arguments contain a secret, which the result may repeat.
    """
    if has_secret:
        return None
    text = encode_result_text(value) if type(value) is str and len(value) >= _MIN_BULK_TEXT_LENGTH else None
    if text is None:
        value = unwrap_result(value)
        try:
            text = encode_small_json(value)
        except Exception:  # Another thread modified `value` during the iteration.
            text = None
        if text is None:
            text, has_secret = _encode_object(value)
    if text is None or has_secret or (len(text) <= _MAX_SEARCHED_RESULT_LENGTH and has_embedded_secret(text)):
        return None
    return hash_text(text)


def _encode_object(value: object) -> tuple[str | None, bool]:
    """Return the canonical text of `value`, or None, and whether a field contains a secret."""
    encoder = CanonicalEncoder()
    try:
        return encoder.encode(value), encoder.has_secret
    except Exception:
        return None, encoder.has_secret
