"""Estimating how many events a segment's damaged bytes held. Damage also destroys line boundaries."""

from typing import Final

from pydantic_core import from_json

# For a segment that has no intact event to measure.
_TYPICAL_EVENT_BYTES: Final = 450


def is_valid_json(line: bytes) -> bool:
    try:
        from_json(line)
    except ValueError:
        return False
    return True


def compute_mean_event_bytes(content: bytes) -> float:
    """Return the mean length of the intact event lines in a segment's `content`."""
    lines = content.splitlines(keepends=True)
    lengths = [len(line) for line in lines if line.startswith(b'["') and is_valid_json(line)]
    return sum(lengths) / len(lengths) if lengths else _TYPICAL_EVENT_BYTES


def estimate_event_count(damaged_lines: list[bytes], mean_event_bytes: float) -> int:
    content = b"".join(damaged_lines)
    if len(content) >= mean_event_bytes and not _is_valid_utf8(content):
        return round(len(content) / mean_event_bytes)  # Binary data has line breaks at arbitrary offsets.
    return sum(max(round(len(line) / mean_event_bytes), 1) for line in damaged_lines)


def _is_valid_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True
