"""The provider-independent form of a model's reply, and accessors for parsing replies into it."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

# What a provider's stop reason means for the reply's tool calls and for the agent loop.
ReplyState = Literal[
    "complete",  # The calls run. This includes a reply that ended at a token limit.
    "paused",  # The calls run, and the loop continues even if there are none.
    "malformed",  # No call runs, and the model is asked to try again.
    "discarded",  # No call runs, and the loop stops.
]


class ParsedCall(NamedTuple):
    id: str | None
    name: str
    arguments: Any
    is_truncated: bool = False  # Generation stopped inside this call, so its arguments may be incomplete.
    is_discarded: bool = False  # The provider discarded this call, but not the whole reply.


class ParsedReply(NamedTuple):
    calls: list[ParsedCall]
    state: ReplyState = "complete"
    stop_reason: str | None = None


def get_stop_reason(source: Any, *names: str) -> str | None:
    """Return the first non-empty field of `names` as text. Client libraries use both strings and enums."""
    value = get_field(source, *names)
    return str(getattr(value, "value", value)) if value else None


def get_field(source: Any, *names: str) -> Any:
    """Return the first of the fields `names` that is not None, from an object or a mapping."""
    for name in names:
        value = source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
        if value is not None:
            return value
    return None


def has_field(source: Any, *names: str) -> bool:
    return any(name in source if isinstance(source, Mapping) else hasattr(source, name) for name in names)


def create_reply_type_error(reply: Any, expected: str) -> TypeError:
    """A stream or another provider's reply is an error, so that it is not mistaken for a final answer."""
    return TypeError(
        f"reply must be {expected}, got {type(reply).__name__}. For a stream, pass its final response."
    )
