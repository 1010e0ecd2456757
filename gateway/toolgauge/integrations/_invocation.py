"""The interface that each framework implements for one tool call, and the runner of its attempts.

A *response* is a tool's result in the framework's own type, such as LangChain's `ToolMessage`. A *value* is
the data inside it, which the gateway classifies, digests and stores.
"""

from typing import Any, NamedTuple

from toolgauge._core.classification.exceptions import FAILURE_ATTRIBUTE
from toolgauge._core.classification.failure import Failure
from toolgauge._core.ids import generate_trace_id
from toolgauge._core.internal_errors import log_internal_error
from toolgauge._gateway.idempotency.records import Write
from toolgauge._gateway.result import Result
from toolgauge._tracing.tool_call import CallRecorder
from toolgauge.integrations._tool_resolver import ResolvedTool


class Invocation:
    """A tool call that a framework is about to make. A subclass converts to and from its types."""

    # `Adapter` sets these, for a call whose outcome arrives after it has returned.
    recorder: CallRecorder | None = None
    write: Write | None = None

    def __init__(self, tool: ResolvedTool, arguments: Any, call_id: str | None) -> None:
        self.tool, self.arguments, self.call_id = tool, arguments, call_id

    def invoke_tool(self, arguments: Any) -> Any:
        """Run the tool with `self.arguments` or validated ones. Return a response or an awaitable."""
        raise NotImplementedError

    def get_invocation_id(self) -> object:
        """Return an id that is stable when the framework re-executes this call, as on a resume.

        A write's idempotency key is derived from it. With None, no key is derived.
        """
        return None

    def classify_error(self, error: BaseException) -> Failure | None:
        """Classify a framework-specific exception. None leaves it to the default classification."""
        return None

    def extract_value(self, response: Any) -> Any:
        return response

    def build_response(self, value: Any) -> Any:
        """Build the response for a value that the tool did not just return, such as a replayed one."""
        return value

    def build_degraded_response(self, result: Result) -> Any:
        """Build the response for a result that came from a fallback."""
        return self.build_response(result.to_json())

    def report_failure(self, result: Result) -> Any:
        """Return the response, or raise the exception, that reports a failed `result` to the model."""
        return result.to_json()

    def is_approved(self) -> bool:
        """Return whether a user has approved the call through the framework."""
        return False

    def pause_for_approval(self, result: Result) -> Any:
        """Suspend the framework's run until `result.approval_id` is decided, if the framework can."""
        return self.report_failure(result)


def generate_invocation_id() -> str:
    """Return a random id, for a call that has no stable one."""
    return f"{generate_trace_id():032x}"


class AttemptOutput(NamedTuple):
    response: Any
    value: Any


class AttemptRunner:
    """Runs the attempts of one invocation: returns each value, and keeps the last response."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._annotated_errors: list[BaseException] = []
        self.last_output: AttemptOutput | None = None  # None unless the last attempt returned.

    def run_attempt(self, arguments: Any) -> Any:
        self.last_output = None
        try:
            return self._store_output(self._invocation.invoke_tool(arguments))
        except BaseException as error:
            self.annotate_error(error)
            raise

    async def arun_attempt(self, arguments: Any) -> Any:
        self.last_output = None
        try:
            return self._store_output(await self._invocation.invoke_tool(arguments))
        except BaseException as error:
            self.annotate_error(error)
            raise

    def run_with_keywords(self, /, **arguments: Any) -> Any:
        return self.run_attempt(arguments)

    async def arun_with_keywords(self, /, **arguments: Any) -> Any:
        return await self.arun_attempt(arguments)

    def _store_output(self, response: Any) -> Any:
        self.last_output = output = AttemptOutput(response, self._invocation.extract_value(response))
        return output.value

    def annotate_error(self, error: BaseException) -> None:
        """Attach the invocation's classification to `error`, where `classify_exception` reads it."""
        try:
            if failure := self._invocation.classify_error(error):
                vars(error)[FAILURE_ATTRIBUTE] = failure
                self._annotated_errors.append(error)
        except Exception:
            log_internal_error()

    def clear_annotations(self) -> None:
        """`no_effect` is true of this call only, not of an enclosing call that the error reaches."""
        for error in self._annotated_errors:
            vars(error).pop(FAILURE_ATTRIBUTE, None)
