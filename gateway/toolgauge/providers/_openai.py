"""The toolsets for OpenAI's Responses and Chat Completions APIs, which other servers implement too."""

from typing import Any, Final

from toolgauge._gateway.result import Result
from toolgauge.providers._reply import (
    ParsedCall,
    ParsedReply,
    create_reply_type_error,
    get_field,
    get_stop_reason,
    has_field,
)
from toolgauge.providers._strict import OPENAI_STRICT_RULES
from toolgauge.providers._toolset import ExposedTool, JsonObject, Toolset

# A finish reason in neither set discards the reply. Most of these values come from compatible servers.
_CHAT_TRUNCATION_REASONS: Final = {"length", "max_tokens", "model_length"}
_CHAT_COMPLETION_REASONS: Final = {
    "stop",
    "tool_calls",
    "function_call",
    "tool_call",
    "tool_use",
    "end_turn",
    "stop_sequence",
    "eos",
    "eos_token",
}
# The reasons for an `incomplete` response whose finished items are usable.
_RESPONSE_TRUNCATION_REASONS: Final = {
    "incomplete",
    "max_output_tokens",
    "max_tokens",
    "max_messages",
    "steered",
}
_RESPONSE_PAUSE_REASON: Final = "reasoning_deadline_exceeded"


class OpenAIResponses(Toolset):
    """A toolset for OpenAI's `client.responses.create`. It takes the arguments of `Toolset`."""

    _strict_rules = OPENAI_STRICT_RULES

    def _format_definition(self, exposed: ExposedTool) -> JsonObject:
        # In this API `strict` defaults to true, so it is always set.
        return {"type": "function", **_format_function(exposed), "strict": exposed.is_strict}

    def _format_request(
        self, definitions: list[JsonObject], mode: str, forced_name: str | None, parallel: bool | None
    ) -> JsonObject:
        return _build_request(
            definitions, {"type": "function", "name": forced_name} if forced_name else mode, parallel
        )

    def _parse_reply(self, reply: Any) -> ParsedReply:
        items = reply if isinstance(reply, list | tuple) else get_field(reply, "output")
        if items is None:
            raise create_reply_type_error(reply, "a response or a list of its output items")
        status = get_stop_reason(reply, "status")
        stop_reason = _get_response_stop_reason(reply, status, items)
        calls = [
            ParsedCall(
                get_field(item, "call_id"),
                get_field(item, "name") or "",
                get_field(item, "arguments"),
                _is_item_truncated(item, status, is_last=index == len(items) - 1),
            )
            for index, item in enumerate(items)
            if get_field(item, "type") == "function_call"
        ]
        if stop_reason == _RESPONSE_PAUSE_REASON:
            return ParsedReply(calls, "paused", stop_reason)
        if stop_reason in ("queued", "in_progress"):  # Its calls run when the finished response is passed.
            return ParsedReply([], "discarded", stop_reason)
        is_usable = stop_reason in (None, "completed") or stop_reason in _RESPONSE_TRUNCATION_REASONS
        return ParsedReply(calls, "complete" if is_usable else "discarded", stop_reason)

    def _format_results(self, call_results: list[tuple[ParsedCall, Result]]) -> list[JsonObject]:
        return [
            {"type": "function_call_output", "call_id": call.id, "output": result.to_json()}
            for call, result in call_results
        ]


class OpenAIChat(Toolset):
    """A toolset for OpenAI's `client.chat.completions.create`. It takes the arguments of `Toolset`."""

    _strict_rules = OPENAI_STRICT_RULES

    def _format_definition(self, exposed: ExposedTool) -> JsonObject:
        return {
            "type": "function",
            "function": _format_function(exposed) | ({"strict": True} if exposed.is_strict else {}),
        }

    def _format_request(
        self, definitions: list[JsonObject], mode: str, forced_name: str | None, parallel: bool | None
    ) -> JsonObject:
        return _build_request(
            definitions,
            {"type": "function", "function": {"name": forced_name}} if forced_name else mode,
            parallel,
        )

    def _parse_reply(self, reply: Any) -> ParsedReply:
        stop_reason = None
        if (choices := get_field(reply, "choices")) is not None:
            if not choices:
                return ParsedReply([])
            stop_reason = get_stop_reason(choices[0], "finish_reason")
            reply = get_field(choices[0], "message") or reply
        if not isinstance(reply, list | tuple):
            is_text = has_field(reply, "role") and isinstance(get_field(reply, "content"), str | None)
            if not (has_field(reply, "tool_calls") or is_text):
                raise create_reply_type_error(reply, "a chat completion, its message or a list of tool calls")
            if get_field(reply, "refusal"):
                stop_reason = "refusal"
            reply = get_field(reply, "tool_calls") or []
        normalized_reason = (stop_reason or "stop").lower()
        is_truncated = normalized_reason in _CHAT_TRUNCATION_REASONS
        calls = [
            ParsedCall(
                get_field(item, "id"),
                get_field(function, "name") or "",
                get_field(function, "arguments"),
                is_truncated and item is reply[-1],
            )
            for item in reply
            if (function := get_field(item, "function")) is not None
        ]
        is_usable = is_truncated or normalized_reason in _CHAT_COMPLETION_REASONS
        return ParsedReply(calls, "complete" if is_usable else "discarded", stop_reason)

    def _format_results(self, call_results: list[tuple[ParsedCall, Result]]) -> list[JsonObject]:
        return [
            {"role": "tool", "tool_call_id": call.id, "content": result.to_json()}
            for call, result in call_results
        ]


def _get_response_stop_reason(response: Any, status: str | None, items: Any) -> str | None:
    """Return the most specific of a response's error, refusal, incomplete reason and `status`."""
    if get_field(response, "error"):
        return "failed"
    messages = (item for item in items if get_field(item, "type") == "message")
    if any(
        get_field(part, "type") == "refusal" for item in messages for part in get_field(item, "content") or ()
    ):
        return "refusal"
    if status == "incomplete":
        return get_stop_reason(get_field(response, "incomplete_details"), "reason") or status
    return status


def _is_item_truncated(item: Any, response_status: str | None, *, is_last: bool) -> bool:
    item_status = get_field(item, "status")
    if item_status is None:
        return is_last and response_status == "incomplete"
    # A completed response overrides an item status that a compatible server did not update.
    return bool(item_status == "incomplete" or "completed" not in (item_status, response_status))


def _format_function(exposed: ExposedTool) -> JsonObject:
    return {"name": exposed.name, "description": exposed.tool.description, "parameters": exposed.schema}


def _build_request(
    definitions: list[JsonObject], choice: JsonObject | str, parallel: bool | None
) -> JsonObject:
    request = {"tools": definitions, "tool_choice": choice}
    return request if parallel is None else request | {"parallel_tool_calls": parallel}
