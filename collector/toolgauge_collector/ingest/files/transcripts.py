"""Converting chat transcripts in OpenAI's and Anthropic's formats to rows of calls and runs."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from toolgauge_collector.ingest import payloads
from toolgauge_collector.ingest.files import format_1_rows
from toolgauge_collector.ingest.files.import_state import FileImportState
from toolgauge_collector.schema.json_text import convert_to_text

_RESPONSES_API_ITEM_TYPES = ("function_call", "function_call_output", "reasoning")
_MISSING_RESULT_NOTE = "Calls without a result were not counted."


class _OpenAIFunction(msgspec.Struct):
    name: str
    arguments: Any = None


class _OpenAIToolCall(msgspec.Struct):
    id: str | None = None
    function: _OpenAIFunction | None = None


class _AnthropicContentBlock(msgspec.Struct):
    type: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


class _TranscriptMessage(msgspec.Struct):
    """A chat message, or an item of OpenAI's Responses API."""

    role: str | None = None
    type: str | None = None
    content: Any = None
    name: str | None = None
    tool_calls: list[_OpenAIToolCall] | None = None
    tool_call_id: str | None = None
    function_call: _OpenAIFunction | None = None
    call_id: str | None = None
    arguments: Any = None
    output: Any = None
    status: str | None = None


class _CallEvent(NamedTuple):
    call_id: str | None
    tool_name: str | None
    arguments: Any


class _ResultEvent(NamedTuple):
    call_id: str | None
    content: Any
    is_error: bool | None = None


def is_message(value: dict[str, Any]) -> bool:
    """Return whether the JSON object `value` is a chat message or an item of the Responses API."""
    return "role" in value or value.get("type") in _RESPONSES_API_ITEM_TYPES


def iter_rows(run: dict[str, Any], messages: list[Any], state: FileImportState) -> Iterator[dict[str, Any]]:
    """Convert one transcript.

    Args:
        run: The transcript's own fields, by column name.
        messages: Its messages, as parsed JSON.
        state: Receives a note if a call has no result.

    Yields:
        A row for each call that has a result, then a row for the run.

    Raises:
        msgspec.ValidationError: If `messages` is not in a supported format.
    """
    run_identity = {name: run.get(name) for name in ("run_id", "service", "release", "environment")}
    pending_calls: defaultdict[str | None, deque[tuple[int, _CallEvent]]] = defaultdict(deque)
    run_id, step_index = convert_to_text(run.get("run_id")), 0
    for message in msgspec.convert(messages, list[_TranscriptMessage]):
        events = list(_iter_events(message))
        if message.role == "assistant":
            # Call ids are reused, so a result belongs to the latest turn that used its id.
            for event in events:
                if pending_calls.pop(event.call_id, None):
                    state.notes.add(_MISSING_RESULT_NOTE)
        for event in events:
            if isinstance(event, _CallEvent):
                pending_calls[event.call_id].append((step_index, event))
                step_index += 1
            elif pending_calls[event.call_id]:
                yield run_identity | _build_call_row(*pending_calls[event.call_id].popleft(), event, run_id)
    if any(pending_calls.values()):
        state.notes.add(_MISSING_RESULT_NOTE)
    yield {"outcome": None} | {
        name: value for name, value in run.items() if name not in ("status", "result_status")
    }


def _iter_events(message: _TranscriptMessage) -> Iterator[_CallEvent | _ResultEvent]:
    for call in message.tool_calls or ():
        if call.function:
            yield _CallEvent(call.id, call.function.name, call.function.arguments)
    if message.function_call:
        yield _CallEvent(None, message.function_call.name, message.function_call.arguments)
    if message.type == "function_call":
        yield _CallEvent(message.call_id, message.name, message.arguments)
    elif message.type == "function_call_output":
        yield _ResultEvent(message.call_id, message.output)
    elif message.role in ("tool", "function"):
        yield _ResultEvent(message.tool_call_id, message.content, message.status == "error" or None)
    elif isinstance(message.content, list):
        for block in msgspec.convert(message.content, list[_AnthropicContentBlock | str]):
            if isinstance(block, str) or block.type is None:
                continue
            if block.type.endswith("tool_use"):
                yield _CallEvent(block.id, block.name, block.input)
            elif block.type.endswith("tool_result"):
                yield _ResultEvent(block.tool_use_id, block.content, block.is_error)


def _build_call_row(
    step_index: int, call: _CallEvent, result: _ResultEvent, run_id: str | None
) -> dict[str, Any]:
    arguments, content = convert_to_text(call.arguments), convert_to_text(result.content) or ""
    input_digest, has_secret = payloads.digest_arguments(arguments, run_id)
    classification = payloads.classify_result(content, bool(result.is_error))
    return {
        "step_id": step_index,
        "tool_call_id": call.call_id,
        "tool_name": call.tool_name,
        "result_status": classification.status,
        "error_code": classification.error_code,
        "error_message": classification.error_message,
        "input_digest": input_digest,
        "output_digest": None if has_secret else classification.output_digest,
        # Sanitization masks the arguments' values in the message, and then drops this column.
        "arguments": arguments if classification.error_message else None,
        **format_1_rows.derive_call_columns(arguments, content, result.is_error),
    }
