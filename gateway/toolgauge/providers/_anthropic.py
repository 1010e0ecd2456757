"""The toolset for Anthropic's Messages API."""

import copy
from typing import Any, Final

from toolgauge._gateway.result import Result
from toolgauge.providers._reply import (
    ParsedCall,
    ParsedReply,
    ReplyState,
    create_reply_type_error,
    get_field,
    get_stop_reason,
)
from toolgauge.providers._strict import ANTHROPIC_STRICT_RULES
from toolgauge.providers._toolset import ExposedTool, JsonObject, Toolset

_TRUNCATION_REASONS: Final = ("max_tokens", "model_context_window_exceeded", "stop_sequence")
# Any other stop reason discards the reply: `refusal`, `server_timeout` and values added later.
_REPLY_STATES: Final[dict[str | None, ReplyState]] = {
    **dict.fromkeys((None, "end_turn", "tool_use", *_TRUNCATION_REASONS), "complete"),
    "pause_turn": "paused",
    "compaction": "paused",
    "schema_enforcement_failed": "malformed",
}


class Anthropic(Toolset):
    """A toolset for Anthropic's `client.messages.create`. It takes the arguments of `Toolset`."""

    _strict_rules = ANTHROPIC_STRICT_RULES

    def _format_definition(self, exposed: ExposedTool) -> JsonObject:
        definition: JsonObject = {"name": exposed.name, "description": exposed.tool.description}
        definition["input_schema"] = exposed.schema
        if exposed.tool.examples:
            exposed.schema.pop("examples", None)
            definition["input_examples"] = copy.deepcopy(exposed.tool.examples)
        return definition | ({"strict": True} if exposed.is_strict else {})

    def _format_request(
        self, definitions: list[JsonObject], mode: str, forced_name: str | None, parallel: bool | None
    ) -> JsonObject:
        choice: JsonObject = (
            {"type": "tool", "name": forced_name}
            if forced_name
            else {"type": mode.replace("required", "any")}
        )
        if parallel is not None and mode != "none":
            choice["disable_parallel_tool_use"] = not parallel
        return {"tools": definitions, "tool_choice": choice}

    def _parse_reply(self, reply: Any) -> ParsedReply:
        blocks = reply if isinstance(reply, list | tuple) else get_field(reply, "content")
        if blocks is None or get_field(reply, "tool_calls"):
            raise create_reply_type_error(reply, "a message or a list of its content blocks")
        stop_reason = get_stop_reason(reply, "stop_reason")
        state = _REPLY_STATES.get(stop_reason, "discarded")
        if state == "paused":  # The API requires the reply back unchanged, as the last message.
            return ParsedReply([], state, stop_reason)
        # Blocks before a `fallback` block come from a model that then refused.
        fallback_index = max(
            (index for index, block in enumerate(blocks) if get_field(block, "type") == "fallback"),
            default=-1,
        )
        calls = [
            ParsedCall(
                get_field(block, "id"),
                get_field(block, "name") or "",
                get_field(block, "input"),
                is_truncated=stop_reason in _TRUNCATION_REASONS and index == len(blocks) - 1,
                is_discarded=index < fallback_index,
            )
            for index, block in enumerate(blocks)
            if get_field(block, "type") == "tool_use"
        ]
        if (
            get_field(reply, "incomplete_content") is not None
        ):  # The resumption beta accepts no results for them.
            calls = [call for call in calls if not call.is_discarded]
        if state == "malformed" and not calls:  # The application's output format failed, not a tool call.
            state = "discarded"
        return ParsedReply(calls, state, stop_reason)

    def _format_results(self, call_results: list[tuple[ParsedCall, Result]]) -> list[JsonObject]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": result.to_json(),
                "is_error": not result.ok,
            }
            for call, result in call_results
        ]
        return [{"role": "user", "content": blocks}]
