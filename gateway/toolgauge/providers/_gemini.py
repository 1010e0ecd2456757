"""The toolsets for Gemini's two APIs. Field names follow Google's Python client library."""

from typing import Any, Final

from toolgauge._gateway.result import Result
from toolgauge.providers._names import GEMINI_NAME_CONSTRAINTS
from toolgauge.providers._reply import (
    ParsedCall,
    ParsedReply,
    ReplyState,
    create_reply_type_error,
    get_field,
    get_stop_reason,
    has_field,
)
from toolgauge.providers._toolset import ExposedTool, JsonObject, Toolset

# Any other finish reason discards the reply: the safety filters, `OTHER` and values added later.
_CANDIDATE_STATES: Final[dict[str | None, ReplyState]] = {
    **dict.fromkeys((None, "FINISH_REASON_UNSPECIFIED", "STOP", "MAX_TOKENS"), "complete"),
    **dict.fromkeys(
        ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "MALFORMED_RESPONSE", "TOO_MANY_TOOL_CALLS"),
        "malformed",
    ),
}
_USABLE_INTERACTION_STATUSES: Final = (None, "completed", "requires_action", "idle", "incomplete")
_UNFINISHED_INTERACTION_STATUSES: Final = ("queued", "in_progress", "requires_continuation")


class _GeminiToolset(Toolset):
    _name_constraints = GEMINI_NAME_CONSTRAINTS

    def _translate_mode(self, mode: str, parallel: bool | None) -> str:
        if parallel is False:
            raise ValueError(
                "parallel=False is unsupported: Gemini has no setting that disables parallel calls. "
                "To run them sequentially, create the toolset with concurrency=1."
            )
        return {"auto": "validated" if self._is_strict else "auto", "required": "any", "none": "none"}[mode]


class Gemini(_GeminiToolset):
    """A toolset for Gemini's `client.models.generate_content`. It takes the arguments of `Toolset`.

    Pass the result of `request()` as the client's `config`.
    """

    def _format_definition(self, exposed: ExposedTool) -> JsonObject:
        return {
            "name": exposed.name,
            "description": exposed.tool.description,
            "parameters_json_schema": exposed.schema,
        }

    def _format_request(
        self, definitions: list[JsonObject], mode: str, forced_name: str | None, parallel: bool | None
    ) -> JsonObject:
        calling_config: JsonObject = {"mode": self._translate_mode(mode, parallel).upper()}
        if forced_name:
            calling_config["allowed_function_names"] = [forced_name]
        return {
            "tools": [{"function_declarations": definitions}],
            "tool_config": {"function_calling_config": calling_config},
        }

    def _parse_reply(self, reply: Any) -> ParsedReply:
        stop_reason = None
        if has_field(reply, "candidates", "promptFeedback", "prompt_feedback"):
            feedback = get_field(reply, "prompt_feedback", "promptFeedback")
            # A prompt that was blocked has no candidate, and a candidate may have no content.
            candidate = (get_field(reply, "candidates") or [None])[0]
            if candidate is None and (reason := get_stop_reason(feedback, "block_reason", "blockReason")):
                return ParsedReply([], "discarded", reason)
            stop_reason = get_stop_reason(candidate, "finish_reason", "finishReason")
            reply = get_field(candidate, "content") or []
        if not isinstance(reply, list | tuple):
            if not has_field(reply, "parts") and get_field(reply, "role") != "model":
                raise create_reply_type_error(reply, "a response, its content or a list of parts")
            reply = get_field(reply, "parts") or []
        parts = [get_field(part, "function_call", "functionCall") or part for part in reply]
        calls = [
            ParsedCall(
                get_field(part, "id"),
                name,
                get_field(part, "args"),
                is_truncated=stop_reason == "MAX_TOKENS" and index == len(parts) - 1,
            )
            for index, part in enumerate(parts)
            if (name := get_field(part, "name")) is not None
        ]
        return ParsedReply(calls, _CANDIDATE_STATES.get(stop_reason, "discarded"), stop_reason)

    def _prepare_continuation(self, reply: Any, parsed_reply: ParsedReply) -> list[JsonObject]:
        candidate = get_field(reply, "candidates")[0]
        if not get_field(get_field(candidate, "content"), "parts"):
            # The loop appends this content to its history, where None or an empty content is an error.
            content = {"role": "model", "parts": [{"text": f"({parsed_reply.stop_reason})"}]}
            if isinstance(candidate, dict):
                candidate["content"] = content
            else:
                candidate.content = candidate.model_validate({"content": content}).content
        text = (
            f"Your last reply stopped with {parsed_reply.stop_reason}. Continue the task: "
            "call a declared function with valid arguments, or give your answer."
        )
        return [{"role": "user", "parts": [{"text": text}]}]

    def _format_results(self, call_results: list[tuple[ParsedCall, Result]]) -> list[JsonObject]:
        parts = []
        for call, result in call_results:
            function_response = {
                "name": call.name,
                "response": {"output" if result.ok else "error": result.to_dict()},
            }
            # Without ids, the model matches results to calls by their order.
            parts.append({"function_response": function_response | ({"id": call.id} if call.id else {})})
        return [{"role": "user", "parts": parts}]


class GeminiInteractions(_GeminiToolset):
    """A toolset for Gemini's `client.interactions.create`. It takes the arguments of `Toolset`."""

    def _format_definition(self, exposed: ExposedTool) -> JsonObject:
        return {
            "type": "function",
            "name": exposed.name,
            "description": exposed.tool.description,
            "parameters": exposed.schema,
        }

    def _format_request(
        self, definitions: list[JsonObject], mode: str, forced_name: str | None, parallel: bool | None
    ) -> JsonObject:
        mode = self._translate_mode(mode, parallel)
        choice = {"allowed_tools": {"mode": mode, "tools": [forced_name]}} if forced_name else mode
        return {"tools": definitions, "generation_config": {"tool_choice": choice}}

    def _parse_reply(self, reply: Any) -> ParsedReply:
        status = get_stop_reason(reply, "status")
        if not isinstance(reply, list | tuple):
            if not has_field(reply, "steps"):
                raise create_reply_type_error(reply, "an interaction or a list of its steps")
            reply = get_field(reply, "steps") or []
        if status in _UNFINISHED_INTERACTION_STATUSES:
            # Its calls run when the finished interaction is passed.
            return ParsedReply([], "discarded", status)
        # An interaction that is fetched again also contains its earlier steps.
        completed_call_ids = {
            get_field(step, "call_id") for step in reply if get_field(step, "type") == "function_result"
        }
        calls = [
            ParsedCall(
                get_field(step, "id"),
                get_field(step, "name") or "",
                get_field(step, "arguments"),
                is_truncated=status == "incomplete" and index == len(reply) - 1,
            )
            for index, step in enumerate(reply)
            if get_field(step, "type") == "function_call" and get_field(step, "id") not in completed_call_ids
        ]
        return ParsedReply(
            calls, "complete" if status in _USABLE_INTERACTION_STATUSES else "discarded", status
        )

    def _format_results(self, call_results: list[tuple[ParsedCall, Result]]) -> list[JsonObject]:
        return [
            {
                "type": "function_result",
                "call_id": call.id,
                "name": call.name,
                "result": result.to_json(),
                "is_error": not result.ok,
            }
            for call, result in call_results
        ]
