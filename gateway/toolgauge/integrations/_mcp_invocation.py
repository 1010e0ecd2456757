"""The `Invocation` that the MCP adapters share, and conversions between MCP's types and toolgauge's."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

from mcp import MCPError
from mcp.types import CallToolResult, TextContent

from toolgauge._core.classification.failure import Failure
from toolgauge._gateway.execution.write_progress import mark_effect
from toolgauge._gateway.result import Result
from toolgauge._gateway.serialization import to_jsonable
from toolgauge._tracing.call_identity import compute_call_identity
from toolgauge.event import SideEffect
from toolgauge.integrations._errors import URL_ELICITATION_REQUIRED, classify_wrapped_error
from toolgauge.integrations._invocation import Invocation, generate_invocation_id
from toolgauge.providers._mcp import infer_side_effect_from_hints, mcp_result
from toolgauge.providers._reply import get_field

# The `toolgauge.layer` of a call that a server records.
SERVER_LAYER: Final = "mcp:server"
INTERRUPTED: Final = Failure("interrupted", None)


class TaskSubmitted(Exception):
    """Ends a call that returned a task `handle` and no result. `error` is set if the MCP SDK raised."""

    def __init__(self, handle: Any, error: Exception | None = None) -> None:
        super().__init__()
        self.handle, self.error = handle, error


def get_side_effect_hint(annotations: Any) -> SideEffect | None:
    if annotations is None:
        return None
    return infer_side_effect_from_hints(annotations.model_dump(by_alias=True))


def _is_extension_result(response: Any) -> bool:
    """Return whether `response` is an extension's result, such as a task handle, and not the tool's."""
    return get_field(response, "resultType", "result_type") not in (None, "complete", "input_required")


def parse_tool_result(data: Mapping[str, Any]) -> CallToolResult:
    # The protocol's own metadata is not part of the tool's result.
    meta = {
        key: value for key, value in (data.get("_meta") or {}).items() if "modelcontextprotocol" not in key
    }
    return CallToolResult.model_validate({**data, "_meta": meta or None})


def classify_server_tool_error(error: BaseException) -> Failure | None:
    """Classify an exception from a tool that runs in this process's server."""
    if isinstance(error, MCPError) and error.code == URL_ELICITATION_REQUIRED:
        return INTERRUPTED
    return classify_wrapped_error(error)


def extract_result_value(response: Any) -> Any:
    """Recover the tool's return value from a result with one text block. Return any other as it is."""
    if not isinstance(response, CallToolResult):
        return response
    if response.is_error or response.meta or len(response.content) != 1:
        return response
    structured_content, text = response.structured_content, getattr(response.content[0], "text", None)
    if text is None:
        return response
    if structured_content is None:
        with suppress(ValueError, RecursionError):
            if text[:1] == "{":
                return json.loads(text)
        return text
    with suppress(ValueError, RecursionError):
        is_object = isinstance(structured_content, dict) and structured_content != {"result": text}
        if is_object and json.loads(text) == structured_content:
            return structured_content
    return response


def _build_tool_result(value: Any) -> CallToolResult:
    if isinstance(value, CallToolResult):
        return value
    data = to_jsonable(value)
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    # MCP servers wrap a value that is not an object in a `result` property.
    structured_content = data if isinstance(data, dict) else {"result": data}
    return CallToolResult(content=[TextContent(text=text)], structured_content=structured_content)


class McpInvocation(Invocation):
    """An invocation whose response is a `CallToolResult`."""

    def get_invocation_id(self) -> object:
        """MCP has no call id that survives a retry, so a random id is safe only with a business key."""
        with suppress(Exception):  # The gateway reports a key rule that raises.
            if compute_call_identity(self.arguments, self.tool.options.get("business_key")).business_key:
                return generate_invocation_id()
        return None

    def extract_value(self, response: Any) -> Any:
        if _is_extension_result(response):
            raise TaskSubmitted(response)
        return extract_result_value(response)

    def classify_error(self, error: BaseException) -> Failure | None:
        if isinstance(error, TaskSubmitted):
            mark_effect()  # An interrupt would otherwise release the key.
            return INTERRUPTED
        return self.classify_mcp_error(error)

    def classify_mcp_error(self, error: BaseException) -> Failure | None:
        """Like `classify_error`, for any exception but `TaskSubmitted`."""
        raise NotImplementedError

    def build_response(self, value: Any) -> Any:
        return _build_tool_result(value)

    def build_degraded_response(self, result: Result) -> Any:
        response = _build_tool_result(result.value)
        return response.model_copy(
            update={"content": [*response.content, TextContent(text=result.hint or "")]}
        )

    def report_failure(self, result: Result) -> Any:
        return CallToolResult.model_validate(mcp_result(result))
