"""Convert tools and results to the Model Context Protocol's formats, and the toolset that uses them."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final

from toolgauge._core.redaction.shortening import shorten_message
from toolgauge._gateway.result import Result
from toolgauge._gateway.tools.definition import Tool
from toolgauge._gateway.tools.model_schema import build_model_schema, inline_root_ref
from toolgauge.event import SideEffect
from toolgauge.providers._names import MCP_NAME_CONSTRAINTS
from toolgauge.providers._reply import ParsedCall, ParsedReply, create_reply_type_error, get_field
from toolgauge.providers._toolset import ExposedTool, JsonObject, Toolset

_WITHHELD_MESSAGE: Final = "Its details are withheld"
_PUBLIC_ERROR_PACKAGES: Final = ("toolgauge", "mcp", "fastmcp")


def mcp_definition(tool: Tool) -> dict[str, Any]:
    """Convert a tool to an entry of MCP's `tools/list` result.

    Args:
        tool: One of `gateway.tools`.

    Returns:
        The definition, with annotations derived from the tool's side effect and key rule.
    """
    # An undeclared tool may be a write, so it gets no hint that would let a client retry it.
    annotations = {} if tool.declared_side_effect is None else {"readOnlyHint": not tool.is_write}
    if tool.is_write:
        annotations["destructiveHint"] = tool.side_effect == "write_high"
        annotations["idempotentHint"] = tool.idempotent or tool.key_rule is not None
    definition = {"name": tool.name, "description": tool.description, "inputSchema": build_model_schema(tool)}
    # Clients from before the 2026 revision reject the whole list if an output schema is not an object.
    if (output_schema := inline_root_ref(tool.output_schema or {})).get("type") == "object":
        definition["outputSchema"] = output_schema
    return definition | {"annotations": annotations}


def infer_side_effect_from_hints(annotations: Mapping[str, Any]) -> SideEffect | None:
    """Return the side effect that a tool's MCP `annotations` state, or None if they have neither hint."""
    is_read_only, is_destructive = annotations.get("readOnlyHint"), annotations.get("destructiveHint")
    if is_read_only is True:
        return "read"
    if is_destructive is False:
        return "write_low"
    # In MCP, `destructiveHint` defaults to true.
    return "write_high" if is_read_only is False or is_destructive else None


def mcp_result(result: Result) -> dict[str, Any]:
    """Convert a gateway's result to MCP's `tools/call` result.

    Args:
        result: The result of a gateway call.

    Returns:
        A `CallToolResult` as a dict. Secrets are masked. An exception's message is withheld, unless the
        exception is a `ToolError` or an `MCPError`.
    """
    return format_call_result(_withhold_exception_text(result))


def _withhold_exception_text(result: Result) -> Result:
    error, message, hint = result.exception, result.message, result.hint
    # A stored failure does not record whether its message came from an exception.
    if not (message and hint) or (error is None and result.idempotency_outcome != "replayed"):
        return result
    public_text = shorten_message(str(error)) if _is_public_error(error) else _WITHHELD_MESSAGE
    if hint.startswith(message) and result.status == "rejected":
        return replace(result, hint=f"{public_text}.{hint.removeprefix(message)}")
    # In a tool's failure, the message follows the error code, which is in parentheses.
    before, separator, after = hint.partition(f"). {message}")
    if not separator:
        return replace(result, hint=f"{result.tool} failed ({result.error_code}). {public_text}.")
    if message.endswith(".") and not public_text.endswith("."):
        public_text += "."
    return replace(result, hint=f"{before}). {public_text}{after}")


def _is_public_error(error: BaseException | None) -> bool:
    """Return whether `error` is of a class whose message is written for the client."""
    return any(
        base.__name__ in ("ToolError", "MCPError")
        and base.__module__.partition(".")[0] in _PUBLIC_ERROR_PACKAGES
        for base in type(error).__mro__
    )


def format_call_result(result: Result) -> dict[str, Any]:
    """Like `mcp_result`, but with an exception's text, for a caller in the same process."""
    result_data = result.to_dict()
    text_block = {"type": "text", "text": json.dumps(result_data, ensure_ascii=False)}
    call_result = {"resultType": "complete", "content": [text_block], "isError": not result.ok}
    if result.ok and isinstance(result_data["value"], dict):
        call_result["structuredContent"] = result_data["value"]
    return call_result


class MCP(Toolset):
    """A toolset for a custom MCP server. It takes the arguments of `Toolset`, and ignores `strict`.

    `request()` is the result of `tools/list`, and `run(params).messages[0]` that of a `tools/call`.
    """

    _name_constraints = MCP_NAME_CONSTRAINTS

    def _format_definition(self, exposed: ExposedTool) -> JsonObject:
        return mcp_definition(exposed.tool) | {"name": exposed.name}

    def request(self, choice: str = "auto", *, parallel: bool | None = None) -> JsonObject:
        """Build the result of `tools/list`.

        Args:
            choice: Must be `auto`, since in MCP the client sets the tool choice.
            parallel: Must be None, for the same reason.

        Returns:
            `{"tools": [...]}` with the exposed tools.

        Raises:
            ValueError: If an argument is not its default, or a pattern in `only` matches no tool.
        """
        return {"tools": []} | super().request(choice, parallel=parallel)

    def _format_request(
        self, definitions: list[JsonObject], mode: str, forced_name: str | None, parallel: bool | None
    ) -> JsonObject:
        if mode != "auto" or parallel is not None:
            raise ValueError(
                "an MCP server cannot set the tool choice or parallel calls, "
                f"got choice={forced_name or mode!r} and parallel={parallel!r}"
            )
        return {"tools": definitions}

    def _parse_reply(self, reply: Any) -> ParsedReply:
        calls = []
        for request in reply if isinstance(reply, list | tuple) else [reply]:
            params, request_id = get_field(request, "params") or request, get_field(request, "id")
            if not isinstance(name := get_field(params, "name"), str):
                raise create_reply_type_error(request, "a tools/call request or its params")
            calls.append(
                ParsedCall(
                    None if request_id is None else str(request_id), name, get_field(params, "arguments")
                )
            )
        return ParsedReply(calls)

    def _format_results(self, call_results: list[tuple[ParsedCall, Result]]) -> list[JsonObject]:
        return [mcp_result(result) for _, result in call_results]
